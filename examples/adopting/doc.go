// Package adopting takes one service through the three levels of docs/guide/adopting.md.
// The folder shop is the service, and stays as it is. The folders before, level1,
// level2 and level3 each hold its main function, and tests of that level's promise.
//
//	go run ./examples/adopting/level3
//	curl -i -X POST 'localhost:8080/orders?item=mug&country=nl' -H 'Authorization: Bearer demo' -H 'Idempotency-Key: 1'
package adopting
