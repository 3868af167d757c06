package core

import (
	"errors"
	"net/http"
	"os"
	"strings"

	"github.com/idemkit/idemkit/core/internal/httpmsg"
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
	path, _ := httpmsg.SplitTarget(target)
	kept := key + method + " " + path[:min(len(path), maxRouteBytes)]
	r.claim.ID.Key = kept[:len(key)]
	scope := r.x.Scope()
	if scope == "" {
		return b, scopeMissing
	}
	r.claim.ID.Scope = HashScope(scope)

	b = bid{id: r.claim.ID, kind: payload.Response, route: kept[len(key):min(len(kept), len(key)+maxRouteBytes)]}
	if err = r.body.Read(r.x.Body(), r.engine.config.MaxRequestBytes); err == nil {
		b.fingerprint, err = r.fingerprintOf(method, target)
	}
	return b, r.bodyProblem(err)
}

func (p *Policy) parseKey(lines []string) (string, error) {
	return httpmsg.KeyRules{MaxLength: p.MaxKeyLength, Opaque: p.OpaqueKeys}.Parse(lines)
}

// fingerprintOf follows the reading of the body.
func (r *request) fingerprintOf(method, target string) ([32]byte, error) {
	comparison := httpmsg.Comparison{ByBytes: r.policy.Compare == ByBytes}
	message := httpmsg.Request{Method: method, Target: target, ContentType: first(r.x.Header("Content-Type")), Body: &r.body}
	if normalize := r.policy.Normalize; normalize != nil {
		comparison.Normalize = func(c *httpmsg.Compared) { normalize((*Compared)(c)) }
		message.Header = headersOf(r.x)
	}
	return comparison.Fingerprint(&r.work, message)
}

// bodyProblem returns the answer for an error in reading or comparing the body, or nil.
func (r *request) bodyProblem(err error) *Problem {
	if err == nil {
		return nil
	}
	if errors.Is(err, httpmsg.ErrWaitEnded) {
		r.event.Err = err
		return storeUnavailable
	}
	if _, spool := errors.AsType[*os.PathError](err); spool {
		r.event.Err = err
		r.engine.outage("a request body could not wait on disk", "make room in TMPDIR, or point it at a writable folder", r.claim.ID, err)
		return storeUnavailable
	}
	if errors.Is(err, httpmsg.ErrBodyTooLarge) {
		return requestTooLarge
	}
	if errors.Is(err, httpmsg.ErrBodyConsumed) {
		r.engine.advise("a request body ended early; if earlier middleware reads it, move that inside idemkit or have it put the body back")
	}
	return bodyUnreadable
}

// headersOf gives the app a request's headers, as copies that it may keep.
func headersOf(x wire.Request) func(name string) string {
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
	r.event.Outcome, r.event.Code = p.outcome, p.Code
	r.send(r.policy.renderFor(r.x, p))
}

func (r *request) send(response wire.Response, extra ...wire.Field) {
	r.x.Send(r.finalize(response, extra))
}

// finalize adds the headers that are never stored.
func (r *request) finalize(response wire.Response, extra []wire.Field) wire.Response {
	response.Header = append(response.Header, extra...)
	if r.policy.EchoKey && r.claim.ID.Key != "" {
		response.Header = append(response.Header, set(r.policy.Header, r.claim.ID.Key))
	}
	r.event.Status = response.Status
	return response
}
