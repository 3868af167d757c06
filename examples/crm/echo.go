package main

import (
	"net/http"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"

	"github.com/idemkit/idemkit/adapters/idemecho"
)

func newEcho(a *api) server {
	e := echo.New()
	e.Use(middleware.Recover())
	e.GET("/metrics", echo.WrapHandler(a.metrics))

	account := func(c echo.Context) string { return c.Get(accountKey).(string) }
	group := e.Group(apiPrefix, func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			name, refusal := a.gate.admit(c.Request().Header.Get("Authorization"), c.Response().Header().Set)
			if name == "" {
				return sendEcho(c, refusal)
			}
			c.Set(accountKey, name)
			return next(c)
		}
	})
	options := idemecho.Options{Scope: account}
	group.Any(statusPath, idemecho.Status(a.engine, options))
	group.Use(idemecho.New(a.engine, options))

	for _, r := range a.routes() {
		group.Add(r.method, r.path, func(c echo.Context) error {
			req := c.Request()
			return sendEcho(c, r.handler.answer(req.Context(), call{account(c), c.Param("id"), req.Header.Get("Content-Type"), req.Body}))
		})
	}
	return &http.Server{Handler: e, ReadTimeout: readTimeout}
}

func sendEcho(c echo.Context, r reply) error {
	for name, value := range r.header {
		c.Response().Header().Set(name, value)
	}
	if len(r.body) == 0 {
		return c.NoContent(r.status)
	}
	return c.Blob(r.status, r.header["Content-Type"], r.body)
}
