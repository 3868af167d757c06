// Package anyfiber is the middleware for fiber v2 and v3. It imports neither,
// and works on the fasthttp request that both wrap.
package anyfiber

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/idemkit/idemkit/internal/contexts"
	"github.com/idemkit/idemkit/internal/txctx"
	"github.com/idemkit/idemkit/internal/wire"
)

// Ctx is what the contexts of both versions can do.
type Ctx interface {
	Next() error
	Method(override ...string) string
	SendStatus(status int) error
}

// Adapter is the middleware, given the steps in which the versions differ.
type Adapter[C Ctx] struct {
	Machine wire.Machine
	Scope   func(C) string
	Skip    func(C) bool

	RequestCtx func(C) *fasthttp.RequestCtx
	Context    func(C) context.Context
	SetContext func(C, context.Context)
	// Render calls the app's error handler.
	Render func(C, error) error
	// Routed reports whether the router found a route of the app.
	Routed func(C) bool
	// Abandon, on v3, keeps a context from being reused. Abandoned reports whether that
	// was done, as by a timeout that has answered from another goroutine.
	Abandon   func(C)
	Abandoned func(C) bool

	exchanges sync.Pool
}

// Serve handles one request.
func (a *Adapter[C]) Serve(c C) error {
	if !a.Machine.Covers(c.Method()) || a.Skip != nil && a.Skip(c) {
		return c.Next()
	}
	fast := a.RequestCtx(c)
	x, ok := a.exchanges.Get().(*exchange[C])
	if !ok {
		x = &exchange[C]{adapter: a, reply: &reply{before: http.Header{}, after: http.Header{}}}
	}
	x.c, x.request, x.reply.response = c, request{fast}, &fast.Response
	served := a.Machine.Serve(x)
	err := x.unrendered
	x.reply.reset()
	*x = exchange[C]{adapter: a, reply: x.reply}
	a.exchanges.Put(x)
	if !served {
		return c.Next()
	}
	return err
}

// Status answers a request that asks about a key, or withdraws it.
func (a *Adapter[C]) Status(c C) error {
	fast := a.RequestCtx(c)
	a.Machine.Status(&exchange[C]{request: request{fast}, adapter: a, c: c, reply: &reply{response: &fast.Response}})
	return nil
}

type exchange[C Ctx] struct {
	request
	adapter    *Adapter[C]
	c          C
	reply      *reply
	attached   context.Context
	unrendered error
	// onRelay, if set, is called when fasthttp reads a stream that flows.
	onRelay func()
}

func (x *exchange[C]) Context() context.Context { return x.adapter.Context(x.c) }

func (x *exchange[C]) Method() string { return x.c.Method() }

func (x *exchange[C]) Scope() string { return x.adapter.Scope(x.c) }

func (x *exchange[C]) Attach(ctx context.Context) {
	x.attached = ctx
	x.adapter.SetContext(x.c, ctx)
	x.fast.SetUserValue(txctx.Key, ctx.Value(txctx.Key)) // fiber's own contexts look here
}

func (x *exchange[C]) Send(response wire.Response) { x.reply.send(response) }

const adviceTimeout = "fiber's timeout gave up on a handler, so its key is held until the lease ends; " +
	"put the timeout outside idemkit, and have the handler finish its response"

func (x *exchange[C]) Run(ctx context.Context, body io.Reader, capture wire.Capture) (out wire.Output) {
	a, c := x.adapter, x.c
	if body != nil {
		x.setBody(body)
	}
	x.reply.mark()
	a.SetContext(c, ctx)
	returned := false
	defer func() {
		if !returned {
			x.reply.discard()
		}
		if out.Ending == wire.Detached { // c is still the handler's
			return
		}
		outer := x.attached
		if inner := a.Context(c); inner != ctx {
			outer = contexts.Rejoin(outer, inner)
		}
		a.SetContext(c, outer)
	}()
	err := c.Next()
	out = x.finish(ctx, err, capture)
	out.Err, returned = cmp.Or(out.Err, err), true
	return out
}

func (x *exchange[C]) finish(ctx context.Context, err error, capture wire.Capture) wire.Output {
	detached := wire.Output{Ending: wire.Detached, Advice: adviceTimeout}
	if !x.expiredOutside(ctx, err) && x.timedOut(err) {
		x.unrendered = err
		return detached
	}
	if capture.TryStopBuffering(true) {
		x.unrendered = err
		return wire.Output{Ending: wire.Passed, Status: x.fast.Response.StatusCode()}
	}
	silent := !x.fast.Hijacked() && x.reply.silent()
	if x.unrendered = capture.GaveUp(x.adapter.Context(x.c), silent, err); x.unrendered != nil {
		x.reply.discard()
		return wire.Output{Ending: wire.GaveUp, Err: x.unrendered}
	}
	if err != nil {
		if a := x.adapter; a.Abandoned != nil && a.Abandoned(x.c) && x.expiredOutside(ctx, err) {
			return wire.Output{Ending: wire.GaveUp}
		}
		// As fiber would. The error is not returned, or it would be rendered again.
		if x.adapter.Render(x.c, err) != nil {
			_ = x.c.SendStatus(http.StatusInternalServerError)
		}
		if x.timedOut(err) { // just now, and then fiber renders nothing
			return detached
		}
	}
	status := x.fast.Response.StatusCode()
	if x.fast.Hijacked() {
		return wire.Output{Ending: wire.Escaped, Status: status}
	}
	out := x.reply.collect(wire.IsMissStatus(status) && !x.adapter.Routed(x.c), capture)
	if s, flows := out.Source.(*source); flows {
		x.keepFor(ctx, s)
	}
	return out
}

// expiredOutside reports whether the deadline of ctx has passed and its handler has
// itself returned err. A timeout inside us, whose handler may run on, leaves its
// own context in c and returns its own error.
func (x *exchange[C]) expiredOutside(ctx context.Context, err error) bool {
	deadline, ok := ctx.Deadline()
	return ok && time.Until(deadline) <= 0 && (x.adapter.Context(x.c) == ctx || errors.Is(err, context.DeadlineExceeded))
}

// timedOut reports whether a timeout has answered and left no response to store.
func (x *exchange[C]) timedOut(err error) bool {
	// A deadline on entry may be a timeout outside us, which sets fasthttp's mark
	// from another goroutine, and under which a handler that succeeds is stored.
	if deadline, ok := x.attached.Deadline(); ok && err == nil {
		expiredInside := x.adapter.Context(x.c).Err() != nil && time.Now().Before(deadline)
		if !expiredInside {
			return false
		}
	}
	return x.fast.LastTimeoutErrorResponse() != nil
}
