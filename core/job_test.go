package core_test

import (
	"context"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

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
		"a job may run another, which makes both owed": func(base setup) {
			s := base.shop()
			outer := core.NewJob(s.engine, s.Name()+" outer", s.checkout.Run)
			s.declining.Store(true)
			s.fails(errProvider, "k", func(ctx context.Context) (string, error) { return outer.Run(ctx, "tea") })
			s.declining.Store(false)
			testdb.Must(s, s.finishNow())
			equal(s, "attempts", s.attempted(), 2)
			s.gives("order of tea", "k", func(ctx context.Context) (string, error) { return outer.Run(ctx, "tea") })
			equal(s, "the outer job's outcome", s.events[len(s.events)-2].Outcome, core.Replayed)
			s.charged("tea")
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

func TestAttemptsAtAJobNeverOverlap(t *testing.T) {
	allSetups.run(t, map[string]func(setup){
		"a retry that meets one waits for Config.Wait": func(base setup) {
			s := base.shop(finishAfter(time.Millisecond))
			s.leaveOwed("k", "tea")
			entered, release := s.hold()
			defer release()
			s.finishing()
			<-entered
			s.fails(core.ErrRunning, "k", s.buying("tea"))
			is(s, s.another().finishNow(), core.ErrRunning)
			time.AfterFunc(20*time.Millisecond, release)
			patient := s.another(func(c *core.Config) { c.Wait = time.Hour })
			patient.gives("order of tea", "k", patient.buying("tea"))
			equal(s, "attempts", s.attempted(), 2)
		},
		"its lease is renewed": func(base setup) {
			s := base.shop(finishAfter(time.Millisecond), func(c *core.Config) { c.Lease, c.TxTimeout, c.Atomic = 30*time.Millisecond, 0, false })
			s.inCharge = func(context.Context, string) error { time.Sleep(100 * time.Millisecond); return nil }
			s.another().finishing()
			s.gives("order of tea", "k", s.buying("tea"))
			equal(s, "attempts", s.attempted(), 1)
		},
		"a retry need not wait for the backoff, and does not lengthen it": func(base setup) {
			s := base.shop(finishAfter(time.Minute))
			s.leaveOwed("k", "tea")
			s.leaveOwed("k", "tea")
			equal(s, "the backoff", s.schedule().Backoff, time.Minute)
			s.gives("order of tea", "k", s.buying("tea"))
		},
		"processes that race finish each job once": func(base setup) {
			s := base.shop(finishAfter(time.Millisecond))
			const jobs = 20
			for i := range jobs {
				s.leaveOwed(fmt.Sprint(i), "tea")
			}
			var clients sync.WaitGroup
			for range 3 {
				process := s.another()
				process.finishing()
				clients.Go(func() {
					for i := range jobs {
						_, _ = process.do(fmt.Sprint(i), process.buying("tea"))
					}
				})
			}
			clients.Wait()
			s.awaitFinished()
			equal(s, "attempts", s.attempted(), 2*jobs)
			s.holds(jobs)
		},
	})
}

func TestAJobIsParked(t *testing.T) {
	allSetups.run(t, map[string]func(setup){
		"at its deadline, though its wait is longer": func(base setup) {
			s := base.shop(finishWithin(30*time.Millisecond), finishAfter(time.Hour))
			s.leaveOwed("k", "tea")
			stop := s.another(finishAfter(time.Millisecond), finishWithin(time.Hour)).finishing()
			testdb.Eventually(s, "it is parked", func() bool { return s.owes("tea").Parked })
			stop()
			s.fails(core.ErrOutcomeUnknown, "k", s.buying("tea"))
			s.answers(s.send("other", returning("served"), 0), 201, "served")
			testdb.Must(s, s.finishNow())
			equal(s, "attempts", s.attempted(), 1)
			equal(s, "log lines", s.logged("level=ERROR", "parked", "key=k", "job="), 1)
			equal(s, "the job's outcomes", s.outcomes(true), "freed parked refused")
		},
		"by a retry that comes after the deadline": func(base setup) {
			s := base.shop(finishWithin(time.Nanosecond))
			s.leaveOwed("k", "tea")
			s.fails(core.ErrOutcomeUnknown, "k", s.buying("tea"))
			equal(s, "parked", s.owes("tea").Parked, true)
			equal(s, "attempts", s.attempted(), 1)
		},
		"at once under RefuseAbandoned, if it fails": func(base setup) {
			s := base.shop(func(c *core.Config) { c.RefuseAbandoned = true })
			s.leaveOwed("k", "tea")
			equal(s, "parked", s.owes("tea").Parked, true)
			equal(s, "the job's outcomes", s.outcomes(true), "parked")
			s.fails(core.ErrOutcomeUnknown, "k", s.never)
		},
		"at once under RefuseAbandoned, if its owner dies": func(base setup) {
			s := base.shop(finishAfter(time.Hour), func(c *core.Config) { c.RefuseAbandoned = true })
			s.dieInCharge("k", "tea")
			s.another(finishAfter(time.Millisecond)).finishing()
			testdb.Eventually(s, "it is parked", func() bool { return s.owes("tea").Parked })
			equal(s, "attempts", s.attempted(), 1)
		},
	})
}

func TestAJobOutlastsItsCallersKey(t *testing.T) {
	const brief = 200 * time.Millisecond
	allSetups.run(t, map[string]func(setup){
		"so a retry meets it however late, and another request does not": func(base setup) {
			s := base.shop(retention(brief))
			s.leaveOwed("k", "tea")
			s.leaveOwed("k", "tea")
			s.outlast()
			_, err := core.Do(s.Context(), s.engine, core.Call{Scope: s.Name(), Key: "k", Input: []byte("other")}, s.buying("jam"))
			is(s, err, core.ErrReused)
			s.gives("order of tea", "k", s.buying("tea"))
			s.charged("tea")
		},
		"also when it is parked": func(base setup) {
			s := base.shop(retention(brief), finishWithin(time.Nanosecond))
			s.declining.Store(true)
			s.answers(s.send("k", s.buying("tea"), 503), 503, "")
			is(s, s.finishNow(), core.ErrOutcomeUnknown)
			s.outlast()
			s.answers(s.send("k", failing, 422), 422, "") // a check above the job, which must not be stored
			s.answers(s.send("k", s.buying("tea"), 409), 409, "parked")
			equal(s, "attempts", s.attempted(), 1)
		},
		"until it has finished: then the key starts a new job": func(base setup) {
			s := base.shop(retention(brief))
			s.leaveOwed("k", "tea")
			testdb.Must(s, s.finishNow())
			s.outlast()
			s.gives("order of jam", "k", s.buying("jam"))
			s.charged("jam", "tea")
		},
		"and a key that outlasts its job does not start it again": func(base setup) {
			s := base.shop(retention(brief))
			lasting := s.with(retention(time.Hour)) // as one that retries keep extending
			lasting.fails(errWork, "has the result", then(s.buying("tea"), failing))
			s.declining.Store(true)
			lasting.fails(errProvider, "has not", s.buying("jam"))
			s.declining.Store(false)
			testdb.Must(s, s.finishNow())
			s.outlast()
			lasting.gives("order of tea", "has the result", s.buying("tea"))
			lasting.fails(core.ErrResultGone, "has not", s.buying("jam"))
			s.charged("jam", "tea")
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
