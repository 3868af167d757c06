// Package idemgin is idemkit's middleware for gin.
package idemgin

import (
	"context"
	"io"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/idemkit/idemkit/adapters/internal/nethttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/txctx"
	"github.com/idemkit/idemkit/internal/wire"
)

// Options configures [New].
type Options struct {
	// Scope names the caller that a key belongs to, such as an account id. It is
	// required. A request with a key and an empty scope is refused.
	Scope func(*gin.Context) string
	// Skip, if set, lets a request pass untouched.
	Skip func(*gin.Context) bool
}

// ByAuthorization scopes keys by the Authorization header. It suits fixed API
// keys: a token refreshed between retries is a new scope, and runs the write again.
func ByAuthorization(c *gin.Context) string { return c.GetHeader("Authorization") }

// New returns middleware that applies engine. It panics without Options.Scope.
// Middleware that renders c.Errors belongs after it, or its output is not stored.
func New(engine *core.Engine, options Options) gin.HandlerFunc {
	wire.MustHaveScope("idemgin", options.Scope != nil)
	machine := engine.Machine()
	return func(c *gin.Context) {
		switch {
		case !machine.Covers(c.Request.Method) || options.Skip != nil && options.Skip(c):
			c.Next()
		case !machine.Serve(&exchange{Exchange: nethttp.Exchange{Writer: c.Writer, Request: c.Request}, c: c, scope: options.Scope}):
			reenter(c)
		}
	}
}

// Status returns a handler that tells a client what became of its key, on GET ?key=K,
// and withdraws the key on DELETE ?key=K. Mount it on a path of its own, behind your
// authentication, with the Options.Scope that [New] has. It panics without one.
func Status(engine *core.Engine, options Options) gin.HandlerFunc {
	wire.MustHaveScope("idemgin", options.Scope != nil)
	machine := engine.Machine()
	return func(c *gin.Context) {
		machine.Status(&exchange{Exchange: nethttp.Exchange{Writer: c.Writer, Request: c.Request}, c: c, scope: options.Scope})
	}
}

const (
	adviceRenderInside = "a gin handler left an error for later middleware to render, and that body is not stored; " +
		"register the middleware that renders c.Errors after idemgin"
	adviceEscaped = "a gin response went around idemgin, as after HandleContext, so a retry gets 410; " +
		"register idemgin on the engine, so that it also covers the route that the request is sent on to"
)

type exchange struct {
	nethttp.Exchange
	c      *gin.Context
	scope  func(*gin.Context) string
	writer writer

	capture   wire.Capture
	earlier   int // how many of c.Errors are not the handler's
	delivered bool
}

func (x *exchange) Scope() string { return x.scope(x.c) }

func (x *exchange) Body() wire.Body {
	body := x.Exchange.Body()
	if _, bound := x.c.Get(gin.BodyBytesKey); bound {
		body.Parsed = true
	}
	return body
}

func (x *exchange) Attach(ctx context.Context) {
	x.Exchange.Attach(ctx)
	x.c.Request = x.c.Request.WithContext(ctx)
	expose(x.c)
}

// expose lets a *gin.Context stand for the request's context.
func expose(c *gin.Context) { c.Set(txctx.Key, c.Request.Context().Value(txctx.Key)) }

func (x *exchange) Send(response wire.Response) {
	if x.writer.Recorder == nil { // returning would not keep the handler from running
		x.c.Abort()
	} else if x.writer.size == 0 && len(response.Body) > 0 {
		// Our answer takes the place of the handler's. Outer middleware would render
		// the handler's errors after it, as a second document.
		x.c.Errors = x.c.Errors[:min(x.earlier, len(x.c.Errors))]
	}
	x.Exchange.Send(response)
	x.Writer.(gin.ResponseWriter).WriteHeaderNow()
}

type exchangeKey struct{}

// reenter goes on with a request that the engine is already serving. After
// HandleContext it puts back what gin reset, and it delivers the response here,
// because gin commits the real writer before HandleContext returns.
func reenter(c *gin.Context) {
	_, kept := c.Get(txctx.Key)
	x, _ := c.Request.Context().Value(exchangeKey{}).(*exchange)
	expose(c) // It may also be another gin.Context, as for a keyless item of a batch.
	if kept || x == nil || x.c != c || x.delivered {
		c.Next()
		return
	}
	outer := c.Writer
	x.writer.status = outer.Status()
	x.Writer, x.earlier, c.Writer = outer, 0, &x.writer
	defer func() { c.Writer = outer }()
	c.Next()
	if !x.delivered {
		x.capture.Deliver(x.output(outer))
		x.delivered = true
	}
}

func (x *exchange) Run(ctx context.Context, body io.Reader, capture wire.Capture) wire.Output {
	c, outer := x.c, x.c.Writer
	if capture.Limit() == 0 { // Attach has given the request its context.
		defer x.Leave(c.Request)
		c.Next()
		return wire.Output{Ending: wire.Passed}
	}
	recorder, inner := x.Enter(context.WithValue(ctx, exchangeKey{}, x), body, capture, x.routed)
	x.writer, x.capture, x.earlier = writer{Recorder: recorder, ctx: ctx, status: outer.Status()}, capture, len(c.Errors)
	c.Writer, c.Request = &x.writer, inner
	defer func() { c.Writer, c.Request = outer, x.Rejoin(c.Request) }()
	c.Next()
	if x.delivered {
		return wire.Output{}
	}
	return x.output(outer)
}

func (x *exchange) routed() bool { return x.c.FullPath() != "" }

func (x *exchange) missed(status int) bool { return wire.IsMissStatus(status) && !x.routed() }

func (x *exchange) output(outer gin.ResponseWriter) (out wire.Output) {
	c, w := x.c, &x.writer
	var err error
	if len(c.Errors) > x.earlier {
		err = c.Errors.Last().Err
	}
	var gaveUp error
	if !w.Written() || w.Flowing() {
		gaveUp = w.GaveUp(c.Request.Context(), !w.statusSet, err)
	}
	switch _, kept := c.Get(txctx.Key); {
	case !kept && outer.Written():
		expose(c)
		out = wire.Output{Ending: wire.Escaped, Status: outer.Status(), Miss: x.missed(outer.Status())}
		if core.Key(c) != "" {
			out.Advice = adviceEscaped
		}
	case gaveUp != nil:
		if !w.Flowing() { // gin holds a status back, so this one is sent only if no timeout middleware answers.
			outer.WriteHeader(http.StatusServiceUnavailable)
		}
		return wire.Output{Ending: wire.GaveUp, Err: gaveUp}
	case !w.Written() && (w.TryStopBuffering() || err != nil || x.missed(w.status)): // gin or outer middleware may yet write
		out = w.Pass()
		out.Status = w.status
		if err != nil && !w.TryStopBuffering() {
			out.Status, out.Advice = x.capture.Unrendered(w.status), adviceRenderInside
		}
		outer.WriteHeader(out.Status)
	default:
		w.WriteHeaderNow()
		out = w.Finish()
		if out.Ending == wire.Passed {
			outer.WriteHeaderNow()
		} else if err != nil && w.size == 0 {
			out.Advice = adviceRenderInside
		}
	}
	out.Err = err
	return out
}
