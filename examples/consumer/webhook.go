package main

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"

	"github.com/stripe/stripe-go/v85/webhook"

	"github.com/idemkit/idemkit/core"
)

// receiver takes webhooks whose event id is in the body, where the HTTP
// middleware would not look. A sender stops at a 2xx and retries anything else,
// and some disable an endpoint that answers 410.
type receiver struct {
	engine *core.Engine
	secret string
}

func (rc receiver) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	e, err := rc.read(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	// There is no Input: a sender may change the body between deliveries, and
	// refusing that would only bring it back. A sender that hangs up will retry,
	// so it does not cancel the work.
	_, err = core.Do(context.WithoutCancel(r.Context()), rc.engine, core.Call{Scope: "webhooks", Key: e.ID}, e.record)
	if err == nil || errors.Is(err, core.ErrResultGone) { // The event is recorded, even if its result is not kept.
		w.WriteHeader(http.StatusNoContent)
		return
	}
	// This includes core.ErrRunning: the other delivery may yet fail, so the sender must come back.
	log.Printf("event %q must be sent again: %q", e.ID, err)
	w.Header().Set("Retry-After", "60")
	w.WriteHeader(http.StatusServiceUnavailable)
}

// read checks the signature first, so that nobody else can use up an event's id.
func (rc receiver) read(r *http.Request) (event, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return event{}, err
	}
	if err := webhook.ValidatePayload(body, r.Header.Get("Stripe-Signature"), rc.secret); err != nil {
		return event{}, err
	}
	return parseEvent(body)
}
