package core

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/idemkit/idemkit/core/internal/httpmsg"
	"github.com/idemkit/idemkit/internal/wire"
)

// This file is the route that each adapter's Status serves.

var (
	statusMethodNotAllowed = refused(405, "method_not_allowed",
		"Use GET to ask what became of an idempotency key, or DELETE to withdraw it.")
	statusKeyMissing = refused(400, CodeKeyMissing,
		"Name the idempotency key in the query, URL-encoded, as in ?key=K.")
	statusUnsupported = refused(501, CodeMisconfigured,
		"This server's store cannot look up or withdraw an idempotency key. Send the request again with the same key.")
	statusUnavailable = &Problem{Status: 503, Code: CodeStoreUnavailable, outcome: Refused, retry: true,
		Detail: "The idempotency key could not be checked, and a withdrawal is not confirmed. Ask again."}
)

func (e *Engine) serveStatus(x wire.Request) {
	response, problem := e.answerStatus(x)
	if problem != nil {
		response = e.config.Policy.renderFor(x, problem)
	}
	if problem == statusMethodNotAllowed {
		response.Header = append(response.Header, set("Allow", "GET, DELETE"))
	}
	response.Header = append(response.Header, set("Cache-Control", "no-store"))
	x.Send(response)
}

func (e *Engine) answerStatus(x wire.Request) (wire.Response, *Problem) {
	ctx, method := x.Context(), x.Method()
	outer := servedBy(ctx)
	isHeld := outer != nil && outer.keyed // by the middleware, which Status is mounted behind
	if isHeld {
		Discard(ctx) // A stored answer would go out of date.
	}
	if method != http.MethodGet && method != http.MethodDelete {
		return wire.Response{}, statusMethodNotAllowed
	}
	key, problem := e.config.Policy.keyInQuery(x.Target())
	if problem != nil {
		return wire.Response{}, problem
	}
	scope := x.Scope()
	if scope == "" {
		return wire.Response{}, scopeMissing
	}
	id := ID{HashScope(scope), key}
	if isHeld && outer.claim.ID == id {
		outer.settle(new(wire.Output)) // The client also sent the key as a header, so this very request holds it.
	}

	ask := e.Lookup
	if method == http.MethodDelete {
		ask = e.Withdraw
	}
	status, err := ask(ctx, scope, key)
	if errors.Is(err, errors.ErrUnsupported) {
		e.advise("Status answers 501, because the store lacks the methods of core.KeyStore; a wrapper must pass them on")
		return wire.Response{}, statusUnsupported
	} else if err != nil {
		if ctx.Err() == nil {
			e.outage("a key could not be looked up or withdrawn, so Status answers 503", fixTheCause, id, err)
		}
		return wire.Response{}, statusUnavailable
	}
	response := wire.Response{Status: http.StatusOK, Header: []wire.Field{set("Content-Type", "application/json")}}
	if method == http.MethodDelete && status.State != KeyCancelled {
		response.Status = http.StatusConflict
	}
	response.Body, _ = json.Marshal(status) // strings and ints always marshal
	return response, nil
}

// keyInQuery reads ?key=K by the rules for the header, so that a client can send the same text in both.
func (p *Policy) keyInQuery(target string) (string, *Problem) {
	_, query := httpmsg.SplitTarget(target)
	fields, _ := url.ParseQuery(query) // It leaves out only the fields that are malformed.
	if !fields.Has("key") {
		return "", statusKeyMissing
	}
	key, err := p.parseKey(fields["key"])
	if err != nil {
		return "", refused(400, CodeInvalidKey,
			fmt.Sprintf("The query's key %v. Send one key of 1 to %d characters, URL-encoded.", err, p.MaxKeyLength))
	}
	return key, nil
}
