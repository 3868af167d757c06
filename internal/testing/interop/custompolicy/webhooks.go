package main

import (
	"bytes"
	"io"
	"net/http"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/idemkit/idemkit/core"
)

// webhookPolicy suits a sender that follows Standard Webhooks: each delivery of
// an event has the same webhook-id, and it goes on until it gets a 2xx. For an
// id in the body, or a sender that must never get a 410, see examples/consumer.
func webhookPolicy() core.Policy {
	return core.Policy{
		Header:     "webhook-id",
		Required:   true,
		OpaqueKeys: true,
		// The id alone names the event. Refusing a changed delivery would only bring it back.
		Normalize:   func(request *core.Compared) { *request = core.Compared{Body: []byte{}} },
		ShouldStore: func(status int) bool { return status/100 == 2 },
		// Longer than the sender goes on trying.
		Retention: 7 * 24 * time.Hour,
	}
}

// signedBy belongs outside the idempotency middleware, so that nobody else can
// claim an event's id or get its replay.
func signedBy(sender *webhooks.Webhook, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err == nil {
			err = sender.Verify(body, r.Header)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body)) // The middleware reads it next.
		next.ServeHTTP(w, r)
	})
}

func receive(w http.ResponseWriter, r *http.Request) {
	event, _ := io.ReadAll(r.Body) // already in memory
	if _, ok := insert(w, r, `INSERT INTO inbox (event) VALUES (?)`, event); ok {
		w.WriteHeader(http.StatusNoContent)
	}
}
