package adaptertest

import (
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

var errOutage = errors.New("the disk is gone")

const (
	codeUnreadable  = "idempotency_body_unreadable"
	codeTooLarge    = "idempotency_request_too_large"
	codeUnavailable = "idempotency_response_unavailable"
)

var refusalCases = []testCase{
	{"a bad key is refused", func(r *rig) {
		s := r.serve(core.Config{}, numbered())
		for _, lines := range [][]string{{""}, {"", "b"}, {"a", "b"}, {"a\tb"}, {"a\u0085b"}, {"\xff"}} {
			s.Do(Post.Key(lines...)).Refused(400, "invalid_parameter")
		}
		s.Ran(0)
	}},
	{"a key is one key however it is written", func(r *rig) {
		s := r.serve(core.Config{}, numbered())
		first := s.Do(Post.JSON("").Key("k", "k")).Fresh(201)
		s.Read(s.Dial(Head("/things", "idempotency-KEY: \t k \t", "Content-Length: 0"))).Replays(first)
		s.Do(Post.JSON("").Key("K")).Fresh(201)
	}},
	{"a key in a trailer is no key", func(r *rig) {
		s := r.serve(core.Config{}, numbered())
		for range 2 {
			s.Read(s.Dial(Head("/things", "Transfer-Encoding: chunked", "Trailer: Idempotency-Key") + "1\r\na\r\n0\r\nIdempotency-Key: k\r\n\r\n")).Fresh(201)
		}
	}},
	{"a required key is required on the policy's methods alone", func(r *rig) {
		s := r.serve(core.Config{Policy: core.Policy{Required: true, Header: "webhook-id"}}, numbered())
		s.Do(Post).Refused(400, "idempotency_key_missing")
		s.Do(Post.Method("PUT")).Fresh(201)
		s.Replays(Post.With("Webhook-Id", "w"), 201)
	}},
	{"callers do not share keys", func(r *rig) {
		s := r.serve(core.Config{}, numbered())
		for _, id := range [][2]string{{"alice", "k"}, {"bob", "k"}, {"a", "b:c"}, {"a:b", "c"}} {
			s.Replays(Post.With("Authorization", id[0]).Key(id[1]), 201)
		}
		s.Do(Post.With("Authorization")).Refused(400, "idempotency_scope_missing")
		s.Do(Post.With("Authorization").Key()).Fresh(201)
	}},
	{"an outage stops keyed requests alone", func(r *rig) {
		var down atomic.Bool
		down.Store(true)
		s := r.serve(core.Config{Store: hooked{Store: r.store, claim: failWhile(&down)}}, numbered())
		s.Do(Post).Refused(503, "idempotency_store_unavailable").Has("Retry-After", "1")
		Equal(r.T, "the event's error", s.Event(core.Refused).Err, errOutage)
		s.Logged("alice", 0)
		s.Ran(0)
		s.Do(Post.Key()).Fresh(201)
		down.Store(false)
		s.Replays(Post, 201)
	}},
	{"a body past the limit claims nothing", func(r *rig) {
		for _, streaming := range []bool{false, true} {
			s := r.serveApp(core.Config{MaxRequestBytes: 1000}, App{Layers: []Layer{{}}, Handler: numbered(), Streaming: streaming})
			request := Post.Key(map[bool]string{false: "a", true: "b"}[streaming])
			large := request.Body("text/plain", strings.Repeat("x", 1001))
			s.Do(large).Refused(413, codeTooLarge)
			s.Do(large.Chunked()).Refused(413, codeTooLarge)
			s.Do(withForm(request, "b", formPart{"f", "", large.body})).Refused(413, codeTooLarge)
			s.Replays(request.Body("text/plain", large.body[1:]), 201)
		}
	}},
	{"a body that breaks off claims nothing", func(r *rig) {
		s := r.serveApp(core.Config{}, App{Layers: []Layer{{}}, Handler: numbered(), Streaming: true})
		for _, encoding := range []string{"X-Plain: 1", "Content-Encoding: gzip"} {
			conn := s.Dial(Head("/things", "Idempotency-Key: k", "Content-Length: 30000", encoding) + strings.Repeat("x", 20000))
			must(r.T, conn.CloseWrite())
			s.Read(conn).Refused(400, codeUnreadable)
		}
		s.Replays(Post, 201)
	}},
	{"a body that outer middleware consumed is refused", func(r *rig) {
		consume := Layer{Func: func(c Call, next func()) {
			switch c.Header("X-Consume") {
			case "form":
				_, _ = c.Form()
			case "bytes":
				_, _ = io.Copy(io.Discard, c.Body())
			}
			next()
		}}
		s := r.serveApp(core.Config{}, App{Layers: []Layer{consume, {}}, Handler: numbered(), Streaming: true})
		s.Do(Post.With("X-Consume", "bytes")).Refused(400, codeUnreadable)
		s.Do(withForm(Post, "b", formPart{"f", "", "1"}).Chunked().With("X-Consume", "form")).Refused(400, codeUnreadable)
		s.Logged("earlier middleware", 1)
		s.Replays(Post, 201)
	}},
}

func failWhile(down *atomic.Bool) hook {
	return func(*core.Claim, []byte) error {
		if down.Load() {
			return errOutage
		}
		return nil
	}
}

// Refusals provokes our own answers on router, and returns each in full.
func Refusals(t *testing.T, router Router, policy core.Policy) map[string]string {
	r := &rig{T: t, router: router, store: testdb.SQLite(t).Open(t)}
	policy.Required = true
	r.crash(core.Config{Policy: policy}, Post.Key("abandoned"))
	var down atomic.Bool
	g := r.gate()
	s := r.serveApp(core.Config{
		Store: hooked{Store: r.store, claim: failWhile(&down)}, Policy: policy,
		MaxRequestBytes: 100, MaxResponseBytes: 1, RefuseAbandoned: true,
	}, App{Layers: []Layer{{}}, Handler: g.before(numbered()), Streaming: true})

	answers := map[string]string{}
	note := func(a Answer, status int, code string) {
		t.Helper()
		answers[code] = a.Refused(status, code).without("Connection").String()
	}
	running := s.Go(Post)
	g.await()
	note(s.Do(Post), 409, policy.InProgress.Code)
	g.open()
	Receive(t, running).Fresh(201)
	note(s.Do(Post), 410, codeUnavailable)
	note(s.Do(Post.JSON("2")), policy.Reused.Status, codeReused)
	note(s.Do(Post.Key("")), 400, "invalid_parameter")
	note(s.Do(Post.Key()), 400, "idempotency_key_missing")
	note(s.Do(Post.With("Authorization")), 400, "idempotency_scope_missing")
	note(s.Do(Post.JSON(strings.Repeat("1", 101))), 413, codeTooLarge)
	note(s.Do(Post.Key("abandoned")), 409, "idempotency_outcome_unknown")
	conn := s.Dial(Head("/things", "Idempotency-Key: k", "Transfer-Encoding: chunked") + "5\r\nab")
	must(t, conn.CloseWrite())
	note(s.Read(conn), 400, codeUnreadable)
	down.Store(true)
	note(s.Do(Post), 503, "idempotency_store_unavailable")
	return answers
}
