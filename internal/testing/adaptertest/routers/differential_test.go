package routers

import (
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

const responseCap = 64

// step is one request, and what the handler does if it runs.
type step struct {
	Method, Caller, Key, Path string
	Body                      int // index into bodies
	Action                    string
	Status, Links             int
	Cookie                    bool
}

// The first two mean the same.
var bodies = []string{`{"a":1,"b":2}`, `{"b":2, "a":1}`, `{"a":2}`}

// Repeats weight a choice, so that most requests meet an earlier one.
var steps = rapid.Custom(func(t *rapid.T) step {
	pick := func(label string, from ...string) string { return rapid.SampledFrom(from).Draw(t, label) }
	return step{
		Method: pick("method", "POST", "POST", "POST", "POST", "PATCH", "PUT"),
		Caller: pick("caller", "alice", "alice", "alice", "bob", ""),
		Key:    pick("key", "a", "a", `"a"`, "b", "", strings.Repeat("x", 256)),
		Path:   pick("path", "/things", "/things", "/things", "/things/1", "/nowhere"),
		Body:   rapid.SampledFrom([]int{0, 0, 0, 1, 2}).Draw(t, "body"),
		Action: pick("action", "reply", "reply", "stream", "large", "fail", "panic"),
		Status: rapid.SampledFrom([]int{201, 200, 303, 400, 401, 404, 408, 409, 422, 429, 500}).Draw(t, "status"),
		Links:  rapid.IntRange(0, 2).Draw(t, "links"),
		Cookie: rapid.Bool().Draw(t, "cookie"),
	}
})

// withRetries mixes in repeats of earlier requests, on which the handler would
// act differently.
func withRetries(t *rapid.T, firsts []step) (all []step) {
	for _, s := range firsts {
		all = append(all, s)
		retry, other := rapid.SampledFrom(all).Draw(t, "retried"), steps.Draw(t, "behaviour")
		retry.Action, retry.Status = other.Action, other.Status
		all = append(all, retry)
	}
	return all
}

// outcome is what a client sees. Ours is the code of an answer of our own, and
// Foreign marks one that the router wrote, of which only the status is compared.
type outcome struct {
	Status                    int
	Body, Links, Cookie, Ours string
	Replayed, Foreign         bool
}

func (s step) outcome(run int) outcome {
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

func (s step) perform(c adaptertest.Call, run int) {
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
	// abandoned has the request that alone may use each such key.
	abandoned map[[2]string]string
}

type record struct {
	request string
	outcome outcome
}

func (m *model) serve(s step) outcome {
	run := func() outcome {
		if s.Path == "/nowhere" {
			return outcome{Status: 404, Foreign: true}
		}
		m.runs++
		return s.outcome(m.runs)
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
	if kept, ok := m.records[id]; ok && kept.request == request {
		return kept.outcome
	} else if ok || m.abandoned[id] != "" && m.abandoned[id] != request {
		return outcome{Status: m.policy.Reused.Status, Ours: m.policy.Reused.Code}
	}
	first := run()
	if first.Foreign && first.Status == 500 && m.policy.ShouldStore(500) {
		m.abandoned[id] = request
	}
	if replay := first; !first.Foreign && m.policy.ShouldStore(first.Status) {
		replay.Replayed, replay.Cookie = true, ""
		if len(first.Body) > responseCap {
			replay = outcome{Status: 410, Ours: "idempotency_response_unavailable"}
		}
		m.records[id] = record{request, replay}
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
		o.Body, o.Links, o.Cookie = a.Body, strings.Join(a.Header["Link"], ""), a.Header.Get("Set-Cookie")
	}
	return o
}

func TestEveryRouterAgreesWithTheModel(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" { // pass the flag to explore
		adaptertest.Equal(t, "setting the seed", seed.Value.Set("1"), nil)
	}
	policies := []core.Policy{core.QX(), core.Rumo(), core.IETF(), core.Stripe()}
	var current atomic.Pointer[step]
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
		m := model{policy: policies[p], records: map[[2]string]record{}, abandoned: map[[2]string]string{}}
		for i := range runs {
			runs[i].Store(0)
		}
		for _, s := range withRetries(t, rapid.SliceOfN(steps, 2, 4).Draw(t, "steps")) {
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

func (s step) request(round int) adaptertest.Request {
	r := adaptertest.Post.Method(s.Method).To(s.Path).JSON(bodies[s.Body]).Key().With("Authorization")
	if s.Key != "" {
		r = r.Key(s.Key)
	}
	if s.Caller != "" {
		r = r.With("Authorization", fmt.Sprint(s.Caller, round))
	}
	return r
}
