package routers

import (
	"io"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/compress"
	"github.com/gofiber/fiber/v2/middleware/cors"
	"github.com/gofiber/fiber/v2/middleware/limiter"
	"github.com/gofiber/fiber/v2/middleware/logger"
	"github.com/gofiber/fiber/v2/middleware/recover"
	"github.com/gofiber/fiber/v2/middleware/requestid"
	"github.com/gofiber/fiber/v2/middleware/timeout"

	"github.com/idemkit/idemkit/adapters/idemfiber"
	"github.com/idemkit/idemkit/internal/testing/adaptertest"
)

// Fiber is fiber v2.
var Fiber = adaptertest.Router{Name: "fiber", Stock: true, Build: func(app adaptertest.App) adaptertest.Server {
	call := func(c *fiber.Ctx) *fastCall {
		return &fastCall{fast: c.Context(), get: c.UserContext, set: c.SetUserContext, native: c.Context()}
	}
	f := fiber.New(fiber.Config{StreamRequestBody: app.Streaming, EnableSplittingOnParsers: true, ErrorHandler: func(c *fiber.Ctx, err error) error {
		if render(call(c), err) {
			return nil
		}
		return fiber.DefaultErrorHandler(c, err)
	}})
	f.Use(recover.New())
	if app.Stock {
		f.Use(logger.New(logger.Config{Output: io.Discard}), requestid.New(), cors.New(), compress.New(),
			limiter.New(limiter.Config{Max: adaptertest.RateLimit, Expiration: time.Hour}))
	}
	if app.Compress {
		f.Use(compress.New())
	}
	if app.TimeoutOn(adaptertest.Outside) {
		f.Use(timeout.NewWithContext((*fiber.Ctx).Next, app.Timeout))
	}
	for _, l := range app.Layers {
		if l.Engine == nil {
			f.Use(func(c *fiber.Ctx) error { return call(c).around(l, c.Next) })
			continue
		}
		skip := func(c *fiber.Ctx) bool { return c.Path() == l.SkipPath }
		f.Use(idemfiber.New(l.Engine, idemfiber.Options{Scope: idemfiber.ByAuthorization, Skip: skip}))
	}
	if app.TimeoutOn(adaptertest.Inside) {
		f.Use(timeout.NewWithContext((*fiber.Ctx).Next, app.Timeout))
	}
	routes("*", func(method, path string) {
		f.Add(method, path, func(c *fiber.Ctx) error { return call(c).run(app.Handler) })
	})
	if app.Status != nil {
		f.All("/keys", idemfiber.Status(app.Status, idemfiber.Options{Scope: idemfiber.ByAuthorization}))
	}
	f.Handler() // builds the routes
	return f.Server()
}}
