// Command nethttp is the shortest net/http app with a write that is safe to retry.
package main

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/sqlitestore"
)

func main() {
	store, err := sqlitestore.Open("app.db", sqlitestore.Options{})
	if err != nil {
		log.Fatal(err)
	}
	// With Wait a duplicate gets the first answer, not a 409 that few clients retry.
	engine, err := core.New(core.Config{Store: store, Wait: 10 * time.Second})
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	mux := http.NewServeMux()
	mux.HandleFunc("POST /orders", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusCreated)
		fmt.Fprintf(w, `{"id":%q}`, rand.Text())
	})
	protect := idemhttp.New(engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})
	log.Print(http.ListenAndServe(cmp.Or(os.Getenv("ADDR"), "127.0.0.1:8080"), protect(mux)))
}
