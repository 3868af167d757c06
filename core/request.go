package core

import (
	"context"
	"errors"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/idemkit/idemkit/internal/wire"
)

// request is one request on its way through the state machine. This file reads
// it from the client and answers the client; machine.go has the decisions.
type request struct {
	context.Context
	detached context.Context // without cancellation, for the store

	engine *Engine
	policy *Policy
	x      wire.Exchange

	keyed bool
	body  body
	claim Claim
	lease *lease // nil until the key is ours, and again once it is settled
	tx    transaction
	// settled says that the handler's output has been dealt with.
	settled bool

	nested atomic.Bool // another engine was met inside this one
	ended  atomic.Bool
	event  Event
}

func (e *Engine) newRequest(x wire.Exchange) *request {
	r := &request{Context: x.Context(), engine: e, policy: &e.config.Policy, x: x}
	r.detached = context.WithoutCancel(r)
	if w, ok := r.Value(watchKey{}).(*watch); ok {
		w.Store(r)
	}
	x.Attach(r)
	return r
}

func (r *request) end() {
	r.body.close()
	r.event.Key = r.claim.ID.Key
	r.event.StoreTime += r.tx.waited
	r.ended.Store(true)
	observed := r.keyed && r.event.Outcome != "" || r.event.Code != ""
	if observe := r.engine.config.Observe; observe != nil && observed {
		observe(r, r.event)
	}
}

// identify fills in the claim, or says why the request cannot have one. The key
// comes first, so that a bad one costs no upload.
func (r *request) identify(keyLines []string) *Problem {
	if len(keyLines) == 0 {
		return r.policy.keyMissing()
	}
	key, err := r.policy.parseKey(keyLines)
	if err != nil {
		return r.policy.keyInvalid(err)
	}
	r.claim.ID.Key = key
	scope := r.x.Scope()
	if scope == "" {
		return scopeMissing
	}
	r.claim.ID.Scope = HashScope(scope)

	config := &r.engine.config
	r.claim.Lease, r.claim.Retention, r.claim.Durable = config.Lease, r.policy.Retention, config.RefuseAbandoned
	contentType := parseContentType(r.header("Content-Type"))
	if err = r.body.read(r.x.Body(), config.MaxRequestBytes, contentType.isJSON()); err == nil {
		r.claim.Fingerprint, err = r.policy.fingerprint(subject{r.x.Method(), r.x.Target(), contentType, &r.body, r.header})
	}
	return r.bodyProblem(err)
}

func (r *request) bodyProblem(err error) *Problem {
	if err == nil {
		return nil
	}
	if _, spool := errors.AsType[*os.PathError](err); spool {
		r.event.Err = err
		r.engine.outage("a request body could not wait on disk", "make room in TMPDIR, or point it at a writable folder", r.claim.ID, err)
		return storeUnavailable
	}
	if errors.Is(err, errBodyTooLarge) {
		return requestTooLarge
	}
	if errors.Is(err, errBodyConsumed) {
		r.engine.advise("a request body ended early; if earlier middleware reads it, move that inside idemkit or have it put the body back")
	}
	return bodyUnreadable
}

func (r *request) header(name string) string {
	if lines := r.x.Header(http.CanonicalHeaderKey(name)); len(lines) > 0 {
		return lines[0]
	}
	return ""
}

// refuse sends one of our own answers.
func (r *request) refuse(p *Problem) {
	problem := *p
	problem.AcceptLanguage = r.header("Accept-Language")
	r.event.Outcome, r.event.Code = p.outcome, p.Code
	r.send(r.policy.render(problem))
}

func (r *request) send(response wire.Response, extra ...wire.Field) {
	r.x.Send(r.finalize(response, extra))
}

func (r *request) finalize(response wire.Response, extra []wire.Field) wire.Response {
	response.Header = append(response.Header, extra...)
	if r.policy.EchoKey && r.claim.ID.Key != "" {
		response.Header = append(response.Header, set(r.policy.Header, r.claim.ID.Key))
	}
	r.event.Status = response.Status
	return response
}

// timeStore is deferred around a call to the store.
func (r *request) timeStore(start time.Time) {
	r.event.StoreTime += time.Since(start)
}
