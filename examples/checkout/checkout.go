package main

import (
	"context"
	"net/http"

	"github.com/idemkit/idemkit/core"
)

// checkout runs from the top on each attempt, and a step that has finished only
// returns its result. So after any failure it is enough to answer 503.
func (s *shop) checkout(w http.ResponseWriter, r *http.Request) {
	ctx := r.Context()
	cart, ok := readCart(w, r)
	if !ok {
		return
	}
	// The total is part of this result, so a retry charges the same after a change of price.
	held, err := core.Step(ctx, "reserve", func(ctx context.Context, _ string) (reservation, error) {
		return reserve(ctx, cart)
	})
	if failed(w, err) {
		return
	}
	if held.SoldOut {
		refuse(w, http.StatusConflict, "sold_out")
		return
	}
	// This step opens no transaction, so a slow provider holds up no other request.
	paid, err := core.Step(ctx, "charge", func(ctx context.Context, key string) (payment, error) {
		return s.charge(ctx, key, cart.Card, held.Cents)
	})
	if failed(w, err) {
		return
	}
	if paid.Declined {
		// A 402 rolls the request's own transaction back, so the release needs a step.
		_, err := core.Step(ctx, "release", func(ctx context.Context, _ string) (struct{}, error) {
			return struct{}{}, release(ctx, held)
		})
		if !failed(w, err) {
			refuse(w, http.StatusPaymentRequired, "card_declined")
		}
		return
	}
	if placed, err := createOrder(ctx, held, paid); !failed(w, err) { // commits with the response
		reply(w, http.StatusCreated, placed)
	}
}
