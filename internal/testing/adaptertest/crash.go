package adaptertest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// These cases are about when a key may run a second time.

// stalled is store as another process uses it, one whose leases lapse at once.
// Its owner tokens are changed, because this process knows its own to be alive.
func stalled(store testdb.Store) hooked {
	return hooked{Store: store, claim: asForeign, save: asForeign}
}

func asForeign(c *core.Claim, _ []byte) error {
	c.Owner, c.Lease = c.Owner^1, time.Millisecond
	return nil
}

// crash leaves request's key as a process with this config does that dies before the save.
func (r *rig) crash(config core.Config, request Request) {
	store := stalled(r.store)
	store.save = func(*core.Claim, []byte) error { return core.ErrClosed }
	config.Store = store
	r.serve(config, numbered()).Do(request).Fresh(201)
	r.serve(core.Config{}, numbered()).retryWhile(request.JSON("0"), codeRunning).Refused(422, codeReused) // once its lease has ended
}

func reportRerun(c Call) { c.Reply(askedStatus(c), fmt.Sprint(core.Rerun(c.Native()))) }

// failingStep is a step that fails if the request has X-Flaky.
func failingStep(c Call, name string) error {
	_, err := core.Step(c.Context(), name, func(context.Context, string) (bool, error) {
		if c.Header("X-Flaky") != "" {
			return false, errOutage
		}
		return true, nil
	})
	return err
}

// newFlakyJob returns a job whose one step fails for the input "fail", and that parks itself for "park".
func newFlakyJob(engine *core.Engine, name string) *core.Job[string, bool] {
	return core.NewJob(engine, name, func(ctx context.Context, input string) (bool, error) {
		return core.Step(ctx, "charge", func(context.Context, string) (bool, error) {
			switch input {
			case "fail":
				return false, errOutage
			case "park":
				return false, core.Park(errOutage)
			}
			return true, nil
		})
	})
}

var flaky = Post.With("X-Flaky", "1")

