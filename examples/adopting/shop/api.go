package shop

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"time"
)

// New creates the tables, and serves POST /orders?item=mug&country=nl. It calls
// packed when there is a new parcel.
func New(db *sql.DB, packed func(context.Context)) (http.Handler, error) {
	if _, err := db.Exec(schema); err != nil {
		return nil, err
	}
	orders, mux := orders{db}, http.NewServeMux()
	mux.HandleFunc("POST /orders", func(w http.ResponseWriter, r *http.Request) {
		id, err := orders.take(r.Context(), r.FormValue("item"), r.FormValue("country"))
		switch {
		case errors.Is(err, errOutOfStock):
			http.Error(w, err.Error(), http.StatusConflict)
		case err != nil:
			log.Print(err)
			http.Error(w, "the order failed", http.StatusInternalServerError)
		default:
			packed(r.Context())
			log.Printf("took order %d", id)
			w.WriteHeader(http.StatusCreated)
			fmt.Fprintln(w, "order", id)
		}
	})
	return mux, nil
}

// Serve listens where the flag -addr says, until that fails.
func Serve(handler http.Handler) error {
	addr := flag.String("addr", "127.0.0.1:8080", "where to listen")
	flag.Parse()
	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		return err
	}
	log.Printf("listening on http://%s", listener.Addr())
	return (&http.Server{Handler: handler, ReadTimeout: time.Minute}).Serve(listener)
}
