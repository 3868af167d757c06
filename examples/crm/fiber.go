package main

import (
	"bytes"
	"context"
	"net"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/adaptor"
	"github.com/gofiber/fiber/v2/middleware/recover"

	"github.com/idemkit/idemkit/adapters/idemfiber"
)

func newFiber(a *api) server {
	app := fiber.New(fiber.Config{DisableStartupMessage: true, ReadTimeout: readTimeout})
	app.Use(recover.New())
	app.Get("/metrics", adaptor.HTTPHandler(a.metrics))

	account := func(c *fiber.Ctx) string { return c.Locals(accountKey).(string) }
	group := app.Group(apiPrefix, func(c *fiber.Ctx) error {
		name, refusal := a.gate.admit(c.Get("Authorization"), c.Set)
		if name == "" {
			return sendFiber(c, refusal)
		}
		c.Locals(accountKey, name)
		return c.Next()
	})
	options := idemfiber.Options{Scope: account}
	group.All(statusPath, idemfiber.Status(a.engine, options))
	group.Use(idemfiber.New(a.engine, options))

	for _, r := range a.routes() {
		group.Add(r.method, r.path, func(c *fiber.Ctx) error {
			return sendFiber(c, r.handler.answer(c.UserContext(), call{account(c), c.Params("id"), c.Get("Content-Type"), bytes.NewReader(c.BodyRaw())}))
		})
	}
	return fiberServer{app}
}

func sendFiber(c *fiber.Ctx, r reply) error {
	for name, value := range r.header {
		c.Set(name, value)
	}
	return c.Status(r.status).Send(r.body)
}

type fiberServer struct{ app *fiber.App }

func (s fiberServer) Serve(l net.Listener) error         { return s.app.Listener(l) }
func (s fiberServer) Shutdown(ctx context.Context) error { return s.app.ShutdownWithContext(ctx) }
