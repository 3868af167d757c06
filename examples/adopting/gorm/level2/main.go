// The service on GORM of docs/guide/adopting.md. The folders beside this one differ by that page's diffs.
package main

import (
	"log"

	"gorm.io/driver/sqlite"
	"gorm.io/gorm"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/examples/adopting/gorm/notes"
	"github.com/idemkit/idemkit/examples/adopting/shop"
	"github.com/idemkit/idemkit/sqlitestore"
)

func main() {
	store := must(sqlitestore.OpenDriver("sqlite3", "notes.db", sqlitestore.Options{}))
	db := must(gorm.Open(sqlite.New(sqlite.Config{Conn: store.JoinedDB()})))
	handler := must(notes.New(db))
	config := core.Config{Store: store, Atomic: true}
	handler = idemhttp.New(must(core.New(config)), idemhttp.Options{Scope: idemhttp.ByAuthorization})(handler)
	log.Fatal(shop.Serve(handler))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
