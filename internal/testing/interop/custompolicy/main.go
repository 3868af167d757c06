// Command custompolicy states two other contracts with core.Policy alone: a
// payment API's, in payments.go, and a webhook receiver's, in webhooks.go.
//
//	WEBHOOK_SECRET=$(openssl rand -base64 24) go run ./internal/testing/interop/custompolicy
//	curl -i localhost:8080/payments -H 'Authorization: Bearer demo' -H 'X-Request-Id: 1' \
//	    --json '{"cents":500,"sent_at":"12:00:00"}'
package main

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/interop/internal/program"
	"github.com/idemkit/idemkit/sqlitestore"
)

// wait lets a duplicate get the first answer. Few clients would retry "still running".
const wait = 5 * time.Second

func main() { program.Main("custompolicy.db", newApp) }

func newApp(store *sqlitestore.Store) (http.Handler, error) {
	sender, err := webhooks.NewWebhook(os.Getenv("WEBHOOK_SECRET"))
	if err != nil {
		return nil, fmt.Errorf("set WEBHOOK_SECRET to the sender's signing secret, in base64: %w", err)
	}
	_, schemaErr := store.DB().Exec(`
		CREATE TABLE IF NOT EXISTS payments (id INTEGER PRIMARY KEY, cents INTEGER NOT NULL);
		CREATE TABLE IF NOT EXISTS inbox (id INTEGER PRIMARY KEY, event BLOB NOT NULL)`)
	// Each route has its own rules, so its own engine. They share the store.
	payments, paymentsErr := core.New(core.Config{Store: store, Policy: paymentPolicy(), Atomic: true, Wait: wait})
	events, eventsErr := core.New(core.Config{Store: store, Policy: webhookPolicy(), Atomic: true, Wait: wait})
	if err := errors.Join(schemaErr, paymentsErr, eventsErr); err != nil {
		return nil, err
	}

	// The prefix keeps a caller from choosing the scope of the webhooks.
	paidOnce := idemhttp.New(payments, idemhttp.Options{Scope: func(r *http.Request) string {
		if caller := idemhttp.ByAuthorization(r); caller != "" {
			return "caller " + caller
		}
		return ""
	}})
	// There is one sender, whose signature has been checked by then.
	receivedOnce := idemhttp.New(events, idemhttp.Options{Scope: func(*http.Request) string { return "webhooks" }})

	mux := http.NewServeMux()
	mux.Handle("POST /payments", paidOnce(http.HandlerFunc(pay)))
	mux.Handle("POST /webhooks", signedBy(sender, receivedOnce(http.HandlerFunc(receive))))
	return mux, nil
}

// insert adds a row in the request's transaction. If it cannot, it answers 500.
func insert[T int64 | []byte](w http.ResponseWriter, r *http.Request, statement string, value T) (id int64, ok bool) {
	tx, err := core.Tx(r.Context())
	if err == nil {
		err = tx.QueryRowContext(r.Context(), statement+` RETURNING id`, value).Scan(&id)
	}
	if err != nil {
		log.Printf("database: %q", err)
		w.WriteHeader(http.StatusInternalServerError)
	}
	return id, err == nil
}
