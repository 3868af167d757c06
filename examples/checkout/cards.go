package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/stripe/stripe-go/v85"

	"github.com/idemkit/idemkit/core"
)

// payment is the provider's final answer. A decline is one, so it is a result
// and not an error: a step that returns an error runs again.
type payment struct {
	ID string
	// Refusal is empty if the money was taken.
	Refusal refusal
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
		params := &stripe.PaymentIntentCreateParams{
			Amount: new(cents), Currency: new("usd"), PaymentMethod: new(card), Confirm: new(true),
			// The customer may have left, and cannot be asked for 3-D Secure. Stripe takes that
			// setting only with a list of payment methods.
			ErrorOnRequiresAction: new(true), PaymentMethodTypes: []*string{new("card")},
		}
		params.SetIdempotencyKey(key)
		intent, err := client.V1PaymentIntents.Create(ctx, params)
		if err != nil {
			return paymentAfter(err)
		}
		// The key replays the first answer for ever, so only a look at the intent shows how it went on.
		if intent.Status == stripe.PaymentIntentStatusProcessing {
			intent, err = client.V1PaymentIntents.Retrieve(ctx, intent.ID, nil)
			if err != nil {
				return payment{}, err
			}
		}
		return paymentOf(intent)
	}
}

// paymentAfter tells the errors that mean "nothing was charged, and nothing will
// be" from those after which the same call may work, or may have worked.
func paymentAfter(err error) (payment, error) {
	failure, answered := errors.AsType[*stripe.Error](err)
	switch {
	case !answered:
		return payment{}, err
	case failure.Type == stripe.ErrorTypeCard:
		return payment{Refusal: cardDeclined}, nil
	case failure.Type == stripe.ErrorTypeIdempotency && failure.HTTPStatusCode == http.StatusBadRequest:
		// The provider knows this key with other parameters. That is not a "no": the first call may have charged.
		return payment{}, core.Park(fmt.Errorf("the provider says: %s", failure.Msg))
	case failure.Type == stripe.ErrorTypeInvalidRequest && failure.HTTPStatusCode == http.StatusBadRequest:
		log.Printf("the provider refused a payment: %q", failure.Msg)
		return payment{Refusal: paymentRefused}, nil
	default:
		return payment{}, err
	}
}

// paymentOf takes only "succeeded" for paid.
func paymentOf(intent *stripe.PaymentIntent) (payment, error) {
	switch intent.Status {
	case stripe.PaymentIntentStatusSucceeded:
		return payment{ID: intent.ID}, nil
	case stripe.PaymentIntentStatusRequiresAction, stripe.PaymentIntentStatusRequiresPaymentMethod, stripe.PaymentIntentStatusCanceled:
		// Only the customer could take such an intent further, and the shop never shows it to them.
		return payment{ID: intent.ID, Refusal: cardDeclined}, nil
	default: // It may yet take the money, so the job must look again.
		return payment{}, fmt.Errorf("payment %s is still %s", intent.ID, intent.Status)
	}
}
