package routers

import (
	"io"
	"time"

	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/middleware/compress"
	"github.com/gofiber/fiber/v3/middleware/cors"
	"github.com/gofiber/fiber/v3/middleware/limiter"
	"github.com/gofiber/fiber/v3/middleware/logger"
	"github.com/gofiber/fiber/v3/middleware/recover"
	"github.com/gofiber/fiber/v3/middleware/requestid"
	"github.com/gofiber/fiber/v3/middleware/timeout"

	"github.com/idemkit/idemkit/adapters/idemfiber3"
	"github.com/idemkit/idemkit/internal/testing/adaptertest"
)

// Fiber3 is fiber v3.
var Fiber3 = adaptertest.Router{Name: "fiber3", Stock: true, Build: func(app adaptertest.App) adaptertest.Server {
	config := fiber.Config{StreamRequestBody: app.Streaming, EnableSplittingOnParsers: true}
	config.ErrorHandler = func(c fiber.Ctx, err error) error {
		if !render(fiber3Call(c), err) {
			return fiber.DefaultErrorHandler(c, err)
		}
		return nil
	}
	f := fiber.New(config)
	f.Use(recover.New())
	if app.Stock {
		f.Use(logger.New(logger.Config{Stream: io.Discard}), requestid.New(), cors.New(), compress.New())
		f.Use(limiter.New(limiter.Config{Max: adaptertest.RateLimit, Expiration: time.Hour}))
	}
	if app.Compress {
		f.Use(compress.New())
	}
	if app.TimeoutOn(adaptertest.Outside) {
		f.Use(timeout.New(fiber.Ctx.Next, timeout.Config{Timeout: app.Timeout}))
	}
	for _, l := range app.Layers {
		layer := func(c fiber.Ctx) error { return fiber3Call(c).around(l, c.Next) }
		if l.Engine != nil {
			layer = idemfiber3.New(l.Engine, idemfiber3.Options{
				Scope: idemfiber3.ByAuthorization,
				Skip:  func(c fiber.Ctx) bool { return c.Path() == l.SkipPath },
			})
		}
		f.Use(layer)
	}
	if app.TimeoutOn(adaptertest.Inside) {
		f.Use(timeout.New(fiber.Ctx.Next, timeout.Config{Timeout: app.Timeout}))
	}
	routes("*", func(method, path string) {
		f.Add([]string{method}, path, func(c fiber.Ctx) error { return fiber3Call(c).run(app.Handler) })
	})
	if app.Status != nil {
		f.All("/keys", idemfiber3.Status(app.Status, idemfiber3.Options{Scope: idemfiber3.ByAuthorization}))
	}
	f.Handler() // builds the routes
	return f.Server()
}}

func fiber3Call(c fiber.Ctx) *fastCall {
	return &fastCall{fast: c.RequestCtx(), get: c.Context, set: c.SetContext, native: c}
}
