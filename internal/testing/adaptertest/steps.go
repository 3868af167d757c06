package adaptertest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// These cases are the rules of steps that involve HTTP. The rest are in core's
// tests, on every store.

// checkout is a handler that reserves, charges and orders, and its provider.
type checkout struct {
	atomic bool

	mu       sync.Mutex
	reserved int
	keys     []string // of each call to the provider
}

// handle fails the charge if X-Flaky is set, and panics after it if X-Panic is.
func (k *checkout) handle(c Call) {
	write := func(ctx context.Context) error {
		if !k.atomic {
			return nil
		}
		return Insert(ctx)
	}
	hold, err := core.Step(c.Native(), "reserve", func(ctx context.Context, _ string) (int, error) {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.reserved++
		return k.reserved, write(ctx)
	})
	if err == nil {
		_, err = core.Step(c.Context(), "charge", func(_ context.Context, key string) (string, error) {
			k.mu.Lock()
			defer k.mu.Unlock()
			if k.keys = append(k.keys, key); c.Header("X-Flaky") != "" {
				return "", errors.New("the provider broke off")
			}
			return "charged", nil
		})
	}
	if c.Header("X-Panic") != "" {
		panic("on purpose")
	}
	if err == nil {
		err = write(c.Context())
	}
	if err != nil {
		c.Reply(502, err.Error())
		return
	}
	c.Reply(askedStatus(c), fmt.Sprint("hold ", hold))
}

// saw checks the provider's calls, and how many different keys they had.
func (k *checkout) saw(r *rig, calls, keys int) {
	r.Helper()
	k.mu.Lock()
	defer k.mu.Unlock()
	distinct := map[string]bool{}
	for _, key := range k.keys {
		distinct[key] = true
	}
	Equal(r.T, "calls and keys at the provider", [2]int{len(k.keys), len(distinct)}, [2]int{calls, keys})
}

// inBothModes runs test on a site of each mode. rows checks the ledger in atomic mode.
func inBothModes(name string, config core.Config, test func(r *rig, s *Site, k *checkout, rows func(int))) (cases []testCase) {
	for atomic, suffix := range map[bool]string{false: "", true: " in atomic mode"} {
		cases = append(cases, testCase{name + suffix, func(r *rig) {
			config, k := config, &checkout{atomic: atomic}
			config.Atomic = atomic
			s := r.serve(config, k.handle)
			ledger := NewLedger(s, r.store)
			test(r, s, k, func(want int) {
				if r.Helper(); atomic {
					ledger.Holds(want)
				}
			})
		}})
	}
	return cases
}

