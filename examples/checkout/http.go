package main

import (
	"encoding/json"
	"log"
	"net/http"
)

type cart struct {
	Item     string `json:"item"`
	Quantity int    `json:"quantity"`
	// Card is the provider's token for a card, never its number.
	Card string `json:"card"`
}

// readCart answers 400 if the request is not a cart.
func readCart(w http.ResponseWriter, r *http.Request) (c cart, ok bool) {
	if err := json.NewDecoder(r.Body).Decode(&c); err != nil || c.Item == "" || c.Card == "" || c.Quantity < 1 {
		refuse(w, http.StatusBadRequest, "item_card_and_positive_quantity_required")
		return c, false
	}
	return c, true
}

// failed answers 503 if there is an error, which asks the client to retry.
func failed(w http.ResponseWriter, err error) bool {
	if err != nil {
		log.Printf("checkout: %q", err)
		w.Header().Set("Retry-After", "1")
		refuse(w, http.StatusServiceUnavailable, "retry_with_the_same_key")
	}
	return err != nil
}

func refuse(w http.ResponseWriter, status int, code string) {
	reply(w, status, map[string]string{"code": code})
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // A client that has left gets it by retrying.
}
