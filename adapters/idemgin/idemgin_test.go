package idemgin_test

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/gin-gonic/gin/binding"

	"github.com/idemkit/idemkit/adapters/idemgin"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/adaptertest"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// The shared suite runs in internal/testing/adaptertest/routers. These tests
// are of gin's own idioms.

var (
	post       = adaptertest.Post
	errInvalid = errors.New("invalid")
)

func init() { gin.SetMode(gin.TestMode) }

// serve hands routes a router, and the middleware with a run counter after it.
func serve(t *testing.T, config core.Config, routes func(g *gin.Engine, idem gin.HandlersChain)) *adaptertest.Site {
	s, g := adaptertest.NewSite(t, config), gin.New()
	routes(g, gin.HandlersChain{idemgin.New(s.Engine, idemgin.Options{Scope: idemgin.ByAuthorization}), func(*gin.Context) { s.Count() }})
	s.Listen(adaptertest.HTTP(g))
	return s
}

func renderErrors(c *gin.Context) {
	if c.Next(); len(c.Errors) > 0 {
		c.String(422, c.Errors.Last().Error())
	}
}

func TestNewNeedsAScope(t *testing.T) {
	adaptertest.NeedsScope(t, func(e *core.Engine) { idemgin.New(e, idemgin.Options{}) })
}

