// Command checkout reserves stock, charges a card and writes an order, once
// each, however often the request fails and is retried. Start at checkout.go.
// It brings its own stand-in for the payment provider, and calls no other.
//
//	go run ./examples/checkout
//	curl -i localhost:8080/checkout -H 'Authorization: Bearer demo' -H 'Idempotency-Key: 1' \
//	    --json '{"item":"tea","quantity":2,"card":"pm_card_failsAfterCharging"}'
//	curl localhost:8080/stock
//
// That card is charged, and then the provider fails, so the answer is 503. Send
// it again to get the order; the log shows one charge. With a new key, try
// pm_card_visa, which works, or pm_card_chargeDeclined.
package main

import (
	"flag"
	"net/http"
	"time"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/examples/internal/exampleserver"
	"github.com/idemkit/idemkit/sqlitestore"
)

func main() {
	providerDB := flag.String("provider-db", "provider.db", "the stand-in provider's SQLite file")
	failures := flag.Float64("fail", 0, "the share of calls, from 0 to 1, that the provider fails after charging")
	exampleserver.Main("checkout.db", func(store *sqlitestore.Store) (http.Handler, error) {
		url, err := startProvider(*providerDB, *failures)
		if err != nil {
			return nil, err
		}
		return newApp(store, stripeCards(url))
	})
}

func newApp(store *sqlitestore.Store, charge chargeFunc) (http.Handler, error) {
	if _, err := store.DB().Exec(schema); err != nil {
		return nil, err
	}
	// With Wait a duplicate gets the first answer, not a 409 that few clients retry.
	engine, err := core.New(core.Config{Store: store, Atomic: true, Wait: 10 * time.Second})
	if err != nil {
		return nil, err
	}
	s := &shop{db: store.DB(), charge: charge}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /checkout", s.checkout)
	mux.HandleFunc("GET /stock", s.showStock)
	// Each Authorization header is a customer; nothing checks it.
	return idemhttp.New(engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})(mux), nil
}
