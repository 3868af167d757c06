package adaptertest

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"testing/iotest"

	"github.com/idemkit/idemkit/core"
)

// sized answers with as many bytes as X-Size asks for, as a stream if X-Stream is set.
func sized(c Call) {
	size, _ := strconv.Atoi(c.Header("X-Size"))
	c.AddHeader("Location", "/things/1")
	if c.Header("X-Stream") != "" {
		c.Stream(askedStatus(c), iotest.HalfReader(strings.NewReader(pattern(size))))
	} else {
		c.Reply(askedStatus(c), pattern(size))
	}
}

// pattern has a period that no buffer size shares, so a misplaced piece shows.
func pattern(size int) string { return strings.Repeat("0123456789a", size/11+1)[:size] }

var responseCases = []testCase{
	{"a response without a body replays", func(r *rig) {
		s := r.serve(core.Config{}, sized)
		for _, status := range []int{200, 202, 204} {
			s.Replays(asking(status), status).Says("").Has("Content-Type").Has("Location", "/things/1")
		}
		s.Replays(asking(204).Key("with a body").With("X-Size", "5"), 204).Says("")
	}},
	{"a handler that writes nothing answers 200", func(r *rig) {
		r.serve(core.Config{}, func(c Call) { c.AddHeader("X-Seen", "1") }).Replays(Post, 200).Says("").Has("X-Seen", "1")
	}},
	{"the content type is fixed once", func(r *rig) {
		s := r.serve(core.Config{}, func(c Call) {
			if contentType := c.Header("X-Type"); contentType != "" {
				c.AddHeader("Content-Type", contentType)
			}
			c.Reply(askedStatus(c), "<html>")
		})
		guess := "text/plain; charset=utf-8"
		if r.router.NetHTTP {
			guess = "text/html; charset=utf-8"
		}
		s.Replays(Post, 201).Has("Content-Type", guess)
		s.Replays(asking(200).With("X-Type", "image/png"), 200).Has("Content-Type", "image/png")
		s.Replays(asking(304).With("X-Type", "image/png"), 304).Has("Content-Type").Says("")
	}},
	{"header lines keep their number and order", func(r *rig) {
		const date = "Wed, 21 Oct 2015 07:28:00 GMT"
		s := r.serve(core.Config{}, func(c Call) {
			c.AddHeader("Link", "</b>; rel=next, </c>")
			c.AddHeader("Link", "</a>")
			c.AddHeader("Expires", date)
			c.AddHeader("X-Split", "a\r\nX-Injected: 1")
			c.AddHeader("Date", date)
			c.AddHeader("Content-Length", "1")
			c.Reply(201, "\x00binary\xff")
		})
		first := s.Replays(Post, 201).Says("\x00binary\xff").
			Has("Link", "</b>; rel=next, </c>", "</a>").Has("Expires", date).Has("X-Split", "a  X-Injected: 1").Has("X-Injected")
		Equal(r.T, "the handler's Date went out", first.Header.Get("Date") == date, false)
	}},
	{"cookies reach the first caller alone", func(r *rig) {
		saved := make(chan []byte, 1)
		store := hooked{Store: r.store, save: func(_ *core.Claim, response []byte) error {
			saved <- response
			return nil
		}}
		s := r.serve(core.Config{Store: store}, func(c Call) {
			c.AddHeader("Set-Cookie", "a=secret")
			c.AddHeader("Set-Cookie", "b=secret")
			c.Reply(201, "done")
		}, Layer{Func: func(c Call, next func()) {
			c.AddHeader("Set-Cookie", "outer=secret")
			next()
		}})
		s.Do(Post).Fresh(201).Has("Set-Cookie", "outer=secret", "a=secret", "b=secret")
		s.Do(Post).Replayed(201).Has("Set-Cookie", "outer=secret")
		Equal(r.T, "a cookie is stored", bytes.Contains(Receive(r.T, saved), []byte("secret")), false)
	}},
	{"outer headers are fresh and appear once", func(r *rig) {
		s := r.serve(core.Config{}, func(c Call) {
			c.AddHeader("Vary", "Accept")
			c.DelHeader("X-Removed")
			c.DelHeader("Cache-Control")
			c.AddHeader("Cache-Control", "private")
			c.Reply(201, "done")
		}, Layer{Func: func(c Call, next func()) {
			c.AddHeader("X-Request-Id", c.Header("X-Id"))
			c.AddHeader("Vary", c.Header("X-Vary"))
			c.AddHeader("X-Removed", "1")
			c.AddHeader("Cache-Control", "no-store")
			next()
		}})
		request := Post.With("X-Vary", "Origin")
		for _, id := range []string{"1", "2"} {
			s.Do(request.With("X-Id", id)).Has("X-Request-Id", id).Has("Vary", "Origin", "Accept").Has("X-Removed").Has("Cache-Control", "private")
		}
		s.Do(Post.With("X-Vary", "Accept")).Replayed(201).Has("Vary", "Accept")
		s.Ran(1)
	}},
	{"a response past the cap is sent once", func(r *rig) {
		const limit = 50_000
		s := r.serve(core.Config{MaxResponseBytes: limit}, sized)
		for _, stream := range []string{"", "yes"} {
			request := func(status, size int) Request {
				return asking(status).Key(fmt.Sprint(stream, status, size)).With("X-Stream", stream).With("X-Size", strconv.Itoa(size))
			}
			s.Replays(request(201, limit), 201).Says(pattern(limit))
			for _, size := range []int{limit + 1, 5 * limit} {
				s.Do(request(201, size)).Fresh(201).Says(pattern(size)).Has("Location", "/things/1").Has("Content-Type", "text/plain; charset=utf-8")
				s.Do(request(201, size)).Refused(410, codeUnavailable)
			}
			s.Reruns(request(500, limit+1), 500).Says(pattern(limit + 1))
		}
		s.Ran(10)
	}},
	{"a trailer reaches the first caller and the replay", func(r *rig) {
		s := r.serve(core.Config{Atomic: true}, func(c Call) {
			if c.Header("X-Write") != "" && Insert(c.Context()) != nil {
				return
			}
			c.StreamWithTrailer(201, "done", "X-Checksum", "abc")
		})
		ledger, writing := NewLedger(s, r.store), Post.With("X-Write", "1")
		for _, request := range []Request{Post, Post, writing.Key("w"), writing.Key("w"), Post.Key(), writing.Key()} {
			a := s.Do(request).Says("done").Has("X-Checksum")
			Equal(r.T, "the trailer", fmt.Sprint(a.Trailer), "map[X-Checksum:[abc]]")
		}
		s.Ran(4)
		ledger.Holds(2)
	}},
	{"an error is rendered once and stored as rendered", func(r *rig) {
		s := r.serve(core.Config{}, func(c Call) { c.Fail(Failure(askedStatus(c))) })
		for _, status := range []int{422, 404} {
			s.Replays(asking(status), status).Says(Failure(status).Error())
		}
		s.Reruns(asking(503), 503).Says(Failure(503).Error())
	}},
	{"a miss of the router is not stored", func(r *rig) {
		s := r.serve(core.Config{Policy: core.Rumo()}, numbered())
		for path, status := range map[string]int{"/nowhere": 404, "/readonly": 405} {
			bare := s.Do(Post.To(path).Key()).Fresh(status)
			for range 2 {
				Equal(r.T, "the miss", s.Do(Post.To(path)).Fresh(status).String(), bare.String())
			}
		}
		s.Replays(Post, 201)
	}},
}
