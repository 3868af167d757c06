package routers

import (
	"log/slog"

	"github.com/labstack/echo/v5"
	"github.com/labstack/echo/v5/middleware"

	"github.com/idemkit/idemkit/adapters/idemecho5"
	"github.com/idemkit/idemkit/internal/testing/adaptertest"
)

// Echo5 is echo v5.
var Echo5 = adaptertest.Router{Name: "echo5", NetHTTP: true, Stock: true, Decompresses: true, Build: func(app adaptertest.App) adaptertest.Server {
	e := echo.NewWithConfig(echo.Config{Logger: slog.New(slog.DiscardHandler), HTTPErrorHandler: func(c *echo.Context, err error) {
		if !render(echoCall(c.Response(), c), err) {
			echo.DefaultHTTPErrorHandler(false)(c, err)
		}
	}})
	e.Use(middleware.Recover())
	if app.Stock {
		// With a minimum length gzip holds a short error back, so the logger takes it for unsent.
		e.Use(middleware.GzipWithConfig(middleware.GzipConfig{MinLength: 1000}), middleware.RequestLogger(), middleware.RequestID(), middleware.CORS("*"))
		e.Use(middleware.RateLimiter(middleware.NewRateLimiterMemoryStoreWithConfig(
			middleware.RateLimiterMemoryStoreConfig{Rate: 1e-6, Burst: adaptertest.RateLimit})))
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
		adapter := func(next echo.HandlerFunc) echo.HandlerFunc {
			return func(c *echo.Context) (err error) {
				l.Func(echoCall(c.Response(), c), func() { err = next(c) })
				return err
			}
		}
		if l.Engine != nil {
			adapter = idemecho5.New(l.Engine, idemecho5.Options{
				Scope: idemecho5.ByAuthorization,
				Skip:  func(c *echo.Context) bool { return c.Request().URL.Path == l.SkipPath },
			})
		}
		e.Use(adapter)
	}
	side(adaptertest.Inside)
	routes("*", func(method, path string) {
		e.Add(method, path, func(c *echo.Context) error { return echoCall(c.Response(), c).run(app.Handler) })
	})
	if app.Status != nil {
		e.Any("/keys", idemecho5.Status(app.Status, idemecho5.Options{Scope: idemecho5.ByAuthorization}))
	}
	return adaptertest.HTTP(e)
}}
