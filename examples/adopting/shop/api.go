package shop

import (
	"database/sql"
	"errors"
	"fmt"
	"log"
	"net/http"
)

// New creates the tables, and serves POST /orders?item=mug&address=home.
func New(db *sql.DB) (http.Handler, error) {
	if _, err := db.Exec(schema); err != nil {
		return nil, err
	}
	orders, mux := orders{db}, http.NewServeMux()
	mux.HandleFunc("POST /orders", func(w http.ResponseWriter, r *http.Request) {
		id, err := orders.place(r.Context(), r.FormValue("item"))
		if err == nil {
			err = orders.ship(r.Context(), id, r.FormValue("address"))
		}
		switch {
		case errors.Is(err, errOutOfStock):
			http.Error(w, err.Error(), http.StatusConflict)
		case err != nil:
			log.Print(err)
			http.Error(w, "the order failed", http.StatusInternalServerError)
		default:
			w.WriteHeader(http.StatusCreated)
			fmt.Fprintln(w, "order", id)
		}
	})
	return mux, nil
}
