// Package exampleserver is the main function that the net/http examples share.
package exampleserver

import (
	"flag"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/idemkit/idemkit/sqlitestore"
)

// Main opens the store that -db names, and serves the app on -addr until the
// process is ended. examples/crm shows a graceful shutdown.
func Main(defaultDB string, newApp func(*sqlitestore.Store) (http.Handler, error)) {
	db := flag.String("db", defaultDB, "the SQLite file")
	addr := flag.String("addr", "127.0.0.1:8080", "where to listen")
	flag.Parse()
	store, err := sqlitestore.Open(*db, sqlitestore.Options{})
	if err != nil {
		log.Fatal(err)
	}
	app, err := newApp(store)
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("listening on http://%s", listener.Addr())
	log.Fatal((&http.Server{Handler: http.MaxBytesHandler(app, 1<<20), ReadTimeout: time.Minute}).Serve(listener))
}
