//go:build cgo

package core_test

import (
	"fmt"
	"log"
	"net/http"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/sqlitestore"
)

// The handler fails once, after its insert. That row rolls back, the retry writes
// the only one, and a further retry is a replay.
func ExampleTx() {
	store, err := sqlitestore.OpenDriver("sqlite3", ":memory:", sqlitestore.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer store.Close()
	if _, err := store.DB().Exec(`CREATE TABLE orders (item TEXT)`); err != nil {
		log.Panic(err)
	}
	engine, err := core.New(core.Config{Store: store, Atomic: true})
	if err != nil {
		log.Panic(err)
	}

	var runs int
	h := idemhttp.New(engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})(
		http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			runs++
			tx, err := core.Tx(r.Context())
			if err == nil {
				_, err = tx.ExecContext(r.Context(), `INSERT INTO orders VALUES ('tea')`)
			}
			if err != nil || runs == 1 {
				w.WriteHeader(http.StatusInternalServerError)
			}
			fmt.Fprint(w, "run ", runs)
		}))
	for range 3 {
		post(h, "k", `{}`)
	}

	var rows int
	if err := store.DB().QueryRow(`SELECT count(*) FROM orders`).Scan(&rows); err != nil {
		log.Panic(err)
	}
	fmt.Println("orders:", rows)
	// Output:
	// 500 run 1
	// 200 run 2
	// 200 run 2
	// orders: 1
}
