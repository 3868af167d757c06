package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/idemkit/idemkit/core"
)

func TestOnlyAPaymentThatSucceededIsPaidAndOnlyAFinalAnswerEndsTheStep(t *testing.T) {
	type answer struct {
		status int
		body   string
	}
	intent := func(status string) answer { return answer{200, fmt.Sprintf(`{"id":"pi_1","status":%q}`, status)} }
	failure := func(status int, kind string) answer {
		return answer{status, fmt.Sprintf(`{"error":{"type":%q}}`, kind)}
	}
	paid, declined, tryAgain := payment{ID: "pi_1"}, payment{ID: "pi_1", Refusal: cardDeclined}, payment{}
	for name, c := range map[string]struct {
		create, retrieve answer
		want             payment
	}{
		"succeeded":                   {create: intent("succeeded"), want: paid},
		"needs the customer":          {create: intent("requires_action"), want: declined},
		"only authorized":             {create: intent("requires_capture"), want: tryAgain},
		"still processing":            {intent("processing"), intent("processing"), tryAgain},
		"processing, then succeeded":  {intent("processing"), intent("succeeded"), paid},
		"processing, then failed":     {intent("processing"), intent("requires_payment_method"), declined},
		"processing, then not shown":  {intent("processing"), failure(400, "invalid_request_error"), tryAgain},
		"declined":                    {create: failure(402, "card_error"), want: payment{Refusal: cardDeclined}},
		"a bad request":               {create: failure(400, "invalid_request_error"), want: payment{Refusal: paymentRefused}},
		"a key that has charged once": {create: failure(400, "idempotency_error"), want: tryAgain},
		"a key that is in use":        {create: failure(409, "idempotency_error"), want: tryAgain},
		"the shop's API key is wrong": {create: failure(401, "invalid_request_error"), want: tryAgain},
		"too many requests":           {create: failure(429, "invalid_request_error"), want: tryAgain},
		"the provider failed":         {create: failure(500, "api_error"), want: tryAgain},
	} {
		t.Run(name, func(t *testing.T) {
			provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				a := map[string]answer{http.MethodPost: c.create, http.MethodGet: c.retrieve}[r.Method]
				w.WriteHeader(a.status)
				fmt.Fprint(w, a.body)
			}))
			defer provider.Close()
			got, err := stripeCards(provider.URL)(t.Context(), "key", goodCard, 450)
			if got != c.want || (err != nil) != (c.want == tryAgain) {
				t.Errorf("got %+v, %v; want %+v", got, err, c.want)
			}
			if parks := errors.Is(err, core.ErrOutcomeUnknown); parks != (c.create == failure(400, "idempotency_error")) {
				t.Errorf("it parks the job: %t", parks)
			}
		})
	}
}
