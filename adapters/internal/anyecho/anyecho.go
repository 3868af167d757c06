// Package anyecho is the middleware for echo v4 and v5. It imports neither.
package anyecho

import (
	"context"
	"io"
	"net/http"

	"github.com/idemkit/idemkit/adapters/internal/nethttp"
	"github.com/idemkit/idemkit/internal/txctx"
	"github.com/idemkit/idemkit/internal/wire"
)

// Context is what the contexts of both versions can do.
type Context interface {
	Request() *http.Request
	SetRequest(*http.Request)
	Get(key string) any
	Set(key string, value any)
}

// Adapter is the middleware, given the steps in which the versions differ.
type Adapter[C Context] struct {
	Machine wire.Machine
	Scope   func(C) string
	Skip    func(C) bool

	// Writer returns the context's response.
	Writer func(C) http.ResponseWriter
	// Install gives the context a fresh response on w. The old one has outer
	// middleware's hooks, and must stay uncommitted in case of a panic.
	Install func(c C, w http.ResponseWriter) (restore func())
	// Render calls the app's error handler.
	Render func(C, error)
	// Routed reports whether the router found a route of the app.
	Routed func(C) bool
	// TooLarge recognises the error of echo's BodyLimit.
	TooLarge func(error) bool
}

// Serve handles one request.
func (a *Adapter[C]) Serve(c C, next func(C) error) error {
	if !a.Machine.Covers(c.Request().Method) || a.Skip != nil && a.Skip(c) {
		return next(c)
	}
	x := &exchange[C]{Exchange: nethttp.Exchange{Writer: a.Writer(c), Request: c.Request()}, adapter: a, c: c, next: next}
	if !a.Machine.Serve(x) {
		return next(c)
	}
	return x.unrendered
}

// Status answers a request that asks about a key, or withdraws it.
func (a *Adapter[C]) Status(c C) error {
	a.Machine.Status(&exchange[C]{Exchange: nethttp.Exchange{Writer: a.Writer(c), Request: c.Request()}, adapter: a, c: c})
	return nil
}

type exchange[C Context] struct {
	nethttp.Exchange
	adapter    *Adapter[C]
	c          C
	next       func(C) error
	unrendered error
}

func (x *exchange[C]) Scope() string { return x.adapter.Scope(x.c) }

func (x *exchange[C]) Body() wire.Body {
	body := x.Exchange.Body()
	body.TooLarge = x.adapter.TooLarge
	return body
}

func (x *exchange[C]) Attach(ctx context.Context) {
	x.Exchange.Attach(ctx)
	x.c.SetRequest(x.Request.WithContext(ctx))
}

func (x *exchange[C]) Run(ctx context.Context, body io.Reader, capture wire.Capture) wire.Output {
	a, c := x.adapter, x.c
	if capture.Limit() == 0 { // Attach has given the request its context.
		defer x.Leave(c.Request())
		x.unrendered = x.next(c)
		return wire.Output{Ending: wire.Passed}
	}
	recorder, inner := x.Enter(ctx, body, capture, func() bool { return a.Routed(c) })
	c.SetRequest(inner)
	restore := a.Install(c, recorder)
	// v4's deprecated Timeout returns while the handler runs on, and echo then
	// gives c to a later request, which we must neither disturb nor record.
	_, timed := ctx.Deadline()
	if timed {
		c.Set(txctx.Key, x) // echo clears this when it reuses c
	}
	reused := func() bool { return timed && c.Get(txctx.Key) != x }
	defer func() {
		if !reused() {
			restore()
			c.SetRequest(x.Rejoin(c.Request()))
		}
	}()

	err := x.next(c)
	if reused() {
		x.unrendered = context.DeadlineExceeded
		return wire.Output{Ending: wire.GaveUp, Err: x.unrendered}
	}
	if x.unrendered = recorder.GaveUp(c.Request().Context(), true, err); x.unrendered != nil {
		return wire.Output{Ending: wire.GaveUp, Err: x.unrendered}
	}
	if recorder.TryStopBuffering() {
		x.unrendered = err
	} else if err != nil {
		a.Render(c, err) // and not returned, or echo would render it again
	}
	out := recorder.Finish()
	out.Err = err
	return out
}
