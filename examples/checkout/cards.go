package main

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/stripe/stripe-go/v85"
)

// payment is the provider's final answer. A decline is one, so it is a result
// and not an error: a step that returns an error runs again.
type payment struct {
	ID       string
	Declined bool
}

// chargeFunc charges a card at most once for each key.
type chargeFunc func(ctx context.Context, key, card string, cents int64) (payment, error)

// stripeCards charges through Stripe's SDK, at the provider whose API is at url.
func stripeCards(url string) chargeFunc {
	client := stripe.NewClient("sk_test_demo", stripe.WithBackends(stripe.NewBackendsWithConfig(&stripe.BackendConfig{
		URL:             new(url),
		HTTPClient:      &http.Client{Transport: new(http.Transport), Timeout: 8 * time.Second},
		EnableTelemetry: new(false),
		LeveledLogger:   &stripe.LeveledLogger{Level: stripe.LevelNull},
		// The SDK's own retries would be safe, but would hide the failures that this example shows.
		MaxNetworkRetries: new(int64(0)),
	})))
	return func(ctx context.Context, key, card string, cents int64) (payment, error) {
		params := &stripe.PaymentIntentCreateParams{Amount: new(cents), Currency: new("usd"), PaymentMethod: new(card), Confirm: new(true)}
		params.SetIdempotencyKey(key)
		intent, err := client.V1PaymentIntents.Create(ctx, params)
		if _, declined := errors.AsType[*stripe.CardError](err); declined {
			return payment{Declined: true}, nil
		}
		if err != nil {
			return payment{}, err
		}
		return payment{ID: intent.ID}, nil
	}
}
