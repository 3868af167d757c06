package adaptertest

import (
	"compress/gzip"
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"

	"github.com/idemkit/idemkit/core"
)

var middlewareCases = []testCase{
	{"a replay passes through auth", func(r *rig) {
		s := r.serve(core.Config{Policy: core.Rumo()}, numbered(), Layer{Func: func(c Call, next func()) {
			if c.Header("X-Revoked") != "" {
				c.Reply(401, "revoked")
				return
			}
			next()
		}})
		first := s.Do(Post).Fresh(201)
		s.Do(Post.With("X-Revoked", "1")).Fresh(401)
		s.Do(Post).Replays(first)
	}},
	{"the same engine met twice passes through", func(r *rig) {
		r.serve(core.Config{}, numbered(), Layer{}).Replays(Post, 201)
	}},
	{"a nested engine is refused until Skip excludes its route", func(r *rig) {
		inner := NewSite(r.T, core.Config{Store: r.store, Policy: core.Rumo()})
		s := r.serveApp(core.Config{Policy: core.Stripe()}, App{ // which would store a 500
			Layers: []Layer{{SkipPath: "/things/own"}, {Engine: inner.Engine}}, Handler: numbered(),
		})
		for range 2 {
			refused := s.Do(Post).Refused(500, "idempotency_misconfigured")
			Equal(r.T, "it names Skip", strings.Contains(refused.Body, "Skip"), true)
		}
		inner.Logged("Options.Skip", 1)
		s.Ran(0)
		s.Replays(Post.To("/things/own"), 201).Has(keyHeader)
	}},
	{"an item of a batch with a key of its own is a request of its own", func(r *rig) {
		// The items cross a socket, and are then given the batch's context, which
		// is all that the engine sees of a dispatch inside the process.
		var (
			s     *Site
			batch atomic.Pointer[context.Context]
		)
		item, run := Post.To("/things/item").With("X-Item", "1"), numbered()
		s = r.serve(core.Config{}, func(c Call) {
			if c.Header("X-Item") != "" {
				run(c)
				return
			}
			batch.Store(new(c.Context()))
			c.Reply(201, s.Do(item.Key("shared")).Body+", "+s.Do(item.Key()).Body)
		}, Layer{Func: func(c Call, next func()) {
			if c.Header("X-Item") != "" {
				c.SetContext(*batch.Load())
			}
			next()
		}})
		s.Do(Post.Key("one")).Fresh(201).Says("run 1, run 2")
		s.Do(Post.Key("two")).Fresh(201).Says("run 1, run 3")
		s.Do(Post.Key("one")).Replayed(201).Says("run 1, run 2")
	}},
	{"a key that a proxy folded is one key", func(r *rig) {
		s := r.serve(core.Config{}, numbered())
		first := s.Do(Post.Key("1, 1")).Fresh(201)
		s.Do(Post.Key("1")).Replays(first)
		s.Do(Post.Key("1,1")).Fresh(201)
	}},
	{"the router's decompression works on either side", func(r *rig) {
		if !r.router.Decompresses {
			r.Skip("examples/stock covers gin's, and the other routers ship none")
		}
		var zipped strings.Builder
		w := gzip.NewWriter(&zipped)
		_, err := io.WriteString(w, Post.body)
		must(r.T, errors.Join(err, w.Close()))
		for side, plainRetry := range map[Side]int{Outside: 201, Inside: 422} {
			s := r.serveApp(core.Config{}, App{Decompress: side, Layers: []Layer{{}}, Handler: func(c Call) { c.Stream(201, c.Body()) }})
			request := Post.Key(string(side))
			s.Replays(request.JSON(zipped.String()).With("Content-Encoding", "gzip"), 201).Says(Post.body)
			Equal(r.T, "the status of a plain retry", s.Do(request).Status, plainRetry)
		}
	}},
	{"stock middleware works outside", func(r *rig) {
		if !r.router.Stock {
			r.Skip("examples/stock covers this router's middleware, which is in other modules")
		}
		for key, encodings := range map[string][]string{"zipped first": {"gzip", "", "gzip", ""}, "plain first": {"", "gzip", "", "gzip"}} {
			s := r.serveApp(core.Config{}, App{Stock: true, Layers: []Layer{{}}, Handler: sized})
			request := Post.Key(key).With("X-Size", "5000").With("Origin", "https://app.test")
			ids := map[string]bool{}
			for _, encoding := range encodings {
				a := s.Do(request.With("Accept-Encoding", encoding)).Has("Access-Control-Allow-Origin", "*")
				Equal(r.T, "encoding", a.Header.Get("Content-Encoding"), encoding)
				Equal(r.T, "request ids", len(a.Header.Values("X-Request-Id")), 1)
				ids[a.Header.Get("X-Request-Id")] = true
				r.unzip(a).Says(pattern(5000))
			}
			Equal(r.T, "distinct request ids", len(ids), RateLimit)
			s.Do(request).Fresh(429)
			s.Ran(1)
			r.serve(core.Config{}, sized).Do(request).Replayed(201).Says(pattern(5000)).Has("X-Request-Id").Has("X-Ratelimit-Remaining")

			s = r.serveApp(core.Config{}, App{Stock: true, Layers: []Layer{{}}, Handler: func(c Call) { c.Fail(422) }})
			for _, encoding := range encodings {
				r.unzip(s.Do(Post.Key(key+" error").With("Accept-Encoding", encoding))).Says(Failure(422).Error())
			}
			s.Ran(1)
		}
	}},
}

func (r *rig) unzip(a Answer) Answer {
	if a.Header.Get("Content-Encoding") == "gzip" {
		reader, err := gzip.NewReader(strings.NewReader(a.Body))
		must(r.T, err)
		body, err := io.ReadAll(reader)
		must(r.T, err)
		a.Body = string(body)
	}
	return a
}
