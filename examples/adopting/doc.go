// Package adopting takes two services through the levels of docs/guide/adopting.md.
//
// The folder shop is one on database/sql, and stays as it is. The folders before,
// level1, store5xx and level2 each hold its main function, and tests of what that
// promises. The folder gorm has the same for a service on GORM.
//
//	go run ./examples/adopting/level2
//	curl -i -X POST 'localhost:8080/orders?item=mug&country=nl' -H 'Authorization: Bearer demo' -H 'Idempotency-Key: 1'
package adopting
