package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/idemkit/idemkit/core/steptest"
	"github.com/idemkit/idemkit/sqlitestore"
)

// This is how to test a handler with steps: no socket, and no provider.
func TestACheckoutThatStopsAfterAnyStepResumes(t *testing.T) {
	for _, c := range []struct {
		name, stopAfter string
		answer          payment
		status          int
		rows            string
	}{
		{"reserved", "reserve", payment{ID: "pi_1"}, http.StatusCreated, "998 left, 1 reserved, 1 ordered"},
		{"charged", "charge", payment{ID: "pi_1"}, http.StatusCreated, "998 left, 1 reserved, 1 ordered"},
		{"declined", "charge", payment{Declined: true}, http.StatusPaymentRequired, "1000 left, 0 reserved, 0 ordered"},
		{"released", "release", payment{Declined: true}, http.StatusPaymentRequired, "1000 left, 0 reserved, 0 ordered"},
	} {
		t.Run(c.name, func(t *testing.T) {
			store, err := sqlitestore.Open(filepath.Join(t.TempDir(), "shop.db"), sqlitestore.Options{})
			if err != nil {
				t.Fatal(err)
			}
			defer store.Close()
			charges := 0
			app, err := newApp(store, func(context.Context, string, string, int64) (payment, error) {
				charges++
				return c.answer, nil
			})
			if err != nil {
				t.Fatal(err)
			}

			if status := post(steptest.StopAfter(t.Context(), c.stopAfter), app); status != http.StatusServiceUnavailable {
				t.Fatalf("the attempt that stopped got %d, want 503", status)
			}
			status := post(t.Context(), app)

			var rows string
			if err := store.DB().QueryRow(summary).Scan(&rows); err != nil {
				t.Fatal(err)
			}
			if status != c.status || charges != 1 || rows != c.rows {
				t.Errorf("the retry got %d, with %d charges and %s; want %d, 1 and %s", status, charges, rows, c.status, c.rows)
			}
		})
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
