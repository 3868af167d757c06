package routers

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strconv"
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
		Action:  pick("action", "reply", "reply", "stream", "large", "fail", "panic"),
		Status:  rapid.SampledFrom([]int{201, 200, 303, 400, 401, 404, 408, 409, 422, 429, 500}).Draw(t, "status"),
		Links:   rapid.IntRange(0, 2).Draw(t, "links"),
		Cookie:  rapid.Bool().Draw(t, "cookie"),
		Steps:   rapid.SampledFrom([]int{0, 0, 1, 2}).Draw(t, "steps"),
		Discard: rapid.IntRange(0, 9).Draw(t, "discard") == 9,
	}
})

// withRetries mixes in repeats of earlier requests, on which the handler would
// act differently.
func withRetries(t *rapid.T, firsts []turn) (all []turn) {
	for _, s := range firsts {
		all = append(all, s)
		retry, other := rapid.SampledFrom(all).Draw(t, "retried"), turns.Draw(t, "behaviour")
		retry.Action, retry.Status, retry.Steps, retry.Discard = other.Action, other.Status, other.Steps, other.Discard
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
	case "fail":
		o.Body = adaptertest.Failure(s.Status).Error()
	case "panic":
		o = outcome{Status: 500, Foreign: true}
	}
	return o
}

func (s turn) perform(c adaptertest.Call, run int) {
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
	c.AddHeader("Content-Type", "text/plain")
	switch body := s.outcome(run).Body; s.Action {
	case "panic":
		panic("on purpose")
	case "stream":
		c.Stream(s.Status, strings.NewReader(body))
	default:
		c.Reply(s.Status, body)
	}
}

// model is the contract with no router, store or concurrency.
type model struct {
	policy  core.Policy
	records map[[2]string]record
	runs    int
}

// record is a done key, or without an outcome an abandoned one.
type record struct {
	request string
	outcome outcome
	steps   []string
}

func (m *model) serve(s turn) outcome {
	var kept record
	run := func() outcome {
		if s.Path == "/nowhere" {
			return outcome{Status: 404, Foreign: true}
		}
		m.runs++
		madeIn := m.runs
		if !slices.Contains(m.policy.Methods, s.Method) {
			madeIn = stepRefused
		}
		for len(kept.steps) < s.Steps {
			kept.steps = append(kept.steps, fmt.Sprint(madeIn))
		}
		o := s.outcome(m.runs)
		if !o.Foreign {
			o.Steps = strings.Join(kept.steps[:s.Steps], ",")
		}
		return o
	}
	switch {
	case s.Key == "" || !slices.Contains(m.policy.Methods, s.Method):
		return run()
	case len(s.Key) > 255:
		return outcome{Status: 400, Ours: "invalid_parameter"}
	case s.Caller == "":
		return outcome{Status: 400, Ours: "idempotency_scope_missing"}
	}
	if !m.policy.OpaqueKeys {
		s.Key = strings.Trim(s.Key, `"`)
	}
	if m.policy.Compare == core.ByMeaning && s.Body == 1 {
		s.Body = 0
	}
	id, request := [2]string{s.Caller, s.Key}, s.Method+s.Path+strconv.Itoa(s.Body)
	kept, known := m.records[id]
	switch {
	case known && kept.request != request:
		return outcome{Status: m.policy.Reused.Status, Ours: m.policy.Reused.Code}
	case kept.outcome != outcome{}:
		return kept.outcome
	}
	first := run()
	panicked, began := first.Foreign && first.Status == 500, len(kept.steps) > 0
	// Once a step has begun, a failure is stored only if it is a 4xx from an attempt that reached a step.
	hidesSteps := began && (first.Status >= 500 || first.Status >= 400 && s.Steps == 0)
	switch replay := first; {
	case !first.Foreign && !s.Discard && m.policy.ShouldStore(first.Status) && !hidesSteps:
		replay.Replayed, replay.Cookie = true, ""
		if len(first.Body) > responseCap {
			replay = outcome{Status: 410, Ours: "idempotency_response_unavailable"}
		}
		m.records[id] = record{request: request, outcome: replay}
	case began, panicked && m.policy.ShouldStore(500):
		m.records[id] = record{request: request, steps: kept.steps}
	}
	return first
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
	sites := make([][]*adaptertest.Site, len(policies))
	for p, policy := range policies {
		for i, router := range All {
			site := adaptertest.NewSite(t, core.Config{Store: memstore.New(), Policy: policy, MaxResponseBytes: responseCap})
			site.Listen(router.Build(adaptertest.App{
				Layers:  []adaptertest.Layer{{Engine: site.Engine}},
				Handler: func(c adaptertest.Call) { current.Load().perform(c, int(runs[i].Add(1))) },
			}))
			sites[p] = append(sites[p], site)
		}
	}

	round, replays := 0, 0
	rapid.Check(t, func(t *rapid.T) {
		round++ // callers are new in each round, so the stores need not be
		p := rapid.IntRange(0, len(policies)-1).Draw(t, "policy")
		m := model{policy: policies[p], records: map[[2]string]record{}}
		for i := range runs {
			runs[i].Store(0)
		}
		for _, s := range withRetries(t, rapid.SliceOfN(turns, 2, 4).Draw(t, "turns")) {
			current.Store(&s)
			want := m.serve(s)
			if want.Replayed {
				replays++
			}
			var reference string
			for i, site := range sites[p] {
				a := site.Do(s.request(round))
				if got := seen(a, want); a.Err != nil || got != want || int(runs[i].Load()) != m.runs {
					t.Fatalf("%s: got %+v (%v) after %d runs, want %+v after %d", All[i].Name, got, a.Err, runs[i].Load(), want, m.runs)
				}
				if i == 0 {
					reference = a.String()
				} else if !want.Foreign && a.String() != reference {
					t.Fatalf("%s answers\n%s\nbut %s answers\n%s", All[i].Name, a, All[0].Name, reference)
				}
			}
		}
	})
	t.Logf("%d rounds had %d replays", round, replays)
	adaptertest.Equal(t, "some request was a retry", replays > 0, true)
}

func (s turn) request(round int) adaptertest.Request {
	r := adaptertest.Post.Method(s.Method).To(s.Path).JSON(bodies[s.Body]).Key().With("Authorization")
	if s.Key != "" {
		r = r.Key(s.Key)
	}
	if s.Caller != "" {
		r = r.With("Authorization", fmt.Sprint(s.Caller, round))
	}
	return r
}
