package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stripe/stripe-go/v85/webhook"

	"github.com/idemkit/idemkit/core"
)

const secret = "whsec_test"

func sign(secret, body string) string {
	return webhook.GenerateTestSignedPayload(&webhook.UnsignedPayload{Payload: []byte(body), Secret: secret}).Header
}

func (l ledger) deliver(t *testing.T, signedWith, body string, status int) {
	t.Helper()
	r, w := httptest.NewRequest(http.MethodPost, "/webhooks", strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Stripe-Signature", sign(signedWith, body))
	if (receiver{l.engine, secret}).ServeHTTP(w, r); w.Code != status {
		t.Errorf("%s got %d %s, want %d", body, w.Code, w.Body, status)
	}
}

func TestAnEventIsRecordedOnceAndOnlyFromItsSender(t *testing.T) {
	l := newLedger(t)
	l.deliver(t, "another secret", `{"id":"a","cents":1}`, http.StatusBadRequest)
	l.deliver(t, secret, `{"cents":2}`, http.StatusBadRequest)
	l.deliver(t, secret, `{"id":"a","cents":5,"attempt":1}`, http.StatusNoContent)
	l.deliver(t, secret, `{"id":"a","cents":5,"attempt":2}`, http.StatusNoContent)
	l.want(t, "a:5")
}

func TestASenderIsToldToComeBackUntilItsEventIsRecorded(t *testing.T) {
	l := newLedger(t)
	fail := l.hold(t, core.Call{Scope: "webhooks", Key: "a"})
	l.deliver(t, secret, `{"id":"a","cents":5}`, http.StatusServiceUnavailable)
	fail()
	l.deliver(t, secret, `{"id":"a","cents":5}`, http.StatusNoContent)
	l.want(t, "a:5")
}

func TestAPurgedEventIsAcknowledgedAndNotGone(t *testing.T) {
	l := newLedger(t)
	l.deliver(t, secret, `{"id":"a","cents":5}`, http.StatusNoContent)
	if purged, err := l.Admin().Purge(t.Context(), core.HashScope("webhooks")); err != nil || purged != 1 {
		t.Fatalf("purged %d, %v", purged, err)
	}
	l.deliver(t, secret, `{"id":"a","cents":5}`, http.StatusNoContent)
	l.want(t, "a:5")
}
