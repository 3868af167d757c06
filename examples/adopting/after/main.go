// The shop of docs/adopting.md. The folders before and after differ by that page's diff.
package main

import (
	"database/sql"
	"flag"
	"log"
	"net"
	"net/http"
	"time"

	_ "github.com/mattn/go-sqlite3"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/examples/adopting/shop"
	"github.com/idemkit/idemkit/sqlitestore"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "where to listen")
	flag.Parse()
	store := must(sqlitestore.Open("shop.db", sqlitestore.Options{}))
	db := store.JoinedDB()
	handler := must(shop.New(db))
	engine := must(core.New(core.Config{Store: store, Atomic: true, Wait: 10 * time.Second}))
	handler = idemhttp.New(engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})(handler)
	serve(*addr, handler, db)
}

func serve(addr string, handler http.Handler, db *sql.DB) {
	defer db.Close()
	listener := must(net.Listen("tcp", addr))
	log.Printf("listening on http://%s", listener.Addr())
	log.Print((&http.Server{Handler: handler, ReadTimeout: time.Minute}).Serve(listener))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
