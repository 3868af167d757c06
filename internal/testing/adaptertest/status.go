package adaptertest

import (
	"fmt"
	"net/url"

	"github.com/idemkit/idemkit/core"
)

// Ask is the request by which the caller of [Post] asks what became of a key.
func Ask(key string) Request {
	return Post.Method("GET").To("/keys?key="+url.QueryEscape(key)).Key().Body("", "").With("Content-Type")
}

func withdraw(key string) Request { return Ask(key).Method("DELETE") }

func (a Answer) reports(status int, body string) {
	a.t.Helper()
	a.Fresh(status).Says(body).Has("Content-Type", "application/json").Has("Cache-Control", "no-store")
}

func stateIs(state core.KeyState) string { return fmt.Sprintf(`{"state":%q}`, state) }

// stays checks what Status says of a key, and that a withdrawal changes nothing.
func (s *Site) stays(key, body string) {
	s.t.Helper()
	s.Do(withdraw(key)).reports(409, body)
	s.Do(Ask(key)).reports(200, body)
}

var statusCases = []testCase{
	{"Status follows a key from unknown to done", func(r *rig) {
		g := r.gate()
		s := r.serve(core.Config{}, g.before(sized))
		s.Do(Ask("k")).reports(200, `{"state":"unknown"}`)
		running := s.Go(Post.With("X-Size", "5"))
		g.await()
		s.stays("k", `{"state":"running"}`)
		g.open()
		Receive(r.T, running).Fresh(201)
		s.stays("k", `{"state":"done","status":201,"location":"/things/1"}`)
		s.Do(Ask("k").With("Authorization", "Bearer bob")).reports(200, `{"state":"unknown"}`)

		s.Do(asking(500)).Fresh(500)
		s.Do(Ask("k500")).reports(200, `{"state":"unknown"}`)
	}},
	{"Status tells an interrupted key from a parked one", func(r *rig) {
		r.crash(core.Config{}, Post.Key("died"))
		s := r.serve(core.Config{}, func(c Call) { c.Reply(502, fmt.Sprint(failingStep(c, "charge"))) })
		s.stays("died", stateIs(core.KeyParked))
		s.Do(flaky).Fresh(502)
		s.stays("k", stateIs(core.KeyInterrupted))
	}},
	{"Status follows a key's job", func(r *rig) {
		var job *core.Job[string, bool]
		s := r.serve(core.Config{}, func(c Call) {
			_, _ = job.Run(c.Context(), core.Key(c.Context()))
			c.Reply(askedStatus(c), "")
		})
		job = newFlakyJob(s.Engine, "checkout")
		s.Do(Post.Key("fail").With("X-Status", "202")).Fresh(202)
		s.stays("fail", stateIs(core.KeyPending))
		s.Do(Post.Key("park").With("X-Status", "503")).Fresh(503)
		s.stays("park", stateIs(core.KeyParked))
		s.Do(Post.Key("finish").With("X-Status", "503")).Fresh(503)
		s.stays("finish", stateIs(core.KeyDone))
	}},
	{"a withdrawn key never runs", func(r *rig) {
		r.crash(core.Config{Atomic: true}, Post.Key("rolled back"))
		s := r.serve(core.Config{Atomic: true}, numbered())
		s.Do(Ask("rolled back")).reports(200, stateIs(core.KeyInterrupted))
		for _, key := range []string{"on its way", "rolled back"} {
			for _, request := range []Request{withdraw(key), withdraw(key), Ask(key)} {
				s.Do(request).reports(200, `{"state":"cancelled"}`)
			}
			s.Do(Post.Key(key)).Refused(410, core.CodeResponseUnavailable)
			s.Do(Post.Key(key).JSON("2")).Refused(410, core.CodeResponseUnavailable)
		}
		s.Ran(0)
		s.Do(Post.Key("on its way").With("Authorization", "Bearer bob")).Fresh(201)
	}},
	{"Status reads a key as the header is read", func(r *rig) {
		s := r.serve(core.Config{}, numbered())
		const done = `{"state":"done","status":201}`
		for _, key := range []string{"k", "a+b &c=%é"} {
			s.Do(Post.Key(key)).Fresh(201)
			s.Do(Ask(key)).reports(200, done)
		}
		s.Do(Ask(`"k"`)).reports(200, done)
		r.serve(core.Config{Policy: core.QX()}, numbered()).Do(Ask(`"k"`)).reports(200, stateIs(core.KeyUnknown))

		for _, request := range []Request{Ask(""), Ask("a\x1fb"), Ask(pattern(256)), Ask("k").To("/keys?key=a&key=b")} {
			s.Do(request).Refused(400, core.CodeInvalidKey)
		}
		s.Do(Ask("k").To("/keys")).Refused(400, core.CodeKeyMissing)
		s.Do(Ask("k").With("Authorization")).Refused(400, core.CodeScopeMissing)
		s.Do(Ask("k").Method("POST")).Refused(405, "method_not_allowed").Has("Allow", "GET, DELETE")
	}},
	{"Status answers 501 on a store that lacks it, and 503 in an outage", func(r *rig) {
		lacking := r.serve(core.Config{Store: struct{ core.Store }{r.store}}, numbered())
		s := r.serve(core.Config{}, numbered())
		must(r.T, r.store.Close())
		for _, request := range []Request{Ask("k"), withdraw("k")} {
			lacking.Do(request).Refused(501, core.CodeMisconfigured)
			s.Do(request).Refused(503, core.CodeStoreUnavailable).Has("Retry-After", "1")
		}
	}},
	{"Status behind the middleware is never stored", func(r *rig) {
		s := r.serve(core.Config{Policy: core.Policy{Required: true}}, numbered())
		for range 2 { // as from a client that adds a key to each DELETE
			s.Do(withdraw("a").Key("other")).reports(200, stateIs(core.KeyCancelled))
		}
		s.Do(Ask("other")).reports(200, stateIs(core.KeyUnknown))
		s.Do(withdraw("b").Key("b")).reports(200, stateIs(core.KeyCancelled))
		s.Do(Post.Key("b")).Refused(410, core.CodeResponseUnavailable)
	}},
}
