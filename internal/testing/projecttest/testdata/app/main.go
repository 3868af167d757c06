// Command app is a user's program. It prints its URL, and numbers its handler's runs.
package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"sync/atomic"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/sqlitestore"
)

func main() {
	store, err := sqlitestore.Open("app.db", sqlitestore.Options{})
	if err != nil {
		log.Fatal(err)
	}
	engine, err := core.New(core.Config{Store: store})
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("http://%s\n", listener.Addr())

	var runs atomic.Int64
	once := idemhttp.New(engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})
	log.Fatal(http.Serve(listener, once(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, "run ", runs.Add(1))
	}))))
}
