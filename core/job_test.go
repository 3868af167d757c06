package core_test

import (
	"context"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
	"github.com/idemkit/idemkit/core/steptest"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

func TestToItsCallerAJobIsAStep(t *testing.T) {
	allSetups.run(t, map[string]func(setup){
		"it runs once, and its writes commit with its result": func(base setup) {
			s := base.shop()
			s.fails(errWork, "k", then(s.buying("tea"), failing))
			s.holds(1)
			s.gives("order of tea", "k", s.buying("tea"))
			equal(s, "attempts", s.attempted(), 1)
			equal(s, "unfinished jobs", len(s.unfinished()), 0)
		},
		"a retry gets the result of whoever finished it": func(base setup) {
			s := base.shop()
			s.leaveOwed("k", "tea")
			s.holds(0)
			testdb.Must(s, s.another().finishNow())
			s.gives("order of tea", "k", s.buying("tea"))
			s.charged("tea")
			s.holds(1)
			equal(s, "the job's outcomes", s.outcomes(true), "freed taken_over replayed")
			equal(s, "the caller's", s.outcomes(false), "freed taken_over")
		},
		"each key and each name has its own": func(base setup) {
			s := base.shop()
			gift := core.NewJob(s.engine, s.Name()+" gift", s.checkOut)
			s.gives("order of tea", "a", s.buying("tea"))
			s.gives("order of rose", "b", then(s.buying("jam"), func(ctx context.Context) (string, error) { return gift.Run(ctx, "rose") }))
			s.charged("jam", "rose", "tea")
		},
		"it has a step's rules": func(base setup) {
			s := base.shop()
			_, err := s.checkout.Run(s.Context(), "tea")
			is(s, err, core.ErrNoRequest)
			_, err = s.do("nested", step("outer", s.buying("tea")))
			testdb.Names(s, err, "inside another step")
			_, err = s.do("name", then(step(s.Name(), returning("")), s.buying("tea")))
			testdb.Names(s, err, "used the name already")
			if s.config.Atomic {
				_, err = s.do("transaction", then(s.writing, s.buying("tea")))
				testdb.Names(s, err, "own transaction is open")
			}
			equal(s, "attempts", s.attempted(), 0)
			_, err = s.do("twice", then(s.buying("tea"), s.buying("tea")))
			testdb.Names(s, err, "used the name already")
		},
		"one that failed may run again in the same request, also with no key": func(base setup) {
			s := base.shop()
			for _, key := range []string{"k", ""} {
				s.answers(s.send(key, func(ctx context.Context) (string, error) {
					s.declining.Store(true)
					_, err := s.checkout.Run(ctx, "tea")
					is(s, err, errProvider)
					s.declining.Store(false)
					return s.checkout.Run(ctx, "tea")
				}, 503), 201, "order of tea")
			}
			s.charged("tea", "tea")
			equal(s, "unfinished jobs", len(s.unfinished()), 0)
		},
		"inside it the context works as in a Do": func(base setup) {
			s := base.shop()
			var seen []string
			s.beforeSteps = func(ctx context.Context, _ string) error {
				seen = append(seen, fmt.Sprint(core.Key(ctx), " ", core.Rerun(ctx)))
				if s.config.Atomic {
					core.AfterCommit(ctx, func(context.Context) { s.holds(1); seen = append(seen, "committed") })
				}
				return nil
			}
			s.leaveOwed("k", "tea")
			testdb.Must(s, s.finishNow())
			equal(s, "it saw", fmt.Sprint(seen), map[bool]string{false: "[k false k true]", true: "[k false k true committed]"}[s.config.Atomic])
		},
		"Discard leaves it owed, and stores nothing for its caller": func(base setup) {
			s := base.shop()
			s.beforeSteps = func(ctx context.Context, _ string) error { core.Discard(ctx); return nil }
			s.gives("order of tea", "k", s.buying("tea"))
			s.holds(0)
			s.owes("tea")
			s.beforeSteps = nil
			s.gives("order of tea", "k", s.buying("tea"))
			s.holds(1)
		},
		"it runs neither inside a job nor for another engine": func(base setup) {
			s := base.shop()
			outer := core.NewJob(s.engine, s.Name()+" outer", s.checkout.Run)
			testdb.Names(s, second(s.do("k", func(ctx context.Context) (string, error) { return outer.Run(ctx, "tea") })), "inside another job")
			testdb.Names(s, second(base.do("k", s.buying("tea"))), "another engine")
			equal(s, "attempts", s.attempted(), 0)
		},
		"a test can stop it after a step, or after the whole job": func(base setup) {
			s := base.shop()
			_, err := core.Do(steptest.StopAfter(s.Context(), "reserve"), s.engine, s.call("a"), s.buying("tea"))
			is(s, err, steptest.ErrStopped)
			s.charged()
			is(s, steptest.Finish(steptest.StopAfter(s.Context(), "charge"), s.engine), steptest.ErrStopped)
			s.holds(0)
			testdb.Must(s, s.finishNow())
			s.holds(1)
			_, err = core.Do(steptest.StopAfter(s.Context(), s.Name()), s.engine, s.call("b"), s.buying("jam"))
			is(s, err, steptest.ErrStopped)
			s.gives("order of jam", "b", s.buying("jam"))
			s.holds(2)
		},
	})
}

func TestNewJobPanicsOnABadName(t *testing.T) {
	engine, fn := newEngine(t, core.Config{}), func(context.Context, int) (int, error) { return 0, nil }
	core.NewJob(engine, "taken", fn)
	for name, want := range map[string]string{"taken": "already", "": "needs a name", "a\x1fb": "needs a name", strings.Repeat("é", 256): "needs a name"} {
		func() {
			defer func() { testdb.Names(t, fmt.Errorf("%v", recover()), want) }()
			core.NewJob(engine, name, fn)
		}()
	}
}

func TestAJobsInputIsStored(t *testing.T) {
	allSetups.run(t, map[string]func(setup){
		"before its first step runs, and not earlier": func(base setup) {
			s := base.shop()
			s.beforeSteps = func(ctx context.Context, _ string) error {
				equal(s, "unfinished jobs", len(s.unfinished()), 0)
				_, err := step("first", func(context.Context) (string, error) { return s.owes("tea").Input, nil })(ctx)
				return err
			}
			s.gives("order of tea", "k", s.buying("tea"))
		},
		"and every attempt gets that, the first one too": func(s setup) {
			type cart struct {
				Item   string
				hidden string
			}
			var seen []cart
			job := core.NewJob(s.engine, s.Name(), func(ctx context.Context, c cart) (string, error) {
				seen = append(seen, c)
				return step("a", failing)(ctx)
			})
			for _, item := range []string{"tea", "a price that has changed since"} {
				s.fails(errWork, "k", func(ctx context.Context) (string, error) { return job.Run(ctx, cart{item, "lost in JSON"}) })
			}
			equal(s, "the inputs", fmt.Sprint(seen), "[{tea } {tea }]")
		},
		"unless it fails before any step: that leaves nothing behind": func(base setup) {
			s := base.shop()
			s.beforeSteps = func(context.Context, string) error { return errWork }
			s.fails(errWork, "k", s.buying("tea"))
			s.answers(s.send("refused", s.buying("tea"), 422), 422, "")
			s.answers(s.send("refused", s.never, 0), 422, "")
			s.beforeSteps = nil
			equal(s, "unfinished jobs", len(s.unfinished()), 0)
			other := core.Call{Scope: s.Name(), Key: "k", Input: []byte("another input")}
			result, err := core.Do(s.Context(), s.engine, other, s.buying("jam"))
			equal(s, "another call with the key", fmt.Sprint(result, err), "order of jam<nil>")
		},
		"and one that cannot be is refused": func(s setup) {
			s = s.with(func(c *core.Config) { c.MaxResponseBytes = 100 })
			job := core.NewJob(s.engine, s.Name(), func(ctx context.Context, _ any) (string, error) { return s.never(ctx) })
			for cause, input := range map[string]any{"input does not encode": math.NaN(), "input is past Config.MaxResponseBytes": strings.Repeat("x", 100)} {
				_, err := s.do("k", func(ctx context.Context) (string, error) { return job.Run(ctx, input) })
				testdb.Names(s, err, cause)
			}
		},
	})
}

func TestAJobIsOwedWhateverTheHandlerAnswers(t *testing.T) {
	allSetups.run(t, map[string]func(setup){
		"from 400 up nothing is stored": func(base setup) {
			s := base.shop(func(c *core.Config) { c.Policy = core.Stripe() })
			s.declining.Store(true)
			for _, status := range []int{400, 402, 500, 503} {
				s.answers(s.send("k", s.buying("tea"), status), status, errProvider.Error())
			}
			s.answers(s.send("k", failing, 409), 409, "") // a check above the job
			s.declining.Store(false)
			testdb.Must(s, s.finishNow())
			s.answers(s.send("k", failing, 409), 409, "")
			equal(s, "log lines", s.logged("level=ERROR", "before it reached", "key=k"), 2)
			s.answers(s.send("k", s.buying("tea"), 503), 201, "order of tea")
			s.charged("tea")
		},
		"a 202 is stored as usual": func(base setup) {
			s := base.shop()
			s.declining.Store(true)
			s.answers(s.send("k", s.buying("tea"), 202), 202, "")
			s.answers(s.send("k", s.never, 0), 202, "")
			s.declining.Store(false)
			testdb.Must(s, s.finishNow())
			s.holds(1)
			equal(s, "attempts", s.attempted(), 2)
		},
		"once it has finished a 4xx is stored, and a 5xx is not": func(base setup) {
			s := base.shop(func(c *core.Config) { c.Policy = core.Stripe() })
			s.answers(s.send("k", then(s.buying("tea"), failing), 500), 500, "")
			s.answers(s.send("k", then(s.buying("tea"), failing), 402), 402, "")
			s.answers(s.send("k", s.never, 0), 402, "")
			equal(s, "attempts", s.attempted(), 1)
		},
		"also for a request with no key, under its caller's scope": func(base setup) {
			s := base.shop()
			s.declining.Store(true)
			s.answers(s.send("", s.buying("tea"), 503), 503, "")
			equal(s, "its scope", s.owes("tea").ID.Scope, core.HashScope(s.Name()))
			s.declining.Store(false)
			s.answers(s.send("", s.buying("tea"), 503), 201, "order of tea")
			testdb.Must(s, s.finishNow())
			s.charged("tea", "tea")
			s.holds(2)
		},
		"also after a panic": func(base setup) {
			s := base.shop()
			s.inCharge = func(context.Context, string) error { panic("on purpose") }
			panics(s, func() { _, _ = s.do("k", s.buying("tea")) })
			s.inCharge = nil
			testdb.Must(s, s.finishNow())
			s.gives("order of tea", "k", s.buying("tea"))
			s.charged("tea")
		},
		"and a process with no Finish says so once": func(base setup) {
			s := base.shop()
			s.gives("order of jam", "fine", s.buying("jam"))
			equal(s, "warnings", s.logged("Finish has never run"), 0)
			s.leaveOwed("a", "tea")
			s.leaveOwed("b", "tea")
			served := s.another()
			testdb.Must(s, served.finishNow())
			served.leaveOwed("c", "tea")
			equal(s, "warnings", s.logged("level=WARN", "Finish has never run"), 1)
		},
	})
}

func TestAStoreWithoutJobsIsToldWhatItLacks(t *testing.T) {
	s := setup{T: t, config: core.Config{Store: struct{ core.StepStore }{memstore.New()}}}.shop()
	_, err := s.do("k", s.buying("tea"))
	testdb.Names(t, err, "core.JobStore")
	testdb.Names(t, s.engine.Finish(t.Context()), "core.JobStore")
	equal(t, "attempts", s.attempted(), 0)
}
