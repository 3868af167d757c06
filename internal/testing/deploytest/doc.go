// Package deploytest checks that no card is charged twice when real builds of a shop
// replace each other, or when its database is restored from a backup.
//
//	go test ./internal/testing/deploytest -v -run TestMonth -deploys 300
package deploytest
