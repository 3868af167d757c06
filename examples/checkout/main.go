// Command checkout reserves stock, charges a card, writes an order and sends its
// receipt, once each, even if the request fails and nobody retries it. Start at
// checkout.go. It brings its own stand-in for the payment provider, and calls no other.
//
//	go run ./examples/checkout
//	curl -i localhost:8080/checkout -H 'Authorization: Bearer demo' -H 'Idempotency-Key: 1' \
//	    --json '{"item":"tea","quantity":2,"card":"pm_card_failsAfterCharging"}'
//	sleep 3; curl localhost:8080/orders
//
// That card is charged, and then the provider fails, so the answer is 503. Two
// seconds later the shop finishes the order by itself; the log shows one charge.
// With a new key, try pm_card_visa, which works, or pm_card_chargeDeclined.
package main

import (
	"context"
	"flag"
	"log"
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
	finishAfter := flag.Duration("finish-after", 2*time.Second, "the wait before a failed checkout is tried again")
	exampleserver.Main("checkout.db", func(store *sqlitestore.Store) (http.Handler, error) {
		url, err := startProvider(*providerDB, *failures)
		if err != nil {
			return nil, err
		}
		// With Wait a duplicate gets the first answer, not a 409 that few clients retry.
		engine, err := core.New(core.Config{Store: store, Atomic: true, Wait: 10 * time.Second, FinishAfter: *finishAfter})
		if err != nil {
			return nil, err
		}
		app, err := newApp(engine, &shop{db: store.DB(), charge: stripeCards(url), mail: printReceipt})
		if err != nil {
			return nil, err
		}
		go func() { log.Fatal(engine.Finish(context.Background())) }()
		return app, nil
	})
}

func newApp(engine *core.Engine, s *shop) (http.Handler, error) {
	if _, err := s.db.Exec(schema); err != nil {
		return nil, err
	}
	s.checkoutJob = core.NewJob(engine, "checkout", s.checkout)
	s.receiptJob = core.NewJob(engine, "receipt", s.sendReceipt)
	mux := http.NewServeMux()
	mux.HandleFunc("POST /checkout", s.postCheckout)
	mux.HandleFunc("GET /orders", s.show(ordersAsJSON))
	mux.HandleFunc("GET /stock", s.show(stockAsJSON))
	// Each Authorization header is a customer; nothing checks it.
	return idemhttp.New(engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})(mux), nil
}

// printReceipt stands in for a mail service.
func printReceipt(_ context.Context, key string, placed order) error {
	log.Printf("mail: sent the receipt of order %d, for key %q", placed.ID, key)
	return nil
}
