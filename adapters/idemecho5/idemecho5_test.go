package idemecho5_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"testing"
	"testing/fstest"

	"github.com/labstack/echo/v5"
	"github.com/labstack/echo/v5/middleware"

	"github.com/idemkit/idemkit/adapters/idemecho5"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/adaptertest"
)

// The shared suite runs in internal/testing/adaptertest/routers. These tests
// are of echo v5's own idioms.

func TestNewNeedsAScope(t *testing.T) {
	adaptertest.NeedsScope(t, func(e *core.Engine) { idemecho5.New(e, idemecho5.Options{}) })
}

func TestIdioms(t *testing.T) {
	s, e := adaptertest.NewSite(t, core.Config{}), echo.New()
	e.Use(middleware.BodyLimit(100), middleware.Decompress())
	api := e.Group("/api", idemecho5.New(s.Engine, idemecho5.Options{Scope: idemecho5.ByAuthorization}))
	route := func(name string, h echo.HandlerFunc) adaptertest.Request {
		api.POST("/"+name, func(c *echo.Context) error {
			s.Count()
			return h(c)
		})
		return adaptertest.Post.To("/api/" + name).Key(name)
	}
	bind := route("bind", func(c *echo.Context) error {
		var fields map[string]int
		return errors.Join(echo.BindBody(c, &fields), c.JSON(201, fields))
	})
	missing := route("missing", func(*echo.Context) error { return echo.ErrNotFound })
	late := route("late", func(c *echo.Context) error { return errors.Join(c.String(201, "written"), echo.ErrForbidden) })
	unencodable := route("unencodable", func(c *echo.Context) error { return c.JSON(201, func() {}) })
	file := route("file", func(c *echo.Context) error { return c.FileFS("a.txt", fstest.MapFS{"a.txt": {Data: []byte("text")}}) })
	hints := route("hints", func(c *echo.Context) error {
		c.Response().WriteHeader(http.StatusEarlyHints)
		return c.NoContent(201)
	})
	s.Listen(adaptertest.HTTP(e))

	s.Do(adaptertest.Post.To("/api/nowhere")).Fresh(404)
	s.Event(core.Freed)
	s.Do(bind.JSON(string(make([]byte, 101))).Chunked()).Refused(413, "idempotency_request_too_large")
	first := s.Replays(bind, 201).Says("{\"a\":1}\n")
	s.Replays(missing, 404)
	s.Replays(late, 201).Says("written")
	s.Reruns(unencodable, 500)
	s.Replays(file, 200).Says("text")
	s.Replays(hints, 201)

	// Decompress leaves the length of the zipped body, which here is the greater.
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err := io.WriteString(w, `{"a":1}`)
	adaptertest.Equal(t, "zipping", errors.Join(err, w.Close()), nil)
	s.Do(bind.JSON(zipped.String()).With("Content-Encoding", "gzip")).Replays(first)
}
