package idemhttp_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
)

func Example() {
	// A real app opens a sqlitestore or a pgstore, which survive a restart.
	engine, err := core.New(core.Config{Store: memstore.New()})
	if err != nil {
		log.Fatal(err)
	}
	orders := 0
	mux := http.NewServeMux()
	mux.HandleFunc("POST /orders", func(w http.ResponseWriter, _ *http.Request) {
		orders++
		w.WriteHeader(http.StatusCreated)
	})
	handler := idemhttp.New(engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})(mux)

	for range 2 {
		r := httptest.NewRequest(http.MethodPost, "/orders", nil)
		r.Header.Set("Authorization", "Bearer demo")
		r.Header.Set("Idempotency-Key", "first-order")
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, r)
		fmt.Printf("%d orders=%d replayed=%q\n", w.Code, orders, w.Header().Get("Idempotent-Replayed"))
	}
	// Output:
	// 201 orders=1 replayed=""
	// 201 orders=1 replayed="true"
}
