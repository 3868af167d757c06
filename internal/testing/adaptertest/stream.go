package adaptertest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"sync/atomic"
	"testing/iotest"
	"time"

	"github.com/idemkit/idemkit/core"
)

// serveStream starts a site whose handler is a puppet, with a ledger for its writes.
func (r *rig) serveStream(config core.Config, app App) (*Site, *puppet, Ledger) {
	p := r.puppet()
	app.Layers, app.Handler = []Layer{{}}, p.handler()
	config.TxTimeout, config.Lease = patience, 3*patience
	s := r.serveApp(config, app)
	return s, p, NewLedger(s, r.store)
}

// retryGetsAWholeStream checks that the handler runs again, and that this run is stored.
func retryGetsAWholeStream(s *Site, p *puppet, request Request) {
	s.t.Helper()
	retry := s.Open(request).Gets(firstEvent)
	p.end()
	retry.Ends("").Fresh(201)
	s.Open(request).Ends(firstEvent).Replayed(201)
}

var gzipped = Post.With("Accept-Encoding", "gzip")

var streamCases = []testCase{
	{"a stream flows, and is kept", func(r *rig) {
		s, p, _ := r.serveStream(core.Config{}, App{})
		for i, contentType := range []string{eventStream, "application/x-ndjson", "Text/Event-Stream ; charset=UTF-8"} {
			request := Post.Key(fmt.Sprint(i)).With("X-Type", contentType)
			feed := s.Open(request).Gets(firstEvent)
			p.send(lastEvent)
			feed.Gets(lastEvent)
			p.end()
			first := feed.Ends("").Fresh(201).Has("Content-Type", contentType).Has("Set-Cookie", "a=1")
			Equal(r.T, "the event's status", s.Event(core.Ran).Status, 201)
			s.Do(request).Replays(first)
			s.Event(core.Replayed)
		}
		s.Ran(3)
	}},
	{"a stream flows and breaks off through compression", func(r *rig) {
		s, p, _ := r.serveStream(core.Config{}, App{Compress: true})
		feed := s.Open(gzipped).Gets(firstEvent)
		feed.Has("Content-Encoding", "gzip")
		p.discard()
		p.end()
		feed.BreaksOff()
		s.Event(core.Freed)
		retryGetsAWholeStream(s, p, gzipped)
		s.Do(Post).Replayed(201).Says(firstEvent).Has("Content-Encoding")
	}},
	{"on HTTP/1.0, where it could not break off, a stream that fails gets 503", func(r *rig) {
		s, p, _ := r.serveStream(core.Config{}, App{})
		request := strings.Replace(Head("/things", "Idempotency-Key: k", "Content-Length: 0"), "HTTP/1.1", "HTTP/1.0", 1)
		conn := s.Dial(request)
		p.discard()
		p.end()
		s.Read(conn).Refused(503, core.CodeCommitFailed)
		s.Event(core.Freed)
		conn = s.Dial(request)
		p.end()
		s.Read(conn).Fresh(201).Says(firstEvent)
	}},
	{"another type or status does not flow", func(r *rig) {
		s, p, _ := r.serveStream(core.Config{}, App{})
		for _, request := range []Request{Post.With("X-Type", "text/plain"), asking(402)} {
			answer := s.Go(request)
			p.discard() // which would break off a stream that flows
			p.end()
			a := Receive(r.T, answer)
			a.Fresh(a.Status).Says(firstEvent)
		}
	}},
	{"a stream's trailer is kept", func(r *rig) {
		s := r.serve(core.Config{}, func(c Call) {
			c.AddHeader("Content-Type", eventStream)
			c.StreamWithTrailer(200, firstEvent, "X-Tokens", "1")
		})
		for range 2 {
			Equal(r.T, "the trailer", s.Do(Post).Says(firstEvent).Trailer.Get("X-Tokens"), "1")
		}
		s.Ran(1)
	}},

	{"events that follow a write wait for its commit", func(r *rig) {
		s, p, ledger := r.serveStream(core.Config{Atomic: true}, App{})
		feed := s.Open(Post).Gets(firstEvent)
		p.insert()
		p.send(lastEvent)
		p.end()
		feed.Gets(lastEvent)
		ledger.Holds(1)
		first := feed.Ends("")
		s.Do(Post).Replays(first)
	}},
	{"a step holds up no event", func(r *rig) {
		s, p, ledger := r.serveStream(core.Config{Atomic: true}, App{})
		feed, g := s.Open(Post).Gets(firstEvent), r.gate()
		p.actions <- func(ctx context.Context, send Send) {
			_, _ = core.Step(ctx, "bill", func(ctx context.Context, _ string) (bool, error) {
				err := errors.Join(Insert(ctx), send(lastEvent))
				g.pass()
				return true, err
			})
		}
		feed.Gets(lastEvent)
		g.open()
		p.end()
		feed.Ends("")
		ledger.Holds(1)
	}},
	{"a stream that begins in a transaction waits whole", func(r *rig) {
		s, ledger := r.serveAtomic(core.Config{}, func(c Call) {
			if c.Header("X-Discard") != "" {
				core.Discard(c.Context())
			}
			events(func(_ context.Context, send Send) { _ = send(firstEvent) })(c)
		})
		s.Open(Post.With("X-Discard", "1")).BreaksOff()
		ledger.Holds(0)
		s.Replays(Post, 201).Says(firstEvent)
		ledger.Holds(1)
	}},

	{"a stream breaks off after a panic or Discard, and no event tells of its write", func(r *rig) {
		s, p, ledger := r.serveStream(core.Config{Atomic: true}, App{})
		for _, fail := range []func(){p.panic, func() { p.discard(); p.end() }} {
			feed := s.Open(Post).Gets(firstEvent)
			p.insert()
			p.send(lastEvent)
			fail()
			feed.BreaksOff()
			s.Event(core.Freed)
		}
		ledger.Holds(0)
		retryGetsAWholeStream(s, p, Post)
	}},
	{"a stream breaks off after a failed commit", func(r *rig) {
		s, p, ledger := r.serveStream(core.Config{Atomic: true, Store: stalled(r.store)}, App{})
		feed := s.Open(Post).Gets(firstEvent)
		p.insert()
		p.send(lastEvent)
		p.end()
		feed.BreaksOff()
		s.Event(core.SaveFailed)
		ledger.Holds(0)
	}},
	{"a stream breaks off after a failed save, and replays once that lands", func(r *rig) {
		var down atomic.Bool
		down.Store(true)
		s, p, _ := r.serveStream(core.Config{Store: hooked{Store: r.store, save: failWhile(&down)}}, App{})
		feed := s.Open(Post).Gets(firstEvent)
		p.end()
		feed.BreaksOff()
		down.Store(false)
		s.retryWhile(Post, codeRunning).Replayed(201).Says(firstEvent)
	}},
	{"a stream breaks off if its handler reports an error", func(r *rig) {
		s := r.serve(core.Config{}, func(c Call) {
			c.AddHeader("Content-Type", eventStream)
			c.Stream(200, io.MultiReader(strings.NewReader(firstEvent), iotest.ErrReader(errOutage)))
			if r.router.Name == "http" { // It has no errors to report.
				core.Discard(c.Context())
			} else if r.router.NetHTTP {
				c.Return(errOutage)
			}
		})
		for range 2 {
			s.Open(Post).Gets(firstEvent).BreaksOff()
			s.Event(core.Freed)
		}
	}},
	{"a stream that its deadline cuts short is not stored", func(r *rig) {
		deadline := Layer{Func: func(c Call, next func()) {
			ctx, cancel := context.WithTimeout(c.Context(), 50*time.Millisecond)
			defer cancel()
			c.SetContext(ctx)
			next()
		}}
		s := r.serve(core.Config{}, events(func(ctx context.Context, send Send) {
			_ = send(firstEvent)
			<-ctx.Done()
		}), deadline)
		Equal(r.T, "it broke off", s.Do(Post).Err != nil, true)
		s.Event(core.Freed)
	}},

	{"a client that leaves does not stop a stream", func(r *rig) {
		s, p, _ := r.serveStream(core.Config{}, App{})
		s.Open(Post).Gets(firstEvent).Leave()
		for range 50 {
			p.send(lastEvent)
		}
		p.do(func(ctx context.Context, _ Send) error { return ctx.Err() })
		p.end()
		s.Event(core.Ran)
		s.Do(Post).Replayed(201).Says(firstEvent + strings.Repeat(lastEvent, 50))
	}},
	{"a stream past the cap is sent whole, once", func(r *rig) {
		s, p, _ := r.serveStream(core.Config{MaxResponseBytes: 100, Wait: patience}, App{})
		feed, attached := s.Open(Post).Gets(firstEvent), s.Open(Post).Gets(firstEvent)
		for range 3 {
			p.send(pattern(3000))
			feed.Gets(pattern(3000))
		}
		attached.BreaksOff()
		s.Do(Post).Refused(410, core.CodeResponseUnavailable)
		p.end()
		feed.Ends("")
	}},
	{"an endless stream ends with its client", func(r *rig) {
		s := r.serve(core.Config{MaxResponseBytes: 100}, events(func(_ context.Context, send Send) {
			for err := error(nil); err == nil; {
				err = send(firstEvent)
			}
		}))
		s.Open(Post).Gets(strings.Repeat(firstEvent, 100)).Leave()
		s.Event(core.Ran)
	}},
	{"a stream past the cap rolls back its transaction", func(r *rig) {
		s, p, ledger := r.serveStream(core.Config{Atomic: true, MaxResponseBytes: 100}, App{})
		feed := s.Open(Post).Gets(firstEvent)
		p.insert()
		p.actions <- func(_ context.Context, send Send) { _ = send(pattern(100)) }
		p.end()
		feed.BreaksOff()
		s.Event(core.SaveFailed)
		ledger.Holds(0)
	}},

	{"a retry of a flowing stream is still running", func(r *rig) {
		s, p, _ := r.serveStream(core.Config{}, App{})
		feed := s.Open(Post).Gets(firstEvent)
		s.Do(Post).Refused(409, codeRunning)
		p.end()
		feed.Ends("")
	}},
	{"under Wait the same request attaches, and no other", func(r *rig) {
		s, p, _ := r.serveStream(core.Config{Wait: 10 * time.Millisecond}, App{})
		feed := s.Open(Post).Gets(firstEvent)
		attached := s.Open(Post).Gets(firstEvent)
		s.Do(Post.JSON("2")).Refused(409, codeRunning) // This also outlasts the wait of the one that attached.
		otherCaller := s.Open(Post.With("Authorization", "bob").With("X-Type", "application/x-ndjson"))
		otherCaller.Fresh(201)
		p.end()
		p.end()
		attached.Ends("").Replays(feed.Ends("")).Has("Set-Cookie")
		s.Ran(2)
	}},
	{"a duplicate that is waiting attaches once the stream begins", func(r *rig) {
		g, p := r.gate(), r.puppet()
		store, claims := countClaims(r.store)
		s := r.serve(core.Config{Store: store, Wait: time.Hour}, g.before(p.handler()))
		running := s.Go(Post)
		g.await()
		go func() {
			for range 3 { // the first request's claim, the duplicate's, and its second
				<-claims
			}
			g.open()
		}()
		attached := s.Open(Post).Gets(firstEvent)
		p.send(lastEvent)
		attached.Gets(lastEvent)
		p.end()
		attached.Ends("").Replays(Receive(r.T, running))
	}},
	{"an attached retry breaks off with its stream, and is never spliced", func(r *rig) {
		s, p, _ := r.serveStream(core.Config{Wait: patience}, App{})
		s.Open(Post).Gets(firstEvent).Leave()
		attached := s.Open(Post).Gets(firstEvent)
		p.panic()
		attached.BreaksOff()
		retryGetsAWholeStream(s, p, Post)
	}},
}

var streamBoundCases = []testCase{
	{"readers that stop reading neither stall a stream nor copy it", func(r *rig) {
		const size, readers = 16 << 20, 8 // far more than sockets hold
		heap := func() int64 {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			return int64(stats.HeapAlloc)
		}
		s, p, _ := r.serveStream(core.Config{Wait: patience, MaxResponseBytes: 2 * size}, App{})
		var feeds []*Feed
		for range readers {
			feeds = append(feeds, s.Open(Post).Gets(firstEvent))
		}
		before, event := heap(), pattern(64<<10)
		for range size / len(event) {
			p.send(event)
		}
		if grown := heap() - before; grown > 3*size { // The one copy can have twice the room that it needs.
			r.Fatalf("a stream of %d bytes grew the heap by %d", size, grown)
		}
		p.end()
		n, err := io.Copy(io.Discard, feeds[readers-1].body) // Its clean end shows that the stream is stored.
		must(r.T, err)
		Equal(r.T, "bytes", n, size)
	}},
}