func TestIdiomsReplay(t *testing.T) {
	file := adaptertest.File(t, "text")
	for name, tc := range map[string]struct {
		status  int
		body    string
		handler gin.HandlerFunc
	}{
		"bind and JSON": {201, `{"a":1}`, func(c *gin.Context) {
			var body map[string]int
			if c.Bind(&body) == nil {
				c.JSON(201, body)
			}
		}},
		"failed bind": {400, "", func(c *gin.Context) { _ = c.BindJSON(new(int)) }},
		"lazy status": {202, "", func(c *gin.Context) {
			c.Status(201)
			c.Status(202)
			c.Status(-1)
		}},
		"abort":    {409, `"no"`, func(c *gin.Context) { c.AbortWithStatusJSON(409, "no") }},
		"redirect": {303, "", func(c *gin.Context) { c.Redirect(303, "/things/1") }},
		"file":     {200, "text", func(c *gin.Context) { c.File(file) }},
		"stream": {200, "event:a\ndata:1\n\n", func(c *gin.Context) {
			c.Stream(func(io.Writer) bool {
				c.SSEvent("a", 1)
				return false
			})
		}},
		"size": {200, "ab", func(c *gin.Context) {
			if c.Writer.Size() == -1 && !c.Writer.Written() {
				_, _ = c.Writer.WriteString("a")
			}
			if c.Writer.Size() == 1 && c.Writer.Written() {
				_, _ = c.Writer.WriteString("b")
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			serve(t, core.Config{}, func(g *gin.Engine, idem gin.HandlersChain) {
				g.Group("/things", idem...).POST("", tc.handler)
			}).Replays(post, tc.status).Says(tc.body)
		})
	}
}

func TestAnErrorIsStoredOnlyIfItIsRenderedInside(t *testing.T) {
	s := serve(t, core.Config{}, func(g *gin.Engine, idem gin.HandlersChain) {
		record := func(c *gin.Context) { _ = c.Error(errInvalid) }
		g.Group("/inside", idem...).POST("", renderErrors, record)
		outside := g.Group("/outside", renderErrors).Group("", idem...)
		outside.POST("/error", record)
		outside.POST("/abort", func(c *gin.Context) { _ = c.AbortWithError(409, errInvalid) })
	})
	s.Replays(post.To("/inside").Key("a"), 422).Says("invalid")
	s.Logged("c.Errors", 0)

	// The status is committed, so the handler must not run again; the body comes too late.
	s.Do(post.To("/outside/abort")).Fresh(409).Says("invalid")
	s.Do(post.To("/outside/abort")).Replayed(409).Says("")
	s.Logged("c.Errors", 1)

	s.Reruns(post.To("/outside/error").Key("b"), 422).Says("invalid")
}

func TestAnErrorThatIsRenderedOutsideIsNotRunAgainWhereA5xxIsStored(t *testing.T) {
	s := serve(t, core.Config{Policy: core.Stripe(), RefuseAbandoned: true}, func(g *gin.Engine, idem gin.HandlersChain) {
		g.Group("/things", renderErrors).Group("", idem...).POST("", func(c *gin.Context) { _ = c.Error(errInvalid) })
	})
	s.Do(post).Fresh(422)
	for range 2 {
		s.Do(post).Refused(409, core.CodeOutcomeUnknown)
	}
	s.Ran(1)
}

func TestStreamAndSSEventFlow(t *testing.T) {
	events := make(chan string, 1)
	s := serve(t, core.Config{}, func(g *gin.Engine, idem gin.HandlersChain) {
		g.Group("/things", idem...).POST("", func(c *gin.Context) {
			c.Stream(func(io.Writer) bool {
				event, more := <-events
				if more {
					c.SSEvent("word", event)
				}
				return more
			})
		})
	})
	events <- "tea"
	feed := s.Open(post).Gets("event:word\ndata:tea\n\n")
	close(events)
	first := feed.Ends("")
	s.Do(post).Replays(first)
}

func TestAnUnrenderedErrorRollsBack(t *testing.T) {
	store := testdb.SQLite(t).Open(t)
	s := serve(t, core.Config{Store: store, Atomic: true}, func(g *gin.Engine, idem gin.HandlersChain) {
		write := func(c *gin.Context) {
			if adaptertest.Insert(c) == nil {
				_ = c.Error(errInvalid)
			}
		}
		g.Group("/rendered", renderErrors).Group("", idem...).POST("", write)
		g.Group("/ignored", idem...).POST("", write)
	})
	ledger := adaptertest.NewLedger(s, store)
	for _, request := range []adaptertest.Request{post, post.Key()} {
		s.Reruns(request.To("/rendered"), 422)
		s.Reruns(request.To("/ignored"), 500) // not gin's 200, which would acknowledge the write
	}
	ledger.Holds(0)
}

func TestAnUnrenderedErrorAfterTxTimeoutLeavesTheKeyAbandoned(t *testing.T) {
	store := testdb.SQLite(t).Open(t)
	s := adaptertest.NewSite(t, core.Config{Store: store, Atomic: true, Policy: core.Stripe(), RefuseAbandoned: true, TxTimeout: time.Millisecond})
	adaptertest.NewLedger(s, store)
	router := gin.New()
	router.POST("/things", idemgin.New(s.Engine, idemgin.Options{Scope: idemgin.ByAuthorization}), func(c *gin.Context) {
		var err error
		for err == nil {
			err = adaptertest.Insert(c)
		}
		_ = c.Error(err)
	})
	s.Listen(adaptertest.HTTP(router))
	s.Do(adaptertest.Post).Fresh(500)
	s.Do(adaptertest.Post).Refused(409, core.CodeOutcomeUnknown)
}

func TestAnOuterRendererAddsNothingToOurAnswer(t *testing.T) {
	store := testdb.SQLite(t).Open(t)
	s := serve(t, core.Config{Store: store, Atomic: true, TxTimeout: time.Millisecond}, func(g *gin.Engine, idem gin.HandlersChain) {
		g.Group("/things", renderErrors).Group("", idem...).POST("", func(c *gin.Context) {
			var err error
			for err == nil {
				err = adaptertest.Insert(c)
			}
			_ = c.AbortWithError(500, err)
		})
	})
	adaptertest.NewLedger(s, store)
	if answer := s.Do(post); answer.Status != 503 || !json.Valid([]byte(answer.Body)) {
		t.Errorf("got %v", answer)
	}
}

func TestHandleContext(t *testing.T) {
	routes := func(g *gin.Engine, first ...gin.HandlerFunc) {
		g.POST("/new", func(c *gin.Context) { c.String(201, core.Key(c)) })
		g.Group("/things", first...).POST("", func(c *gin.Context) {
			c.Request.URL.Path = "/new"
			g.HandleContext(c)
		})
	}
	t.Run("is captured under global middleware", func(t *testing.T) {
		s := serve(t, core.Config{}, func(g *gin.Engine, idem gin.HandlersChain) {
			g.Use(idem[0])
			routes(g, idem[1])
		})
		s.Replays(post, 201).Says("k")
	})
	t.Run("to a route without it still runs once", func(t *testing.T) {
		s := serve(t, core.Config{}, func(g *gin.Engine, idem gin.HandlersChain) { routes(g, idem...) })
		s.Do(post).Fresh(201)
		s.Do(post).Refused(410, "idempotency_response_unavailable")
		s.Logged("HandleContext", 1)
	})
}

func TestACustomNoRouteIsAMissAtAnySize(t *testing.T) {
	for _, limit := range []int64{0, 1} {
		serve(t, core.Config{MaxResponseBytes: limit}, func(g *gin.Engine, idem gin.HandlersChain) {
			g.Use(idem...)
			g.NoRoute(func(c *gin.Context) { c.String(http.StatusNotFound, "lost") })
		}).Reruns(post, 404).Says("lost")
	}
}

func TestAChunkedBodyBoundEarlierIsRefused(t *testing.T) {
	serve(t, core.Config{}, func(g *gin.Engine, idem gin.HandlersChain) {
		g.Use(func(c *gin.Context) { _ = c.ShouldBindBodyWith(new(struct{}), binding.JSON) }).POST("/things", idem...)
	}).Do(post.Chunked()).Refused(400, "idempotency_body_unreadable")
}

func TestAnEndlessStreamEndsWithItsClient(t *testing.T) {
	s := serve(t, core.Config{MaxResponseBytes: 100}, func(g *gin.Engine, idem gin.HandlersChain) {
		g.Use(idem...).POST("/things", func(c *gin.Context) {
			c.Stream(func(io.Writer) bool {
				c.SSEvent("a", 1)
				return t.Context().Err() == nil
			})
		})
	})
	conn := s.Dial(adaptertest.Head("/things", "Idempotency-Key: k"))
	_, err := conn.Read(make([]byte, 1))
	adaptertest.Equal(t, "the first read", errors.Join(err, conn.Close()), nil)
	s.Event(core.Ran)
}

func TestAStreamThatPanicsUnderATimeoutHandlerIsNoSuccess(t *testing.T) {
	s, router := adaptertest.NewSite(t, core.Config{}), gin.New()
	router.Use(gin.RecoveryWithWriter(io.Discard), idemgin.New(s.Engine, idemgin.Options{Scope: idemgin.ByAuthorization}))
	router.POST("/things", func(c *gin.Context) {
		c.SSEvent("word", "one")
		c.Writer.Flush()
		panic("on purpose")
	})
	s.Listen(adaptertest.HTTP(http.TimeoutHandler(router, time.Hour, "")))
	s.Do(adaptertest.Post).Fresh(500)
}
