package routers

import (
	"io"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"

	"github.com/idemkit/idemkit/adapters/idemecho"
	"github.com/idemkit/idemkit/internal/testing/adaptertest"
)

// Echo is echo v4.
var Echo = adaptertest.Router{Name: "echo", NetHTTP: true, Stock: true, Decompresses: true, Build: func(app adaptertest.App) adaptertest.Server {
	e := echo.New()
	e.Logger.SetOutput(io.Discard)
	e.HTTPErrorHandler = func(err error, c echo.Context) {
		if !render(echoCall(c.Response(), c), err) {
			e.DefaultHTTPErrorHandler(err, c)
		}
	}
	e.Use(middleware.RecoverWithConfig(middleware.RecoverConfig{DisablePrintStack: true}))
	if app.Stock {
		limit := middleware.NewRateLimiterMemoryStoreWithConfig(middleware.RateLimiterMemoryStoreConfig{Rate: 1e-6, Burst: adaptertest.RateLimit})
		logger := middleware.RequestLoggerConfig{HandleError: true, LogValuesFunc: func(echo.Context, middleware.RequestLoggerValues) error { return nil }}
		e.Use(middleware.Gzip(), middleware.RequestLoggerWithConfig(logger), middleware.RequestID(), middleware.CORS(), middleware.RateLimiter(limit))
	}
	if app.Compress {
		e.Use(middleware.Gzip())
	}
	side := func(side adaptertest.Side) {
		if app.TimeoutOn(side) {
			e.Use(middleware.ContextTimeout(app.Timeout))
		}
		if app.Decompress == side {
			e.Use(middleware.Decompress())
		}
	}
	side(adaptertest.Outside)
	for _, l := range app.Layers {
		if l.Engine != nil {
			skip := func(c echo.Context) bool { return c.Request().URL.Path == l.SkipPath }
			e.Use(idemecho.New(l.Engine, idemecho.Options{Scope: idemecho.ByAuthorization, Skip: skip}))
			continue
		}
		e.Use(func(next echo.HandlerFunc) echo.HandlerFunc {
			return func(c echo.Context) (err error) {
				l.Func(echoCall(c.Response(), c), func() { err = next(c) })
				return err
			}
		})
	}
	side(adaptertest.Inside)
	routes("*", func(method, path string) {
		e.Add(method, path, func(c echo.Context) error { return echoCall(c.Response(), c).run(app.Handler) })
	})
	if app.Status != nil {
		e.Any("/keys", idemecho.Status(app.Status, idemecho.Options{Scope: idemecho.ByAuthorization}))
	}
	return adaptertest.HTTP(e)
}}
