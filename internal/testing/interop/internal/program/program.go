// Package program makes an app into a process that package exampletest can start and kill.
package program

import (
	"flag"
	"log"
	"net"
	"net/http"

	"github.com/idemkit/idemkit/sqlitestore"
)

// Main serves the app on -addr, with a store in the working directory, and panics on any error.
func Main(path string, newApp func(*sqlitestore.Store) (http.Handler, error)) {
	addr := flag.String("addr", "127.0.0.1:0", "where to listen")
	flag.Parse()
	app := must(newApp(must(sqlitestore.Open(path, sqlitestore.Options{}))))
	listener := must(net.Listen("tcp", *addr))
	log.Printf("listening on http://%s", listener.Addr())
	panic(http.Serve(listener, http.MaxBytesHandler(app, 1<<20)))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
