package main

import (
	"context"

	"github.com/idemkit/idemkit/core"
)

// outcome is how a checkout ended. A final "no" is an outcome and not an error,
// because a job that returns an error is tried again.
type outcome struct {
	Order   order
	Refusal refusal
}

type refusal string

const (
	soldOut refusal = "sold_out"
	// cardDeclined is for the customer to mend. paymentRefused means that the
	// provider would not take the request, as for a card that it does not know.
	cardDeclined   refusal = "card_declined"
	paymentRefused refusal = "payment_refused"
)

// checkout is a job: once it has begun, Engine.Finish tries it until it ends,
// whether or not the client comes back. It runs from the top on each attempt,
// and a step that has finished only returns its result.
func (s *shop) checkout(ctx context.Context, c cart) (outcome, error) {
	// The total is part of this result, so a later attempt charges the same after a change of price.
	held, err := core.Step(ctx, "reserve", func(ctx context.Context, _ string) (reservation, error) {
		return reserve(ctx, c)
	})
	if err != nil {
		return outcome{}, err
	}
	if held.SoldOut {
		return outcome{Refusal: soldOut}, nil
	}
	// This step opens no transaction, so a slow provider holds up no other request.
	paid, err := core.Step(ctx, "charge", func(ctx context.Context, key string) (payment, error) {
		return s.charge(ctx, key, c.Card, held.Cents)
	})
	if err != nil {
		return outcome{}, err
	}

	// What follows is one commit with the job's result.
	if paid.Refusal != "" {
		return outcome{Refusal: paid.Refusal}, release(ctx, held)
	}
	placed, err := createOrder(ctx, held, paid)
	if err != nil {
		return outcome{}, err
	}
	return outcome{Order: placed}, s.receiptJob.Queue(ctx, placed)
}

// mailFunc sends an order's receipt, at most once for each key.
type mailFunc func(ctx context.Context, key string, placed order) error

// sendReceipt is the job that each order queues. Its step gives the mail service
// a key, in case a crash comes just after the sending.
func (s *shop) sendReceipt(ctx context.Context, placed order) (struct{}, error) {
	return core.Step(ctx, "mail", func(ctx context.Context, key string) (struct{}, error) {
		return struct{}{}, s.mail(ctx, key, placed)
	})
}
