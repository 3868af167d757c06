package main

import (
	"bufio"
	"io"
	"net"
	"net/http"

	"github.com/gin-gonic/gin"
	"github.com/gofiber/fiber/v2"
	"github.com/labstack/echo/v4"

	"github.com/idemkit/idemkit/adapters/idemecho"
	"github.com/idemkit/idemkit/adapters/idemfiber"
	"github.com/idemkit/idemkit/adapters/idemgin"
	"github.com/idemkit/idemkit/benchmarks/internal/load"
)

const jsonType = "application/json"

var routers = map[string]func(*contender, net.Listener) error{
	"fiber": func(c *contender, l net.Listener) error { return c.onFiber().Listener(l) },
	"gin":   func(c *contender, l net.Listener) error { return http.Serve(l, c.onGin()) },
	"echo":  func(c *contender, l net.Listener) error { return http.Serve(l, c.onEcho()) },
}

func (c *contender) onFiber() *fiber.App {
	app := fiber.New(fiber.Config{DisableStartupMessage: true})
	if c.engine != nil {
		app.Use(idemfiber.New(c.engine, idemfiber.Options{Scope: idemfiber.ByAuthorization}))
	}
	if c.fiberOnly != nil {
		app.Use(c.fiberOnly)
	}
	app.Post(load.Path, func(ctx *fiber.Ctx) error {
		answer, err := c.handle(ctx.UserContext(), ctx.BodyRaw())
		if err != nil {
			return err
		}
		ctx.Set(fiber.HeaderContentType, jsonType)
		return ctx.Status(http.StatusCreated).Send(answer)
	})
	app.Post(load.StreamPath, func(ctx *fiber.Ctx) error {
		answer := load.Answer(ctx.BodyRaw(), c.runs.Add(1))
		ctx.Set(fiber.HeaderContentType, load.StreamType)
		ctx.Context().SetBodyStreamWriter(func(w *bufio.Writer) {
			load.WriteStream(w, func() { _ = w.Flush() }, answer) // The load checks what arrives.
		})
		return nil
	})
	return app
}

func (c *contender) onGin() http.Handler {
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	if c.engine != nil {
		router.Use(idemgin.New(c.engine, idemgin.Options{Scope: idemgin.ByAuthorization}))
	}
	router.POST(load.Path, func(ctx *gin.Context) {
		answer, err := c.handleHTTP(ctx.Request)
		if err != nil {
			ctx.String(http.StatusInternalServerError, "%v", err)
			return
		}
		ctx.Data(http.StatusCreated, jsonType, answer)
	})
	router.POST(load.StreamPath, func(ctx *gin.Context) {
		body, _ := ctx.GetRawData() // The load checks what arrives.
		ctx.Header("Content-Type", load.StreamType)
		load.WriteStream(ctx.Writer, ctx.Writer.Flush, load.Answer(body, c.runs.Add(1)))
	})
	return router
}

func (c *contender) onEcho() http.Handler {
	e := echo.New()
	if c.engine != nil {
		e.Use(idemecho.New(c.engine, idemecho.Options{Scope: idemecho.ByAuthorization}))
	}
	e.POST(load.Path, func(ctx echo.Context) error {
		answer, err := c.handleHTTP(ctx.Request())
		if err != nil {
			return err
		}
		return ctx.Blob(http.StatusCreated, jsonType, answer)
	})
	return e
}

func (c *contender) handleHTTP(r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	return c.handle(r.Context(), body)
}
