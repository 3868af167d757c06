package main

import (
	"encoding/json"
	"errors"
	"log"
	"net/http"

	"github.com/idemkit/idemkit/core"
)

// cart is the checkout's input. It is stored, and is all that a later attempt knows of the request.
type cart struct {
	Item     string `json:"item"`
	Quantity int    `json:"quantity"`
	// Card is the provider's token for a card, never its number.
	Card string `json:"card"`
}

func (s *shop) postCheckout(w http.ResponseWriter, r *http.Request) {
	var c cart
	if err := json.NewDecoder(r.Body).Decode(&c); err != nil || c.Item == "" || c.Card == "" || c.Quantity < 1 {
		refuse(w, http.StatusBadRequest, "item_card_and_positive_quantity_required")
		return
	}
	ended, err := s.checkoutJob.Run(r.Context(), c)
	switch {
	case errors.Is(err, core.ErrOutcomeUnknown): // The job is parked until a person has looked.
		refuse(w, http.StatusConflict, "under_review")
	case errors.Is(err, core.ErrCancelled):
		refuse(w, http.StatusGone, "cancelled")
	case err != nil:
		// This is not a "no": the order may still appear. A retry learns how it ended.
		unavailable(w, err)
	case ended.Refusal == soldOut:
		refuse(w, http.StatusConflict, string(soldOut))
	case ended.Refusal != "":
		refuse(w, http.StatusPaymentRequired, string(ended.Refusal))
	default:
		reply(w, http.StatusCreated, ended.Order)
	}
}

// show answers with the JSON that query selects.
func (s *shop) show(query string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var body []byte
		if err := s.db.QueryRowContext(r.Context(), query).Scan(&body); err != nil {
			unavailable(w, err)
			return
		}
		reply(w, http.StatusOK, json.RawMessage(body))
	}
}

func unavailable(w http.ResponseWriter, err error) {
	log.Printf("shop: answering 503: %q", err)
	w.Header().Set("Retry-After", "1")
	refuse(w, http.StatusServiceUnavailable, "not_finished_yet")
}

func refuse(w http.ResponseWriter, status int, code string) {
	reply(w, status, map[string]string{"code": code})
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // A client that has left gets it by retrying.
}
