package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/steptest"
	"github.com/idemkit/idemkit/sqlitestore"
)

// This is how to test a job: with no socket, no provider and no sleep.
func TestACheckoutThatStopsAfterAnyStepIsFinished(t *testing.T) {
	paid, declined := payment{ID: "pi_1"}, payment{Refusal: cardDeclined}
	for _, c := range []struct {
		name, stopAfter string
		answer          payment
		rows            string
		receipts        int
		status          int
	}{
		{"reserved", "reserve", paid, "998 left, 1 reserved, 1 ordered", 1, http.StatusCreated},
		{"charged", "charge", paid, "998 left, 1 reserved, 1 ordered", 1, http.StatusCreated},
		{"declined", "charge", declined, "1000 left, 0 reserved, 0 ordered", 0, http.StatusPaymentRequired},
		{"refused", "charge", payment{Refusal: paymentRefused}, "1000 left, 0 reserved, 0 ordered", 0, http.StatusPaymentRequired},
	} {
		t.Run(c.name, func(t *testing.T) {
			store, err := sqlitestore.Open(filepath.Join(t.TempDir(), "shop.db"), sqlitestore.Options{})
			must(t, err)
			defer store.Close()
			engine, err := core.New(core.Config{Store: store, Atomic: true})
			must(t, err)
			var charges, receipts int
			app, err := newApp(engine, &shop{
				db:     store.DB(),
				charge: func(context.Context, string, string, int64) (payment, error) { charges++; return c.answer, nil },
				mail:   func(context.Context, string, order) error { receipts++; return nil },
			})
			must(t, err)

			if status := post(steptest.StopAfter(t.Context(), c.stopAfter), app); status != http.StatusServiceUnavailable {
				t.Fatalf("the attempt that stopped got %d, want 503", status)
			}
			must(t, steptest.Finish(t.Context(), engine))

			var rows string
			must(t, store.DB().QueryRow(summary).Scan(&rows))
			if rows != c.rows || charges != 1 || receipts != c.receipts {
				t.Errorf("got %s, %d charges and %d receipts; want %s, 1 and %d", rows, charges, receipts, c.rows, c.receipts)
			}
			if status := post(t.Context(), app); status != c.status || charges != 1 {
				t.Errorf("a late retry got %d after %d charges, want %d after 1", status, charges, c.status)
			}
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const summary = `SELECT format('%d left, %d reserved, %d ordered', (SELECT available FROM stock WHERE item = 'tea'),
	(SELECT count(*) FROM reservations), (SELECT count(*) FROM orders))`

func post(ctx context.Context, app http.Handler) (status int) {
	r := httptest.NewRequestWithContext(ctx, http.MethodPost, "/checkout", strings.NewReader(`{"item":"tea","quantity":2,"card":"c"}`))
	r.Header.Set("Authorization", "Bearer demo")
	r.Header.Set("Idempotency-Key", "k")
	w := httptest.NewRecorder()
	app.ServeHTTP(w, r)
	return w.Code
}
