package idemfiber3_test

import (
	"bufio"
	"context"
	"errors"
	"testing"
	"time"

	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/middleware/sse"
	"github.com/gofiber/fiber/v3/middleware/timeout"

	"github.com/idemkit/idemkit/adapters/idemfiber3"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
	"github.com/idemkit/idemkit/internal/testing/adaptertest"
)

// The shared suite runs in internal/testing/adaptertest/routers. These tests
// are of fiber v3's own idioms.

var post = adaptertest.Post

// serve runs h at /things, after the middleware and inner.
func serve(t *testing.T, inner, h fiber.Handler) *adaptertest.Site {
	s, app := adaptertest.NewSite(t, core.Config{}), fiber.New(fiber.Config{BodyLimit: 100})
	app.Use(idemfiber3.New(s.Engine, idemfiber3.Options{Scope: idemfiber3.ByAuthorization}), func(c fiber.Ctx) error {
		s.Count()
		return inner(c)
	})
	app.Group("/things").Post("", h)
	app.Handler() // builds the routes
	s.Listen(app.Server())
	return s
}

func TestNewNeedsAScope(t *testing.T) {
	adaptertest.NeedsScope(t, func(e *core.Engine) { idemfiber3.New(e, idemfiber3.Options{}) })
}

func TestSendStreamWriterFlows(t *testing.T) {
	read := make(chan struct{})
	s := serve(t, fiber.Ctx.Next, func(c fiber.Ctx) error {
		c.Set("Content-Type", "application/x-ndjson")
		return c.SendStreamWriter(func(w *bufio.Writer) {
			_, _ = w.WriteString("1\n")
			_ = w.Flush()
			<-read
			_, _ = w.WriteString("2\n")
		})
	})
	feed := s.Open(post).Gets("1\n")
	close(read)
	first := feed.Ends("2\n")
	s.Do(post).Replays(first)
}

func TestAStreamKeepsItsOwnContextWhileOtherRequestsCome(t *testing.T) {
	others := make(chan struct{})
	s := serve(t, fiber.Ctx.Next, func(c fiber.Ctx) error {
		if core.Key(c) != "stream" {
			return c.SendStatus(201)
		}
		c.Set("Content-Type", "application/x-ndjson")
		return c.SendStreamWriter(func(w *bufio.Writer) {
			_, _ = w.WriteString("key ")
			_ = w.Flush()
			<-others
			_, _ = w.WriteString(core.Key(c))
		})
	})
	feed := s.Open(post.Key("stream")).Gets("key ")
	s.Do(post).Fresh(201)
	close(others)
	feed.Ends("stream")
}

func TestAnSSEHandlerHasItsAttemptAndCanDiscardIt(t *testing.T) {
	s, app := adaptertest.NewSite(t, core.Config{}), fiber.New()
	app.Use(func(c fiber.Ctx) error { // as tracing middleware does
		defer c.SetContext(c.Context())
		return c.Next()
	}, idemfiber3.New(s.Engine, idemfiber3.Options{Scope: idemfiber3.ByAuthorization}))
	app.Post("/things", sse.New(sse.Config{
		Handler: func(c fiber.Ctx, stream *sse.Stream) error {
			if err := stream.Event(sse.Event{Data: core.Key(c.Context())}); err != nil || s.Count() > 1 {
				return err
			}
			return errors.New("the model failed")
		},
		OnClose: func(c fiber.Ctx, err error) {
			if err != nil {
				core.Discard(c)
			}
		},
	}))
	app.Handler()
	s.Listen(app.Server())
	s.Open(post.Key("k")).Gets("data: k\n\n").BreaksOff()
	s.Event(core.Freed)
	first := s.Open(post.Key("k")).Ends("data: k\n\n")
	s.Do(post.Key("k")).Replayed(first.Status)
}

func TestAPanicAfterAStreamLeavesTheProcessAlive(t *testing.T) {
	engine, err := core.New(core.Config{Store: memstore.New(), Observe: func(context.Context, core.Event) { panic("on purpose") }})
	if err != nil {
		t.Fatal(err)
	}
	s, app := adaptertest.NewSite(t, core.Config{}), fiber.New()
	app.Post("/things", idemfiber3.New(engine, idemfiber3.Options{Scope: idemfiber3.ByAuthorization}), func(c fiber.Ctx) error {
		c.Set("Content-Type", "application/x-ndjson")
		return c.SendStreamWriter(func(w *bufio.Writer) { _, _ = w.WriteString("1\n") })
	})
	app.Handler()
	s.Listen(app.Server())
	s.Open(post).Ends("1\n")
}

func TestIdiomsReplay(t *testing.T) {
	file := adaptertest.File(t, "text")
	for body, h := range map[string]fiber.Handler{
		`{"a":1}`: func(c fiber.Ctx) error {
			fields := map[string]int{}
			return errors.Join(c.Bind().JSON(&fields), c.JSON(fields))
		},
		"text": func(c fiber.Ctx) error { return c.SendFile(file) },
		"streamed": func(c fiber.Ctx) error {
			return c.SendStreamWriter(func(w *bufio.Writer) { _, _ = w.WriteString("streamed") })
		},
	} {
		serve(t, fiber.Ctx.Next, h).Replays(post, 200).Says(body)
	}
}

func TestARequestThatTheServerRejectedClaimsNothing(t *testing.T) {
	s := serve(t, fiber.Ctx.Next, func(c fiber.Ctx) error { return c.SendStatus(201) })
	rejected := adaptertest.Head("/things", "Idempotency-Key: k", "Content-Length: 101")
	s.Read(s.Dial(rejected)).Fresh(413)
	s.Replays(post.JSON(""), 201)
	s.Read(s.Dial(rejected)).Fresh(413) // with no header of a replay
}

func TestATimeoutInsideLeavesTheKeyHeld(t *testing.T) {
	onTimeout := map[string]fiber.Handler{"the context's error returned": func(fiber.Ctx) error { return context.DeadlineExceeded }}
	for name, inner := range map[string]fiber.Handler{
		"error returned":               fiber.Ctx.Next,
		"the context's error returned": fiber.Ctx.Next,
		"error swallowed, as by the logger": func(c fiber.Ctx) error {
			_ = c.Next()
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, inner, timeout.New(func(c fiber.Ctx) error {
				<-t.Context().Done()
				return c.SendStatus(201)
			}, timeout.Config{Timeout: time.Millisecond, OnTimeout: onTimeout[name]}))
			s.Do(post).Fresh(503)
			s.Do(post).Refused(409, "idempotency_key_in_progress")
			s.Logged("put the timeout outside", 1)
		})
	}
}