var stepCases = slices.Concat(
	inBothModes("a retry resumes after any ending that stores nothing", core.Config{Policy: core.Stripe()}, // which would store a 5xx
		func(r *rig, s *Site, k *checkout, rows func(int)) {
			for i, ending := range []struct {
				request Request
				status  int
			}{
				{Post.With("X-Flaky", "1"), 502}, {Post.With("X-Panic", "1"), 500}, {Post.With("X-Status", "500"), 500}, {Post.With("X-Status", "429"), 429},
			} {
				s.Do(ending.request).Fresh(ending.status)
				Equal(r.T, "it resumed", s.Event(core.Freed).Resumed, i > 0)
				s.Do(Post.JSON("2")).Refused(400, codeReused)
				s.Event(core.Reused)
				rows(1)
			}
			s.Replays(Post, 201).Says("hold 1")
			Equal(r.T, "it resumed", s.Event(core.TakenOver).Resumed, true)
			k.saw(r, 2, 1)
			rows(2)
		}),
	inBothModes("a stored 4xx after steps ends the key and keeps their writes", core.Config{},
		func(r *rig, s *Site, k *checkout, rows func(int)) {
			s.Replays(asking(402), 402)
			k.saw(r, 1, 1)
			rows(1)
		}),
	inBothModes("RefuseAbandoned resumes no steps", core.Config{RefuseAbandoned: true},
		func(r *rig, s *Site, k *checkout, _ func(int)) {
			s.Do(Post.With("X-Flaky", "1")).Fresh(502)
			s.Do(Post).Refused(409, core.CodeOutcomeUnknown)
			k.saw(r, 1, 1)
		}),
	inBothModes("a request with no key runs each step once", core.Config{},
		func(r *rig, s *Site, k *checkout, rows func(int)) {
			s.Reruns(Post.Key(), 201).Says("hold 2")
			s.Do(Post.Key().With("X-Flaky", "1")).Fresh(502)
			k.saw(r, 3, 3)
			rows(5)
		}),
	[]testCase{
		{"a step needs a request that the engine covers", func(r *rig) {
			kept := make(chan context.Context, 1)
			step := func(ctx context.Context) error {
				_, err := core.Step(ctx, "step", func(context.Context, string) (int, error) { return 1, nil })
				return err
			}
			s := r.serveApp(core.Config{}, App{Layers: []Layer{{SkipPath: "/things/skipped"}}, Handler: func(c Call) {
				if c.Header("X-Keep") != "" {
					kept <- c.Context()
					return
				}
				c.Reply(200, fmt.Sprint(errors.Is(step(c.Native()), core.ErrNoRequest)))
			}})
			s.Do(Post.Key()).Says("false")
			s.Do(Post.Method("PUT")).Says("true")
			s.Do(Post.Key().To("/things/skipped")).Says("true")
			for _, request := range []Request{Post, Post.Key()} {
				s.Do(request.With("X-Keep", "1")).Fresh(200)
				testdb.Names(r.T, step(Receive(r.T, kept)), "has ended")
			}
		}},
		{"a request with no key is not buffered for its steps", func(r *rig) { streamsWithNoKey(r, core.Config{}) }},
		{"Discard sends the response and keeps nothing", func(r *rig) {
			s, ledger := r.serveAtomic(core.Config{}, func(c Call) {
				if c.Header("X-Discard") != "" {
					core.Discard(c.Native())
				}
				c.Reply(200, "errors")
			})
			s.Reruns(Post.With("X-Discard", "1"), 200).Says("errors")
			s.Reruns(Post.With("X-Discard", "1").Key(), 200).Says("errors")
			ledger.Holds(0)
			s.Replays(Post.JSON("2"), 200)
			ledger.Holds(1)
		}},
		{"Do works inside a handler, apart from its key", func(r *rig) {
			var s *Site
			s = r.serve(core.Config{}, func(c Call) {
				call := core.Call{Scope: "Bearer alice", Key: "k"} // as the request's
				got, err := core.Do(c.Context(), s.Engine, call, func(context.Context) (string, error) { return c.Header(keyHeader), nil })
				c.Reply(201, fmt.Sprintf("%s %v", got, err))
			})
			s.Replays(Post, 201).Says("k <nil>")
			s.Replays(Post.Key("other"), 201).Says("k <nil>")
		}},
		{"a step that cannot be read gets 503, whatever the handler answers", func(r *rig) {
			k := new(checkout)
			s := r.serve(core.Config{Policy: core.Policy{ShouldStore: func(int) bool { return true }}}, k.handle)
			s.Do(Post.With("X-Flaky", "1")).Fresh(502)
			testdb.Exec(r.T, r.store.DB(), `UPDATE idemkit_steps SET payload = $1 WHERE length(name) > 0`, []byte("damaged"))
			s.Do(Post).Refused(503, core.CodeStoreUnavailable)
			Equal(r.T, "reservations", k.reserved, 1)
		}},
		{"a sealed response replays", func(r *rig) {
			s := r.serve(core.Config{Secrets: [][]byte{make([]byte, 32)}}, sized)
			s.Replays(Post.With("X-Size", "5000"), 201).Says(pattern(5000))
			s.Do(Post.JSON("2")).Refused(422, codeReused)
		}},
	},
)