var crashCases = []testCase{
	{"a key whose process died is not run again", func(r *rig) {
		r.crash(core.Config{}, Post)
		s := r.serve(core.Config{}, numbered())
		for range 2 {
			s.Do(Post).Refused(409, core.CodeOutcomeUnknown).Has("Retry-After")
		}
		s.Ran(0)
	}},
	{"the claim is durable before the handler runs, except in atomic mode", func(r *rig) {
		for i, atomic := range []bool{false, true} {
			durable := make(chan bool, 1)
			store := hooked{Store: r.store, claim: func(c *core.Claim, _ []byte) error {
				durable <- c.Durable
				return nil
			}}
			r.serve(core.Config{Store: store, Atomic: atomic}, numbered()).Do(Post.Key(fmt.Sprint(i))).Fresh(201)
			Equal(r.T, "the claim is durable", Receive(r.T, durable), !atomic)
		}
	}},
	{"a key whose process died runs again in atomic mode", func(r *rig) {
		r.crash(core.Config{Atomic: true}, Post)
		r.serve(core.Config{Atomic: true}, reportRerun).Replays(Post, 201).Says("true")
	}},
	{"a key whose process died after it began a step resumes", func(r *rig) {
		// The last write of the dying process is lost, and its lease is short.
		store := hooked{Store: r.store, save: func(*core.Claim, []byte) error { return core.ErrClosed }, renew: func(*core.Claim, []byte) error { return core.ErrClosed }}
		handler := func(c Call) { c.Reply(201, fmt.Sprint(failingStep(c, "charge"), core.Rerun(c.Context()))) }
		r.serve(core.Config{Store: store, Lease: 50 * time.Millisecond}, handler).Do(Post).Fresh(201)
		r.serve(core.Config{}, handler).retryWhile(flaky, codeRunning).Fresh(201).Says("<nil> true")
	}},
	{"RerunAbandoned runs it again, for the same request alone", func(r *rig) {
		r.crash(core.Config{}, Post)
		s := r.serve(core.Config{RerunAbandoned: true}, reportRerun)
		s.Do(Post.With("X-Status", "500")).Fresh(500).Says("true")
		s.Event(core.Freed)
		s.Do(Post.JSON("2")).Refused(422, codeReused) // still abandoned, not free
		s.Event(core.Reused)
		s.Replays(Post, 201).Says("true")
		s.Event(core.TakenOver)
		s.Do(Post.Key("new")).Fresh(201).Says("false")
	}},
	{"what the policy frees runs again", func(r *rig) {
		for i, policy := range []core.Policy{core.QX(), core.Rumo()} {
			s := r.serve(core.Config{Policy: policy}, func(c Call) {
				if c.Header("X-Status") == "" {
					panic("on purpose")
				}
				c.Reply(askedStatus(c), "")
			})
			request := Post.With("Authorization", fmt.Sprint(i))
			s.Reruns(request, 500)
			s.Reruns(request.With("X-Status", "503"), 503)

			hurried := r.serveApp(core.Config{Policy: policy}, App{Timeout: hasty, Layers: []Layer{{}}, Handler: giveUp})
			hurried.Do(request.JSON("").With("X-Return", "1"))
			hurried.Event(core.Freed)
			s.Replays(request.JSON("").With("X-Status", "201"), 201)
		}
	}},
	{"a policy that stores a 5xx runs nothing again after an error or a panic", func(r *rig) {
		s := r.serve(core.Config{Policy: core.Stripe()}, func(c Call) {
			if c.Header("X-Status") == "" {
				panic("on purpose")
			}
			c.Fail(500)
		})
		s.Do(asking(500)).Fresh(500)
		s.Do(asking(500)).Replayed(500)
		s.Do(Post).Fresh(500)
		s.Do(Post).Refused(409, core.CodeOutcomeUnknown)
		s.Ran(2)
	}},
	{"RefuseAbandoned reruns after a 5xx, but not after a crash even in atomic mode", func(r *rig) {
		config := core.Config{RefuseAbandoned: true, Atomic: true}
		r.crash(config, Post)
		s := r.serve(config, numbered())
		s.Do(Post).Refused(409, core.CodeOutcomeUnknown)
		s.Ran(0)
		s.Reruns(asking(500), 500)

		_, err := core.New(core.Config{Store: r.store, RefuseAbandoned: true, RerunAbandoned: true})
		testdb.Names(r.T, err, "RerunAbandoned")
	}},

	{"a client that follows a 307 or 308 runs at the new address", func(r *rig) {
		s := r.serve(core.Config{}, numbered())
		for _, status := range []int{307, 308} {
			s.Do(asking(status)).Fresh(status)
			s.Replays(asking(status).To("/things/new").With("X-Status"), 201)
		}
	}},
	{"a 307 or 308 that commits writes is stored", func(r *rig) {
		s, ledger := r.serveAtomic(core.Config{}, numbered())
		s.Replays(asking(307), 307)
		s.Replays(asking(308), 308)
		ledger.Holds(2)
	}},

	{"nothing is stored once a step's outcome is unknown, whatever the handler answers", func(r *rig) {
		serve := func(build, step string) *Site {
			return r.serve(core.Config{Build: build, Policy: core.Stripe()}, func(c Call) {
				c.Reply(askedStatus(c), fmt.Sprint(errors.Is(failingStep(c, step), core.ErrOutcomeUnknown)))
			})
		}
		old, renamed := serve("1", "charge"), serve("2", "pay")
		for _, status := range []int{201, 402, 500} {
			old.Do(asking(status).With("X-Flaky", "1").With("X-Status", "502")).Fresh(502)
			renamed.Do(asking(status)).Fresh(status).Says("true")
			renamed.Do(asking(status)).Refused(409, core.CodeOutcomeUnknown)
		}
	}},
	{"nothing is stored once a job's outcome is unknown, whatever the handler answers", func(r *rig) {
		serve := func(name string) *Site {
			var job *core.Job[string, bool]
			s := r.serve(core.Config{Build: name, Policy: core.Stripe()}, func(c Call) {
				_, err := job.Run(c.Context(), "fail")
				c.Reply(askedStatus(c), fmt.Sprint(errors.Is(err, core.ErrOutcomeUnknown)))
			})
			job = newFlakyJob(s.Engine, name)
			return s
		}
		serve("checkout").Do(Post.With("X-Status", "502")).Fresh(502).Says("false")
		renamed := serve("purchase")
		for _, status := range []int{201, 402, 500} {
			renamed.Reruns(Post.With("X-Status", fmt.Sprint(status)), status).Says("true")
		}
	}},
}
