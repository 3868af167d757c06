// Package idemecho is idemkit's middleware for echo v4.
package idemecho

import (
	"errors"
	"net/http"
	"slices"

	"github.com/labstack/echo/v4"

	"github.com/idemkit/idemkit/adapters/internal/anyecho"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/wire"
)

// Options configures [New].
type Options struct {
	// Scope names the caller that a key belongs to, such as an account id. It is
	// required. A request with a key and an empty scope is refused.
	Scope func(echo.Context) string
	// Skip, if set, lets a request pass untouched.
	Skip func(echo.Context) bool
}

// ByAuthorization scopes keys by the Authorization header. It suits fixed API
// keys: a token refreshed between retries is a new scope, and runs the write again.
func ByAuthorization(c echo.Context) string { return c.Request().Header.Get("Authorization") }

// New returns middleware that applies engine. It panics without Options.Scope.
// An error that a handler returns is rendered inside it, by the app's error
// handler; outer middleware finds that error through [core.Result].
func New(engine *core.Engine, options Options) echo.MiddlewareFunc {
	adapter := newAdapter(engine, options)
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error { return adapter.Serve(c, next) }
	}
}

// Status returns a handler that tells a client what became of its key, on GET ?key=K,
// and withdraws the key on DELETE ?key=K. Mount it on a path of its own, behind your
// authentication, with the Options.Scope that [New] has. It panics without one.
func Status(engine *core.Engine, options Options) echo.HandlerFunc {
	return newAdapter(engine, options).Status
}

func newAdapter(engine *core.Engine, options Options) *anyecho.Adapter[echo.Context] {
	wire.MustHaveScope("idemecho", options.Scope != nil)
	return &anyecho.Adapter[echo.Context]{
		Machine:  engine.Machine(),
		Scope:    options.Scope,
		Skip:     options.Skip,
		Writer:   func(c echo.Context) http.ResponseWriter { return c.Response() },
		Install:  install,
		Render:   echo.Context.Error,
		Routed:   routed,
		TooLarge: func(err error) bool { return errors.Is(err, echo.ErrStatusRequestEntityTooLarge) },
	}
}

func install(c echo.Context, w http.ResponseWriter) (restore func()) {
	outer, inner := c.Response(), echo.NewResponse(w, c.Echo())
	inner.Status = outer.Status
	c.SetResponse(inner)
	return func() { c.SetResponse(outer) }
}

// routed searches the routes, because a handler may return echo.ErrNotFound
// too, and a miss may leave the path of the nearest route in c.
func routed(c echo.Context) bool {
	router, ok := c.Echo().Routers()[c.Request().Host]
	if !ok {
		router = c.Echo().Router()
	}
	return slices.ContainsFunc(router.Routes(), func(r *echo.Route) bool {
		return r.Path == c.Path() && r.Method == c.Request().Method
	})
}
