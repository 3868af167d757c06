// The service on GORM of docs/guide/adopting.md. The folders beside this one differ by that page's diffs.
package main

import (
	"log"

	"gorm.io/driver/sqlite"
	"gorm.io/gorm"

	"github.com/idemkit/idemkit/examples/adopting/gorm/notes"
	"github.com/idemkit/idemkit/examples/adopting/shop"
)

func main() {
	db := must(gorm.Open(sqlite.Open("notes.db")))
	handler := must(notes.New(db))
	log.Fatal(shop.Serve(handler))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
