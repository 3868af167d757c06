// Command nocgo takes orders exactly once, on a SQLite driver that needs no C
// compiler. So it builds for any system from any other:
//
//	CGO_ENABLED=0 go run ./internal/testing/interop/nocgo
//	CGO_ENABLED=0 GOOS=windows go build ./internal/testing/interop/nocgo
//
// Send this twice, and the second answer is a replay of the first:
//
//	curl -i -H 'Authorization: Bearer demo' -H 'Idempotency-Key: 1' -d item=tea http://127.0.0.1:8080/orders
package main

import (
	"database/sql"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"time"

	_ "modernc.org/sqlite" // the "sqlite" driver

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/sqlitestore"
)

func main() {
	dsn := flag.String("dsn", "file:nocgo.db?_pragma=foreign_keys(1)&_time_format=sqlite", "the database, as for sql.Open")
	addr := flag.String("addr", "127.0.0.1:8080", "where to listen")
	flag.Parse()
	log.Fatal(serve(*dsn, *addr))
}

func serve(dsn, addr string) error {
	// Without idemkit this was: db, err := sql.Open("sqlite", dsn)
	store, err := sqlitestore.OpenDriver("sqlite", dsn, sqlitestore.Options{})
	if err != nil {
		return err
	}
	defer store.Close()
	db := store.JoinedDB()
	if _, err := db.Exec(`CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, item TEXT, placed DATETIME)`); err != nil {
		return err
	}
	engine, err := core.New(core.Config{Store: store, Atomic: true, Wait: 10 * time.Second})
	if err != nil {
		return err
	}
	protect := idemhttp.New(engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})

	mux := http.NewServeMux()
	mux.Handle("POST /orders", protect(placeOrder(db)))
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	log.Printf("listening on http://%s", listener.Addr())
	return (&http.Server{Handler: mux, ReadTimeout: time.Minute}).Serve(listener)
}

// placeOrder passes the request's context, so its row commits with the stored response.
func placeOrder(db *sql.DB) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		item := r.FormValue("item")
		if item == "" {
			http.Error(w, "give an item", http.StatusBadRequest)
			return
		}
		var id int64
		err := db.QueryRowContext(r.Context(), `INSERT INTO orders (item, placed) VALUES (?, ?) RETURNING id`, item, time.Now()).Scan(&id)
		if err != nil {
			log.Print(err)
			http.Error(w, "the order was not placed", http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusCreated)
		fmt.Fprintf(w, `{"id":%d}`, id)
	}
}
