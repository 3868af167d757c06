package main

import (
	"errors"
	"net/http"
	"testing"

	"github.com/stripe/stripe-go/v85"

	"github.com/idemkit/idemkit/internal/testing/exampletest"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

// create calls the server at url through Stripe's SDK. Without a key, the SDK makes one.
func create(t *testing.T, url, key, name string) (*stripe.Customer, error) {
	client := stripe.NewClient("sk_test_demo", stripe.WithBackends(stripe.NewBackendsWithConfig(&stripe.BackendConfig{
		URL:             new(url),
		HTTPClient:      &http.Client{Transport: new(http.Transport)},
		EnableTelemetry: new(false),
		LeveledLogger:   &stripe.LeveledLogger{Level: stripe.LevelNull},
	})))
	params := &stripe.CustomerCreateParams{Name: new(name)}
	if key != "" {
		params.SetIdempotencyKey(key)
	}
	return client.V1Customers.Create(t.Context(), params)
}

func wantOneCustomer(t *testing.T, app *exampletest.Process, want *stripe.Customer) {
	t.Helper()
	if got := app.Query(t, "stripe.db", `SELECT group_concat(id || ' ' || name) FROM customers`); got != want.ID+" "+want.Name {
		t.Errorf("the customers are %q, want only %s %s", got, want.ID, want.Name)
	}
}

func TestAResponseDroppedAfterTheWriteGivesOneCustomer(t *testing.T) {
	app, responses := exampletest.Program{}.Serve(t), 0
	url := app.LossyProxy(t, func() bool { responses++; return responses == 1 })
	created, err := create(t, url, "", "Zoë & Co")
	if err != nil {
		t.Fatal(err)
	}
	if res := created.LastResponse; res.Header.Get("Idempotent-Replayed") != "true" || res.IdempotencyKey == "" || created.Name != "Zoë & Co" {
		t.Errorf("the SDK got %q with %v, want a replay that echoes its key", created.Name, res.Header)
	}
	wantOneCustomer(t, app, created)
}

func TestChangedParametersGiveTheSDKsIdempotencyError(t *testing.T) {
	app := exampletest.Program{}.Serve(t)
	created, err := create(t, app.URL, "k", "Ana")
	if err != nil {
		t.Fatal(err)
	}
	_, err = create(t, app.URL, "k", "Bea")
	refusal, ok := errors.AsType[*stripe.Error](err)
	if !ok || refusal.HTTPStatusCode != http.StatusBadRequest {
		t.Fatalf("got %v, want a Stripe error with status 400", err)
	}
	if _, ok := errors.AsType[*stripe.IdempotencyError](refusal.Err); !ok {
		t.Errorf("got %T, want the SDK's IdempotencyError", refusal.Err)
	}
	wantOneCustomer(t, app, created)
}

func TestARequestThatFailsValidationCanBeCorrectedUnderItsKey(t *testing.T) {
	app := exampletest.Program{}.Serve(t)
	_, err := create(t, app.URL, "k", "")
	if _, ok := errors.AsType[*stripe.InvalidRequestError](err); !ok {
		t.Fatalf("got %v, want the SDK's InvalidRequestError", err)
	}
	created, err := create(t, app.URL, "k", "Ana")
	if err != nil {
		t.Fatal(err)
	}
	wantOneCustomer(t, app, created)
}
