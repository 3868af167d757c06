package routers

import (
	"context"
	"flag"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
	"github.com/idemkit/idemkit/internal/testing/adaptertest"
)

const (
	responseCap = 64
	stepRefused = -1 // in place of the run that made a result
)

// turn is one request, and what the handler does if it runs.
type turn struct {
	Method, Caller, Key, Path string
	Body                      int // index into bodies
	Action                    string
	Status, Links             int
	Cookie                    bool
	// Steps is how many calls of core.Step come first, and Discard follows them.
	Steps   int
	Discard bool
	// Ask is the method with which the client then goes to Status, if it does.
	Ask string
}

// The first two mean the same.
var bodies = []string{`{"a":1,"b":2}`, `{"b":2, "a":1}`, `{"a":2}`}

// Repeats weight a choice, so that most requests meet an earlier one.
var turns = rapid.Custom(func(t *rapid.T) turn {
	pick := func(label string, from ...string) string { return rapid.SampledFrom(from).Draw(t, label) }
	return turn{
		Method:  pick("method", "POST", "POST", "POST", "POST", "PATCH", "PUT"),
		Caller:  pick("caller", "alice", "alice", "alice", "bob", ""),
		Key:     pick("key", "a", "a", `"a"`, "b", "", strings.Repeat("x", 256)),
		Path:    pick("path", "/things", "/things", "/things", "/things/1", "/nowhere"),
		Body:    rapid.SampledFrom([]int{0, 0, 0, 1, 2}).Draw(t, "body"),
		Action:  pick("action", "reply", "reply", "stream", "large", "fail", "panic", "events", "ask", "owe", "park"),
		Status:  rapid.SampledFrom([]int{201, 200, 303, 307, 400, 401, 404, 408, 409, 422, 429, 500}).Draw(t, "status"),
		Links:   rapid.IntRange(0, 2).Draw(t, "links"),
		Cookie:  rapid.Bool().Draw(t, "cookie"),
		Steps:   rapid.SampledFrom([]int{0, 0, 1, 2}).Draw(t, "steps"),
		Discard: rapid.IntRange(0, 9).Draw(t, "discard") == 9,
		Ask:     pick("ask", "", "GET", "GET", "DELETE"),
	}
})

// withRetries mixes in repeats of earlier requests, on which the handler would
// act differently.
func withRetries(t *rapid.T, firsts []turn) (all []turn) {
	for _, s := range firsts {
		all = append(all, s)
		retry, other := rapid.SampledFrom(all).Draw(t, "retried"), turns.Draw(t, "behaviour")
		retry.Action, retry.Status, retry.Steps, retry.Discard = other.Action, other.Status, other.Steps, other.Discard
		retry.Ask = other.Ask
		all = append(all, retry)
	}
	return all
}

// outcome is what a client sees. Ours is the code of an answer of our own, and
// Foreign marks one that the router wrote, of which only the status is compared.
type outcome struct {
	Status                    int
	Body, Links, Cookie, Ours string
	// Steps has, for each step, the run that made its result.
	Steps             string
	Replayed, Foreign bool
}

func (s turn) outcome(run int) outcome {
	o := outcome{Status: s.Status, Body: fmt.Sprint("run ", run), Links: strings.Repeat("</a>", s.Links)}
	if s.Cookie {
		o.Cookie = "a=1"
	}
	switch s.Action {
	case "large":
		o.Body += strings.Repeat(".", responseCap)
	case "ask":
		o.Body = `{"state":"running"}`
	case "fail":
		o.Body = adaptertest.Failure(s.Status).Error()
	case "panic":
		o = outcome{Status: 500, Foreign: true}
	}
	return o
}

// server is one router under one policy.
type server struct {
	*adaptertest.Site
	job *core.Job[string, bool]
}

// failJob leaves its job owed, or parked.
func failJob(ctx context.Context, action string) (bool, error) {
	return core.Step(ctx, "charge", func(context.Context, string) (bool, error) {
		if action == "park" {
			return false, core.Park(io.ErrUnexpectedEOF)
		}
		return false, io.ErrUnexpectedEOF
	})
}

func (s turn) runsJob() bool { return s.Action == "owe" || s.Action == "park" }

func (s turn) perform(c adaptertest.Call, on *server, run int) {
	if s.runsJob() {
		_, _ = on.job.Run(c.Native(), s.Action)
	}
	for i := range s.Steps {
		madeIn, err := core.Step(c.Native(), fmt.Sprint("step ", i), func(context.Context, string) (int, error) { return run, nil })
		if err != nil {
			madeIn = stepRefused
		}
		c.AddHeader("X-Steps", fmt.Sprint(madeIn))
	}
	if s.Discard {
		core.Discard(c.Native())
	}
	for range s.Links {
		c.AddHeader("Link", "</a>")
	}
	if s.Cookie {
		c.AddHeader("Set-Cookie", "a=1")
	}
	if s.Action == "fail" {
		c.Fail(adaptertest.Failure(s.Status))
		return
	}
	if s.Action == "events" {
		c.AddHeader("Content-Type", "text/event-stream")
		c.Events(s.Status, func(_ context.Context, send adaptertest.Send) { _ = send(s.outcome(run).Body) })
		return
	}
	c.AddHeader("Content-Type", "text/plain")
	switch body := s.outcome(run).Body; s.Action {
	case "ask":
		c.Reply(s.Status, on.Do(adaptertest.Ask(s.Key).With("Authorization", c.Header("Authorization"))).Body)
	case "panic":
		panic("on purpose")
	case "stream":
		c.Stream(s.Status, strings.NewReader(body))
	default:
		c.Reply(s.Status, body)
	}
}

