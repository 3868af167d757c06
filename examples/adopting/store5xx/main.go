// The shop of docs/guide/adopting.md. The folders beside this one differ by that page's diffs.
package main

import (
	"log"
	"time"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/examples/adopting/shop"
	"github.com/idemkit/idemkit/sqlitestore"
)

func main() {
	store := must(sqlitestore.OpenDriver(shop.Driver, shop.DSN, sqlitestore.Options{}))
	db := store.DB()
	shipper := shop.NewShipper(db)
	handler := must(shop.New(db, shipper.Wake))
	config := core.Config{Store: store, Wait: 10 * time.Second}
	config.Policy.ShouldStore = func(status int) bool { return status >= 500 || core.IETF().ShouldStore(status) }
	handler = idemhttp.New(must(core.New(config)), idemhttp.Options{Scope: idemhttp.ByAuthorization})(handler)
	go shipper.Run()
	log.Fatal(shop.Serve(handler))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
