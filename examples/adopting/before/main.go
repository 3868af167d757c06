// The shop of docs/guide/adopting.md. The folders beside this one differ by that page's diffs.
package main

import (
	"database/sql"
	"log"

	"github.com/idemkit/idemkit/examples/adopting/shop"
)

func main() {
	db := must(sql.Open(shop.Driver, shop.DSN))
	shipper := shop.NewShipper(db)
	handler := must(shop.New(db, shipper.Wake))
	go shipper.Run()
	log.Fatal(shop.Serve(handler))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