// seen reduces an answer to the parts that want has.
func seen(a adaptertest.Answer, want outcome) outcome {
	o := outcome{Status: a.Status, Replayed: a.Header.Get("Idempotent-Replayed") == "true", Foreign: want.Foreign}
	switch {
	case want.Ours != "" && strings.Contains(a.Body, `"code":"`+want.Ours+`"`):
		o.Ours = want.Ours
	case !want.Foreign:
		o.Steps = strings.Join(a.Header["X-Steps"], ",")
		o.Body, o.Links, o.Cookie = a.Body, strings.Join(a.Header["Link"], ""), a.Header.Get("Set-Cookie")
	}
	return o
}

// setDefault sets a flag, unless the command line has.
func setDefault(t *testing.T, name, value string) {
	given := false
	flag.Visit(func(f *flag.Flag) { given = given || f.Name == name })
	if !given {
		adaptertest.Equal(t, "setting "+name, flag.Set(name, value), nil)
	}
}

func TestEveryRouterAgreesWithTheModel(t *testing.T) {
	setDefault(t, "rapid.seed", "1") // pass the flag to explore
	if !testing.Short() {
		setDefault(t, "rapid.checks", "2000") // a rare rule comes up once in some hundreds
	}
	policies := []core.Policy{core.QX(), core.Rumo(), core.IETF(), core.Stripe()}
	var current atomic.Pointer[turn]
	runs := make([]atomic.Int64, len(All))
	sites := make([][]*server, len(policies))
	for p, policy := range policies {
		for i, router := range All {
			site := &server{Site: adaptertest.NewSite(t, core.Config{Store: memstore.New(), Policy: policy, MaxResponseBytes: responseCap})}
			site.job = core.NewJob(site.Engine, "job", failJob)
			site.Listen(router.Build(adaptertest.App{
				Layers:  []adaptertest.Layer{{Engine: site.Engine}},
				Status:  site.Engine,
				Handler: func(c adaptertest.Call) { current.Load().perform(c, site, int(runs[i].Add(1))) },
			}))
			sites[p] = append(sites[p], site)
		}
	}

	round, replays, said := 0, 0, map[string]bool{}
	rapid.Check(t, func(t *rapid.T) {
		round++ // callers are new in each round, so the stores need not be
		p := rapid.IntRange(0, len(policies)-1).Draw(t, "policy")
		m := model{policy: policies[p], records: map[[2]string]record{}}
		for i := range runs {
			runs[i].Store(0)
		}
		check := func(request adaptertest.Request, want outcome) {
			var reference string
			for i, site := range sites[p] {
				a := site.Do(request)
				if got := seen(a, want); a.Err != nil || got != want || int(runs[i].Load()) != m.runs {
					t.Fatalf("%s: got %+v (%v) after %d runs, want %+v after %d", All[i].Name, got, a.Err, runs[i].Load(), want, m.runs)
				}
				if i == 0 {
					reference = a.String()
				} else if !want.Foreign && a.String() != reference {
					t.Fatalf("%s answers\n%s\nbut %s answers\n%s", All[i].Name, a, All[0].Name, reference)
				}
			}
			if said[want.Body] = true; want.Replayed {
				replays++
			}
		}
		for _, s := range withRetries(t, rapid.SliceOfN(turns, 2, 4).Draw(t, "turns")) {
			if m.plan(&s) {
				current.Store(&s)
				check(s.from(round, s.request()), m.serve(s))
			}
			if s.Ask != "" {
				check(s.from(round, adaptertest.Ask(s.Key).Method(s.Ask)), m.ask(s))
			}
		}
	})
	t.Logf("%d rounds had %d replays", round, replays)
	adaptertest.Equal(t, "some request was a retry", replays > 0, true)
	for _, state := range []core.KeyState{
		core.KeyUnknown, core.KeyRunning, core.KeyPending, core.KeyInterrupted, core.KeyParked, core.KeyDone, core.KeyCancelled,
	} {
		if round >= 1000 && !said[fmt.Sprintf(`{"state":%q}`, state)] {
			t.Errorf("no key was ever %s", state)
		}
	}
}

func (s turn) request() adaptertest.Request {
	r := adaptertest.Post.Method(s.Method).To(s.Path).JSON(bodies[s.Body]).Key()
	if s.Key != "" {
		r = r.Key(s.Key)
	}
	return r
}

// from gives r the turn's caller.
func (s turn) from(round int, r adaptertest.Request) adaptertest.Request {
	if s.Caller == "" {
		return r.With("Authorization")
	}
	return r.With("Authorization", fmt.Sprint(s.Caller, round))
}
