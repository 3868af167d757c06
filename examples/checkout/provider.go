package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"maps"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"time"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/sqlitestore"
)

// The stand-in provider declines every card but these.
const (
	goodCard = "pm_card_visa"
	// flakyCard is charged, and the answer to that first call is a 500.
	flakyCard = "pm_card_failsAfterCharging"
	// parkingCard is charged, and the answer to that first call is that its key has other parameters.
	parkingCard = "pm_card_parksTheJob"
)

// startProvider serves a stand-in for Stripe's POST /v1/payment_intents on
// loopback, until the process ends. It has a database of its own, so that it
// remembers its charges and keys over a restart, as a real provider would.
func startProvider(path string, failures float64) (url string, err error) {
	if !(failures >= 0 && failures <= 1) {
		return "", fmt.Errorf("-fail must be from 0 to 1, not %v", failures)
	}
	store, err := sqlitestore.Open(path, sqlitestore.Options{})
	if err != nil {
		return "", err
	}
	if _, err := store.DB().Exec(`CREATE TABLE IF NOT EXISTS charges (id TEXT PRIMARY KEY, cents INTEGER NOT NULL, key TEXT)`); err != nil {
		return "", err
	}
	engine, err := core.New(core.Config{Store: store, Policy: core.Stripe(), Atomic: true})
	if err != nil {
		return "", err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	once := idemhttp.New(engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})
	mux := http.NewServeMux()
	mux.Handle("POST /v1/payment_intents", failAfter(once(http.HandlerFunc(createPaymentIntent)), failures))
	go func() { log.Fatal((&http.Server{Handler: mux, ReadTimeout: time.Minute}).Serve(listener)) }()
	return "http://" + listener.Addr().String(), nil
}

func createPaymentIntent(w http.ResponseWriter, r *http.Request) {
	ctx, card := r.Context(), r.PostFormValue("payment_method")
	cents, err := strconv.ParseInt(r.PostFormValue("amount"), 10, 64)
	if err != nil {
		providerError(w, http.StatusBadRequest, "invalid_request_error", "The amount must be an integer.")
		return
	}
	if r.PostFormValue("error_on_requires_action") == "true" && r.PostFormValue("payment_method_types[0]") == "" {
		providerError(w, http.StatusBadRequest, "invalid_request_error", "error_on_requires_action needs payment_method_types.")
		return
	}
	if card != goodCard && card != flakyCard && card != parkingCard {
		providerError(w, http.StatusPaymentRequired, "card_error", "The card was declined.")
		return
	}
	id := "pi_" + rand.Text()
	tx, err := core.Tx(ctx)
	if err == nil {
		_, err = tx.ExecContext(ctx, `INSERT INTO charges VALUES ($1, $2, $3)`, id, cents, core.Key(ctx))
	}
	if err != nil {
		providerError(w, http.StatusInternalServerError, "api_error", err.Error())
		return
	}
	core.AfterCommit(ctx, func(context.Context) {
		log.Printf("provider: charged %d cents as %s, for key %q", cents, id, core.Key(ctx))
	})
	w.Header().Set(cardHeader, card)
	reply(w, http.StatusOK, map[string]string{"id": id, "object": "payment_intent", "status": "succeeded"})
}

// cardHeader tells failAfter which card was charged.
const cardHeader = "Stand-In-Card"

// failAfter lets every call take effect, and then answers some with an error, as a
// gateway in front of the provider might.
func failAfter(provider http.Handler, share float64) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		provider.ServeHTTP(answer, r)
		card, isFirst := answer.Header().Get(cardHeader), answer.Header().Get("Idempotent-Replayed") == ""
		switch {
		case isFirst && card == parkingCard:
			providerError(w, http.StatusBadRequest, "idempotency_error", "This key was first used with other parameters.")
		case isFirst && card == flakyCard, mathrand.Float64() < share:
			providerError(w, http.StatusInternalServerError, "api_error", "The provider failed after it had acted.")
		default:
			maps.Copy(w.Header(), answer.Header())
			w.WriteHeader(answer.Code)
			_, _ = answer.Body.WriteTo(w)
		}
	})
}

func providerError(w http.ResponseWriter, status int, kind, message string) {
	reply(w, status, map[string]map[string]string{"error": {"type": kind, "message": message}})
}
