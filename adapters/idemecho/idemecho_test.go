package idemecho_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"

	"github.com/idemkit/idemkit/adapters/idemecho"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/adaptertest"
)

// The shared suite runs in internal/testing/adaptertest/routers. These tests
// are of echo's own idioms.

var post = adaptertest.Post

// serve runs h at /things/one, in a group that has the middleware.
func serve(t *testing.T, h echo.HandlerFunc, outer ...echo.MiddlewareFunc) *adaptertest.Site {
	s, e := adaptertest.NewSite(t, core.Config{}), echo.New()
	e.Logger.SetOutput(io.Discard)
	e.Use(outer...)
	e.Group("/things", idemecho.New(s.Engine, idemecho.Options{Scope: idemecho.ByAuthorization})).POST("/:id", func(c echo.Context) error {
		s.Count()
		return h(c)
	})
	s.Listen(adaptertest.HTTP(e))
	return s
}

func TestNewNeedsAScope(t *testing.T) {
	adaptertest.NeedsScope(t, func(e *core.Engine) { idemecho.New(e, idemecho.Options{}) })
}

func TestIdiomsReplay(t *testing.T) {
	replays := func(status int, body string, h echo.HandlerFunc) {
		t.Helper()
		serve(t, h).Replays(post.To("/things/one"), status).Says(body)
	}
	replays(201, "{\"A\":1}\n", func(c echo.Context) error {
		var body struct{ A int }
		if err := c.Bind(&body); err != nil {
			return err
		}
		return c.JSON(201, body)
	})
	replays(422, "{\"message\":\"no\"}\n", func(echo.Context) error { return echo.NewHTTPError(422, "no") })
	replays(404, "{\"message\":\"Not Found\"}\n", func(echo.Context) error { return echo.ErrNotFound })
	replays(201, "written", func(c echo.Context) error {
		_ = c.String(201, "written")
		return echo.ErrConflict
	})
	file := adaptertest.File(t, "text")
	replays(200, "text", func(c echo.Context) error { return c.Attachment(file, "a.txt") })
	replays(200, "text", func(c echo.Context) error { return c.Stream(200, "text/csv", strings.NewReader("text")) })
}

func TestAMissInAGroupIsNotStored(t *testing.T) {
	s := serve(t, func(c echo.Context) error { return c.NoContent(204) })
	s.Do(post).Fresh(404)
	s.Event(core.Freed)
}

func TestOuterHooksRunFreshAndInnerOnesAreStored(t *testing.T) {
	hook := func(c echo.Context, name string) {
		response, value := c.Response(), c.Request().Header.Get("X-Try")
		response.Before(func() { response.Header().Add(name, value) })
	}
	s := serve(t, func(c echo.Context) error {
		hook(c, "X-Inner")
		return c.NoContent(204)
	}, func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			hook(c, "X-Outer")
			return next(c)
		}
	})
	for _, try := range []string{"1", "2"} {
		s.Do(post.To("/things/one").With("X-Try", try)).Has("X-Inner", "1").Has("X-Outer", try)
	}
}

func TestBodyLimitGives413(t *testing.T) {
	serve(t, nil, middleware.BodyLimit("2B")).Do(post.To("/things/one").Chunked()).Refused(413, "idempotency_request_too_large")
}

// The deprecated Timeout returns while the handler runs on, and echo then gives
// the handler's context to a later request. The test resets the context itself,
// because the pool's choice cannot be forced.
func TestAHandlerWhoseContextIsReusedStoresNoFalseSuccess(t *testing.T) {
	s, e := adaptertest.NewSite(t, core.Config{}), echo.New()
	timeout := middleware.TimeoutWithConfig(middleware.TimeoutConfig{Timeout: 200 * time.Millisecond}) //nolint:staticcheck // apps still use it
	protect := idemecho.New(s.Engine, idemecho.Options{Scope: idemecho.ByAuthorization})
	entered, reused := make(chan struct{}), make(chan struct{})
	late := timeout(protect(func(c echo.Context) error {
		close(entered)
		<-reused
		return c.String(201, "late")
	}))
	s.Listen(adaptertest.HTTP(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := e.NewContext(r, w)
		if s.Count() > 1 {
			_ = protect(func(c echo.Context) error { return c.String(201, "retried") })(c)
			return
		}
		_ = late(c)
		<-entered
		c.Reset(httptest.NewRequest(http.MethodGet, "/later", nil), httptest.NewRecorder())
		close(reused)
	})))
	request := adaptertest.Post.JSON("")
	s.Do(request).Fresh(503)
	s.Event(core.Freed)
	s.Do(request).Fresh(201).Says("retried")
}

func TestARequestWithNoKeyKeepsItsResponsesHooks(t *testing.T) {
	s, e := adaptertest.NewSite(t, core.Config{}), echo.New()
	e.POST("/things", func(c echo.Context) error {
		c.Response().Before(func() { c.Response().Header().Set("Set-Cookie", "session=1") })
		return echo.ErrUnauthorized
	}, idemecho.New(s.Engine, idemecho.Options{Scope: idemecho.ByAuthorization}))
	s.Listen(adaptertest.HTTP(e))
	s.Do(adaptertest.Post.Key()).Fresh(401).Has("Set-Cookie", "session=1")
}
