package core_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/idemkit/idemkit/core"
)

// holding is a store whose every claim finds the same thing.
type holding struct {
	core.Store
	state    core.State
	response string
	err      error
}

func (h holding) Claim(_ context.Context, c core.Claim) (core.Record, error) {
	return core.Record{State: h.state, Fingerprint: c.Fingerprint, Owner: 2, Response: []byte(h.response)}, h.err
}

func TestOurAnswersHaveBothBodies(t *testing.T) {
	for _, c := range []struct {
		name       string
		store      core.Store
		request    sent
		status     int
		code       string
		stripeType string
		retry      bool
	}{
		{"no key", nil, withKey(), 400, "idempotency_key_missing", "invalid_request_error", false},
		{"a bad key", nil, withKey("<script>\x00"), 400, "invalid_parameter", "invalid_request_error", false},
		{"no scope", nil, sent{anonymous: true}, 400, "idempotency_scope_missing", "invalid_request_error", false},
		{"a large body", nil, sent{body: "<script>"}, 413, "idempotency_request_too_large", "invalid_request_error", false},
		{"still running", holding{state: core.Running}, sent{}, 409, "idempotency_key_in_use", "idempotency_error", true},
		{"abandoned", holding{state: core.Abandoned}, sent{}, 409, "idempotency_outcome_unknown", "idempotency_error", false},
		{"purged", holding{state: core.Done}, sent{}, 410, "idempotency_response_unavailable", "idempotency_error", false},
		{"damaged", holding{state: core.Done, response: "<script>"}, sent{}, 503, "idempotency_store_unavailable", "api_error", true},
		{"an outage", holding{err: errors.New("<script>")}, sent{}, 503, "idempotency_store_unavailable", "api_error", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			var body struct {
				Type, Title, Detail, Code string
				Status                    int
				Error                     struct{ Type, Code, Message string }
			}
			ask := func(policy core.Policy, contentType string) answer {
				policy.Required = true
				got := c.request.to(newEngine(t, core.Config{Store: c.store, Policy: policy, MaxRequestBytes: 4, RefuseAbandoned: true}))
				if got.ran || got.Status != c.status || got.header.Get("Content-Type") != contentType || (got.header.Get("Retry-After") != "") != c.retry {
					t.Errorf("got %d %v, and ran %t", got.Status, got.header, got.ran)
				}
				if err := json.Unmarshal([]byte(got.body), &body); err != nil || strings.Contains(got.body, "script") {
					t.Errorf("the body is not JSON (%v), or quotes the request or the fault: %s", err, got.body)
				}
				return got
			}

			got := ask(core.QX(), "application/problem+json")
			if body.Type != "about:blank" || body.Title != http.StatusText(c.status) || body.Status != c.status || body.Code != c.code || body.Detail == "" {
				t.Errorf("the problem is %s", got.body)
			}
			got = ask(core.Stripe(), "application/json")
			if e := body.Error; e.Type != c.stripeType || e.Code != c.code || e.Message != body.Detail {
				t.Errorf("Stripe's error is %s", got.body)
			}
			if says := got.header.Get("Stripe-Should-Retry"); (says == "true") != c.retry {
				t.Errorf("Stripe-Should-Retry is %q", says)
			}
		})
	}
}

func TestAPolicyWordsItsOwnErrors(t *testing.T) {
	engine := newEngine(t, core.Config{Policy: core.Policy{ErrorBody: func(p core.Problem) (string, []byte) {
		return "text/plain", fmt.Append(nil, p.AcceptLanguage, " ", p.Status, " ", p.Code)
	}}})
	sent{}.to(engine).is(t, core.Ran)
	got := sent{body: "changed", header: http.Header{"Accept-Language": {"pt-BR"}}}.to(engine)
	if got.body != "pt-BR 422 idempotency_key_reused" || got.header.Get("Content-Type") != "text/plain" {
		t.Errorf("got %v %q", got.header, got.body)
	}
}
