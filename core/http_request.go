package core

import (
	"errors"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/idemkit/idemkit/internal/payload"
	"github.com/idemkit/idemkit/internal/wire"
)

// This file reads a request from the client, and answers the client.

// maxRouteBytes is how much of the method and path an operator is shown.
const maxRouteBytes = 256

// identify returns the request's bid, or says why it cannot have one. The key
// comes first, so that a bad one costs no upload.
func (r *request) identify(keyLines []string) (b bid, problem *Problem) {
	if len(keyLines) == 0 {
		return b, r.policy.keyMissing()
	}
	key, err := r.policy.parseKey(keyLines)
	if err != nil {
		return b, r.policy.keyInvalid(err)
	}
	// The key outlives the router's buffers, and so does the route: one copy holds both.
	method, target := r.x.Method(), r.x.Target()
	path, _ := splitTarget(target)
	kept := key + method + " " + path[:min(len(path), maxRouteBytes)]
	r.claim.ID.Key = kept[:len(key)]
	scope := r.x.Scope()
	if scope == "" {
		return b, scopeMissing
	}
	r.claim.ID.Scope = HashScope(scope)
	if err := r.preferWholeLine(); err != nil {
		r.cannotClaim(err)
		return b, storeUnavailable
	}

	b = bid{id: r.claim.ID, kind: payload.Response, route: kept[len(key):min(len(kept), len(key)+maxRouteBytes)]}
	if err = r.body.read(r.x.Body(), r.engine.config.MaxRequestBytes); err == nil {
		b.fingerprint, err = r.policy.fingerprint(subject{method, target, parseContentType(first(r.x.Header("Content-Type"))), &r.body, r.x})
	}
	return b, r.bodyProblem(err)
}

// preferWholeLine finds a response that the first release stored under a folded
// line such as "K, K", which it took for the key. A store has no way to look but
// a claim, so this one has no lease and expires at once.
func (r *request) preferWholeLine() error {
	if !strings.Contains(r.keyLine, foldJoint) {
		return nil
	}
	whole, err := r.policy.parseKeyLine(strings.Trim(r.keyLine, " \t"))
	if err != nil || whole == r.claim.ID.Key {
		return nil
	}
	defer r.timeStore(time.Now())
	look := Claim{ID: ID{r.claim.ID.Scope, strings.Clone(whole)}, Owner: rand.Int64() | 1, Retention: time.Millisecond}
	record, err := r.engine.config.Store.Claim(r.detached, look)
	if record.State == Done {
		r.claim.ID = look.ID
	}
	return err
}

func (r *request) bodyProblem(err error) *Problem {
	if err == nil {
		return nil
	}
	if errors.Is(err, errWaitEnded) {
		r.event.Err = err
		return storeUnavailable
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

// headersOf gives the app a request's headers, as copies that it may keep.
func headersOf(x wire.Exchange) func(name string) string {
	return func(name string) string { return strings.Clone(first(x.Header(http.CanonicalHeaderKey(name)))) }
}

func first(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	return lines[0]
}

// refuse sends one of our own answers.
func (r *request) refuse(p *Problem) {
	problem := *p
	problem.AcceptLanguage = headersOf(r.x)("Accept-Language")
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
