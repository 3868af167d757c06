package routers

import (
	"context"
	"io"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/idemkit/idemkit/adapters/idemgin"
	"github.com/idemkit/idemkit/internal/testing/adaptertest"
)

func init() { gin.SetMode(gin.TestMode) }

// Gin is gin.
var Gin = adaptertest.Router{Name: "gin", NetHTTP: true, Build: func(app adaptertest.App) adaptertest.Server {
	g := gin.New()
	g.HandleMethodNotAllowed = true
	g.Use(gin.LoggerWithWriter(io.Discard), gin.RecoveryWithWriter(nil))
	for _, l := range app.Layers {
		if l.Engine != nil {
			skip := func(c *gin.Context) bool { return c.Request.URL.Path == l.SkipPath }
			g.Use(idemgin.New(l.Engine, idemgin.Options{Scope: idemgin.ByAuthorization, Skip: skip}))
			continue
		}
		g.Use(func(c *gin.Context) {
			l.Func(ginCall(c), c.Next)
			c.Abort()
		})
	}
	if app.TimeoutInside { // gin ships none, so this is the usual home-made one
		g.Use(func(c *gin.Context) {
			ctx, cancel := context.WithTimeout(c.Request.Context(), app.Timeout)
			defer cancel()
			c.Request = c.Request.WithContext(ctx)
			if c.Next(); ctx.Err() != nil && !c.Writer.Written() {
				c.AbortWithStatus(http.StatusGatewayTimeout)
			}
		})
	}
	routes("*rest", func(method, path string) {
		g.Handle(method, path, func(c *gin.Context) {
			call := ginCall(c)
			if app.Handler(call); call.err != nil {
				render(call, c.Error(call.err))
			}
		})
	})
	if app.Status != nil {
		g.Any("/keys", idemgin.Status(app.Status, idemgin.Options{Scope: idemgin.ByAuthorization}))
	}
	return withOuter(app, g)
}}

func ginCall(c *gin.Context) *httpCall {
	return &httpCall{w: c.Writer, r: c.Request, router: ginRequest{c}, native: c}
}

type ginRequest struct{ c *gin.Context }

func (g ginRequest) Request() *http.Request     { return g.c.Request }
func (g ginRequest) SetRequest(r *http.Request) { g.c.Request = r }
