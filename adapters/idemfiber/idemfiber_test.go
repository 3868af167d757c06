package idemfiber_test

import (
	"bufio"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/gofiber/fiber/v2"

	"github.com/idemkit/idemkit/adapters/idemfiber"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/adaptertest"
)

// The shared suite runs in internal/testing/adaptertest/routers. These tests
// are of fiber's own idioms, and so of the code that v3 uses too.

var post = adaptertest.Post

func serve(t *testing.T, config core.Config, fiberConfig fiber.Config, routes func(*fiber.App)) *adaptertest.Site {
	s, app := adaptertest.NewSite(t, config), fiber.New(fiberConfig)
	app.Use(idemfiber.New(s.Engine, idemfiber.Options{Scope: idemfiber.ByAuthorization}), func(c *fiber.Ctx) error {
		s.Count()
		return c.Next()
	})
	routes(app)
	app.Handler() // builds the routes
	s.Listen(app.Server())
	return s
}

func handle(h fiber.Handler) func(*fiber.App) {
	return func(app *fiber.App) { app.Group("/things").Post("", h) }
}

func TestNewNeedsAScope(t *testing.T) {
	adaptertest.NeedsScope(t, func(e *core.Engine) { idemfiber.New(e, idemfiber.Options{}) })
}

func TestIdiomsReplay(t *testing.T) {
	replays := func(status int, body string, h fiber.Handler) {
		t.Helper()
		serve(t, core.Config{}, fiber.Config{}, handle(h)).Replays(post, status).Says(body)
	}
	replays(201, `{"A":1}`, func(c *fiber.Ctx) error {
		var body struct{ A int }
		return errors.Join(c.BodyParser(&body), c.Status(201).JSON(body))
	})
	replays(201, "Created", func(c *fiber.Ctx) error { return c.SendStatus(201) })
	replays(204, "", func(c *fiber.Ctx) error { return c.SendStatus(204) })
	replays(404, "Not Found", func(*fiber.Ctx) error { return fiber.ErrNotFound })
	replays(409, "Conflict", func(c *fiber.Ctx) error { return errors.Join(c.SendStatus(201), fiber.ErrConflict) })
	file := adaptertest.File(t, "text")
	replays(200, "text", func(c *fiber.Ctx) error { return c.SendFile(file) })
	replays(200, "ab", func(c *fiber.Ctx) error {
		c.Context().SetBodyStreamWriter(func(w *bufio.Writer) {
			_, _ = w.WriteString("a")
			_ = w.Flush()
			_, _ = w.WriteString("b")
		})
		return nil
	})
}

type closer struct {
	io.Reader
	closed chan struct{}
}

func (c closer) Close() error {
	close(c.closed) // panics if it is closed twice
	return nil
}

func TestAStreamIsClosedOnceAndStoredOnlyIfWhole(t *testing.T) {
	for name, tc := range map[string]struct {
		stream       io.Reader
		size         int
		whole, saved bool
	}{
		"short":        {strings.NewReader("text"), 4, true, true},
		"past the cap": {strings.NewReader("a longer text"), 13, true, false},
		"cut off":      {strings.NewReader("te"), 4, false, false},
		"failing":      {io.MultiReader(strings.NewReader("te"), iotest.ErrReader(errors.New("secret"))), -1, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			stream := closer{tc.stream, make(chan struct{})}
			s := serve(t, core.Config{MaxResponseBytes: 5}, fiber.Config{}, handle(func(c *fiber.Ctx) error { return c.SendStream(stream, tc.size) }))
			first := s.Do(post)
			adaptertest.Equal(t, "the body is whole", first.Err == nil && len(first.Body) == tc.size, tc.whole)
			adaptertest.Equal(t, "the client sees a fault", first.Err != nil, !tc.whole)
			adaptertest.Receive(t, stream.closed)
			if tc.saved {
				s.Do(post).Replays(first)
			} else {
				s.Do(post).Refused(410, "idempotency_response_unavailable")
			}
		})
	}
}

func TestAHijackedRequestRunsOnce(t *testing.T) {
	s := serve(t, core.Config{}, fiber.Config{}, handle(func(c *fiber.Ctx) error {
		c.Context().Hijack(func(net.Conn) {})
		return nil
	}))
	s.Read(s.Dial(adaptertest.Head("/things", "Idempotency-Key: k", "Content-Length: 0"))).Fresh(200)
	s.Do(post.JSON("")).Refused(410, "idempotency_response_unavailable")
}

func TestAMountedAppRendersItsOwnErrors(t *testing.T) {
	s := serve(t, core.Config{}, fiber.Config{}, func(app *fiber.App) {
		api := fiber.New(fiber.Config{ErrorHandler: func(c *fiber.Ctx, err error) error {
			if c.Query("broken") != "" {
				return err
			}
			return c.Status(404).SendString("mounted")
		}})
		handle(func(*fiber.Ctx) error { return io.EOF })(api)
		app.Mount("/api", api)
		app.Use(func(c *fiber.Ctx) error { return c.Status(404).SendString("lost") })
	})
	s.Reruns(post.To("/api/things?broken=1"), 500)
	s.Reruns(post.To("/nowhere"), 404).Says("lost")
	s.Replays(post.To("/api/things"), 404).Says("mounted")
}

func TestRestartRoutingMeetsNoClaim(t *testing.T) {
	s := serve(t, core.Config{}, fiber.Config{}, func(app *fiber.App) {
		app.Post("/thinks", func(c *fiber.Ctx) error { return c.SendStatus(201) })
		app.Post("/things", func(c *fiber.Ctx) error {
			c.Path("/thinks")
			return c.RestartRouting()
		})
	})
	first := s.Do(post).Fresh(201)
	s.Do(post).Replays(first)
}

func TestSettingsOfTheServerDoNotMatter(t *testing.T) {
	config := fiber.Config{DisableHeaderNormalizing: true, DisableDefaultContentType: true, ServerHeader: "app"}
	s := serve(t, core.Config{}, config, handle(func(c *fiber.Ctx) error {
		c.Set("set-cookie", "a=1")
		c.Set("x-lower", "1")
		return c.SendString("done")
	}))
	raw := strings.ToLower(adaptertest.Head("/things", "Idempotency-Key: k", "Content-Length: 0"))
	raw = strings.Replace(raw, "post /things http", "POST /things HTTP", 1)
	first := s.Read(s.Dial(raw)).Fresh(200).Has("Content-Type").Has("X-Lower", "1").Has("Server", "app").Has("Set-Cookie", "a=1")
	s.Read(s.Dial(raw)).Replays(first)
}
