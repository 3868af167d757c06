// Command consumer writes one ledger row for each event, although events arrive
// more than once. They come from a NATS JetStream broker that it embeds
// (queue.go), and from a sender of webhooks (webhook.go). Both use core.Do.
//
//	WEBHOOK_SECRET=whsec_demo go run ./examples/consumer
//
// Publish an event twice, and the log shows that the second was replayed:
//
//	event='{"id":"evt_1","cents":500}'
//	curl -i localhost:8080/publish -d "$event"
//
// A webhook is signed as Stripe signs its own:
//
//	t=$(date +%s); v1=$(printf %s "$t.$event" | openssl dgst -sha256 -hmac whsec_demo -r | cut -c-64)
//	curl -i localhost:8080/webhooks -H "Stripe-Signature: t=$t,v1=$v1" -d "$event"
package main

import (
	"context"
	"flag"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/examples/internal/exampleserver"
	"github.com/idemkit/idemkit/sqlitestore"
)

func main() {
	url := flag.String("nats", "", "a broker's URL, in place of the embedded one")
	dir := flag.String("broker-dir", "consumer.nats", "where the embedded broker keeps its messages")
	ackWait := flag.Duration("ack-wait", 30*time.Second, "how long the broker waits for an answer before it delivers again")
	exampleserver.Main("consumer.db", func(store *sqlitestore.Store) (http.Handler, error) {
		if *url == "" {
			broker, err := startBroker(*dir)
			if err != nil {
				return nil, err
			}
			*url = broker.ClientURL()
		}
		q, err := openQueue(context.Background(), *url, *ackWait)
		if err != nil {
			return nil, err
		}
		return newApp(store, q, os.Getenv("WEBHOOK_SECRET"))
	})
}

// retention must outlast the last delivery of an event, or that one is taken for
// new. Senders of webhooks retry for three days, and so does the queue; the rest
// is for an operator who sends an event again by hand.
const retention = 30 * 24 * time.Hour

func newApp(store *sqlitestore.Store, q *queue, webhookSecret string) (http.Handler, error) {
	if _, err := store.DB().Exec(schema); err != nil {
		return nil, err
	}
	config := core.Config{Store: store, Atomic: true, Policy: core.Policy{Retention: retention}, Observe: logOutcome}
	// The queue has no Wait: a duplicate goes back to the broker, and frees its worker.
	messages, err := core.New(config)
	if err != nil {
		return nil, err
	}
	// A sender may not retry for an hour, so its duplicate waits, within the sender's timeout.
	config.Wait = 5 * time.Second
	webhooks, err := core.New(config)
	if err != nil {
		return nil, err
	}

	mux := http.NewServeMux()
	mux.HandleFunc("POST /publish", q.publishRequest)
	if webhookSecret == "" {
		log.Print("set WEBHOOK_SECRET to receive webhooks")
	} else {
		mux.Handle("POST /webhooks", receiver{webhooks, webhookSecret})
	}
	return mux, q.consume(func(message jetstream.Msg) error { return handle(context.Background(), messages, message) })
}

func logOutcome(_ context.Context, e core.Event) { log.Printf("event %q: %s", e.Key, e.Outcome) }
