// Package idemfiber3 is idemkit's middleware for fiber v3. The context that
// [core.Key] and [core.Tx] take is c, or c.Context().
package idemfiber3

import (
	"github.com/gofiber/fiber/v3"

	"github.com/idemkit/idemkit/adapters/internal/anyfiber"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/wire"
)

// Options configures [New].
type Options struct {
	// Scope names the caller that a key belongs to, such as an account id. It is
	// required. A request with a key and an empty scope is refused.
	Scope func(fiber.Ctx) string
	// Skip, if set, lets a request pass untouched.
	Skip func(fiber.Ctx) bool
}

// ByAuthorization scopes keys by the Authorization header. It suits fixed API
// keys: a token refreshed between retries is a new scope, and runs the write again.
func ByAuthorization(c fiber.Ctx) string { return anyfiber.Authorization(c.RequestCtx()) }

// New returns middleware that applies engine. It panics without Options.Scope.
// An error that a handler returns is rendered inside it, by the app's error
// handler; outer middleware finds that error through [core.Result].
func New(engine *core.Engine, options Options) fiber.Handler {
	return newAdapter(engine, options).Serve
}

// Status returns a handler that tells a client what became of its key, on GET ?key=K,
// and withdraws the key on DELETE ?key=K. Mount it on a path of its own, behind your
// authentication, with the Options.Scope that [New] has. It panics without one.
func Status(engine *core.Engine, options Options) fiber.Handler {
	return newAdapter(engine, options).Status
}

func newAdapter(engine *core.Engine, options Options) *anyfiber.Adapter[fiber.Ctx] {
	wire.MustHaveScope("idemfiber3", options.Scope != nil)
	return &anyfiber.Adapter[fiber.Ctx]{
		Machine:    engine.Machine(),
		Scope:      options.Scope,
		Skip:       func(c fiber.Ctx) bool { return rejected(c) || options.Skip != nil && options.Skip(c) },
		RequestCtx: fiber.Ctx.RequestCtx,
		Context:    fiber.Ctx.Context,
		SetContext: fiber.Ctx.SetContext,
		Render:     func(c fiber.Ctx, err error) error { return c.App().ErrorHandler(c, err) },
		Routed:     fiber.Ctx.Matched,
		Abandon:    fiber.Ctx.Abandon,
		Abandoned:  fiber.Ctx.IsAbandoned,
	}
}

// rejected recognises a request that the server has already refused, such as one
// past BodyLimit. Fiber still shows it to middleware, without its body.
func rejected(c fiber.Ctx) bool {
	return c.Response().StatusCode() >= fiber.StatusBadRequest && c.Endpoint() == nil
}
