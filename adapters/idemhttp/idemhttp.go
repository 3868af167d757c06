// Package idemhttp is idemkit's middleware for net/http, and for routers such as
// chi that use its handler type.
package idemhttp

import (
	"context"
	"io"
	"net/http"
	"strings"

	"github.com/idemkit/idemkit/adapters/internal/nethttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/wire"
)

// Options configures [New].
type Options struct {
	// Scope names the caller that a key belongs to, such as an account id. It is
	// required. A request with a key and an empty scope is refused.
	Scope func(*http.Request) string
	// Skip, if set, lets a request pass untouched.
	Skip func(*http.Request) bool
}

// ByAuthorization scopes keys by the Authorization header. It suits fixed API
// keys: a token refreshed between retries is a new scope, and runs the write again.
func ByAuthorization(r *http.Request) string { return r.Header.Get("Authorization") }

// New returns middleware that applies engine. It panics without Options.Scope.
func New(engine *core.Engine, options Options) func(http.Handler) http.Handler {
	wire.MustHaveScope("idemhttp", options.Scope != nil)
	machine := engine.Machine()
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			skipped := !machine.Covers(r.Method) || options.Skip != nil && options.Skip(r)
			if skipped || !machine.Serve(&exchange{nethttp.Exchange{Writer: w, Request: r}, options.Scope, next}) {
				next.ServeHTTP(w, r)
			}
		})
	}
}

// Status returns a handler that tells a client what became of its key, on GET ?key=K,
// and withdraws the key on DELETE ?key=K. Mount it on a path of its own, behind your
// authentication, with the Options.Scope that [New] has. It panics without one.
func Status(engine *core.Engine, options Options) http.Handler {
	wire.MustHaveScope("idemhttp", options.Scope != nil)
	machine := engine.Machine()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		machine.Status(&exchange{Exchange: nethttp.Exchange{Writer: w, Request: r}, scope: options.Scope})
	})
}

type exchange struct {
	nethttp.Exchange
	scope func(*http.Request) string
	next  http.Handler
}

func (x *exchange) Scope() string { return x.scope(x.Request) }

func (x *exchange) Run(ctx context.Context, body io.Reader, capture wire.Capture) wire.Output {
	if capture.Limit() == 0 {
		inner := x.Request.WithContext(ctx)
		defer x.Leave(inner)
		x.next.ServeHTTP(x.Writer, inner)
		return wire.Output{Ending: wire.Passed}
	}
	var (
		recorder *nethttp.Recorder
		inner    *http.Request
	)
	recorder, inner = x.Enter(ctx, body, capture, func() bool { return routed(recorder, inner.Pattern) })
	defer x.Leave(inner)
	x.next.ServeHTTP(recorder, inner)
	if err := recorder.GaveUp(ctx, true, nil); err != nil {
		return wire.Output{Ending: wire.GaveUp, Err: err}
	}
	return recorder.Finish()
}

// routed has to guess, because net/http does not say when it finds no route. It
// looks for a stock answer under no pattern, or under one that mounts a router.
func routed(recorder *nethttp.Recorder, pattern string) bool {
	stock := string(recorder.Buffered()) == "404 page not found\n" || recorder.Header().Get("Allow") != ""
	open := pattern == "" || strings.HasSuffix(pattern, "/") || strings.HasSuffix(pattern, "*") || strings.HasSuffix(pattern, "...}")
	return !stock || !open
}
