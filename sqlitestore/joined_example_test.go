//go:build cgo

package sqlitestore_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/sqlitestore"
)

// Code that knows only a *sql.DB and a context joins the transaction of a request
// or, as here, of a [core.Do]. The first call fails after its insert, which rolls back.
func ExampleStore_JoinedDB() {
	store, err := sqlitestore.OpenDriver("sqlite3", ":memory:", sqlitestore.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer store.Close()
	engine, err := core.New(core.Config{Store: store, Atomic: true})
	if err != nil {
		log.Panic(err)
	}
	db := store.JoinedDB()
	if _, err := db.Exec(`CREATE TABLE orders (item TEXT)`); err != nil {
		log.Panic(err)
	}

	for _, failure := range []error{errors.New("out of paper"), nil, nil} {
		_, failed := core.Do(context.Background(), engine, core.Call{Scope: "orders", Key: "1"}, func(ctx context.Context) (bool, error) {
			if _, err := db.ExecContext(ctx, `INSERT INTO orders VALUES ('tea')`); err != nil {
				return false, err
			}
			core.AfterCommit(ctx, func(context.Context) { fmt.Println("waking the shipper") })
			return true, failure
		})
		var rows int
		if err := db.QueryRow(`SELECT count(*) FROM orders`).Scan(&rows); err != nil {
			log.Panic(err)
		}
		fmt.Println("orders:", rows, "error:", failed)
	}
	// Output:
	// orders: 0 error: out of paper
	// waking the shipper
	// orders: 1 error: <nil>
	// orders: 1 error: <nil>
}
