// Package idemgin is idemkit's middleware for gin.
package idemgin

import (
	"context"
	"io"

	"github.com/gin-gonic/gin"

	"github.com/idemkit/idemkit/adapters/internal/nethttp"
	"github.com/idemkit/idemkit/core"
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
		if !nethttp.Wanted(&machine, c.Request) || options.Skip != nil && options.Skip(c) {
			c.Next()
			return
		}
		if !machine.Serve(&exchange{Exchange: nethttp.Exchange{Writer: c.Writer, Request: c.Request}, c: c, scope: options.Scope}) {
			reenter(c)
			c.Next()
		}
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
func expose(c *gin.Context) { c.Set(wire.ContextKey, c.Request.Context().Value(wire.ContextKey)) }

func (x *exchange) Send(response wire.Response) {
	if x.writer.Recorder == nil { // returning would not keep the handler from running
		x.c.Abort()
	}
	x.Exchange.Send(response)
	x.c.Writer.WriteHeaderNow()
}

type writerKey struct{}

// reenter puts back what HandleContext resets.
func reenter(c *gin.Context) {
	if _, kept := c.Get(wire.ContextKey); kept {
		return
	}
	expose(c)
	// Another context's writer belongs to an enclosing request, not to this one.
	if x, ok := c.Request.Context().Value(writerKey{}).(*exchange); ok && x.c == c {
		x.writer.WriteHeader(c.Writer.Status())
		c.Writer = &x.writer
	}
}

func (x *exchange) Run(ctx context.Context, body *io.SectionReader, capture wire.Capture) wire.Output {
	c, outer, w := x.c, x.c.Writer, &x.writer
	routed := func() bool { return c.FullPath() != "" }
	recorder, inner := x.Enter(context.WithValue(ctx, writerKey{}, x), body, capture, routed)
	*w = writer{Recorder: recorder, ctx: ctx, status: outer.Status()}
	c.Writer, c.Request = w, inner
	defer func() { c.Writer, c.Request = outer, x.Rejoin(c.Request) }()
	earlier := len(c.Errors)
	c.Next()

	var err error
	if len(c.Errors) > earlier {
		err = c.Errors.Last().Err
	}
	var out wire.Output
	switch _, kept := c.Get(wire.ContextKey); {
	case !kept && !w.Written():
		expose(c)
		out = wire.Output{Ending: wire.Escaped, Status: outer.Status(), Advice: adviceEscaped}
		out.Miss = wire.IsMissStatus(out.Status) && !routed()
	case !w.Written() && (w.Release() || err != nil || !routed() && wire.IsMissStatus(w.status)):
		out = w.Pass()
		out.Status = w.status
		if err != nil && !w.Release() {
			out.Status, out.Advice = capture.Unrendered(w.status), adviceRenderInside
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
