package core_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
	"github.com/idemkit/idemkit/core/steptest"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// inFakeTime runs a test on a shop with the default times.
func inFakeTime(t *testing.T, test func(shop)) {
	synctest.Test(t, func(t *testing.T) { test(setup{T: t, config: core.Config{Store: memstore.New()}}.shop()) })
}

func hanging(ctx context.Context, _ string) error {
	<-ctx.Done()
	return ctx.Err()
}

func jobTimeout(d time.Duration) func(*core.Config) {
	return func(c *core.Config) { c.JobTimeout = d }
}

func TestAnAttemptsContextEnds(t *testing.T) {
	allSetups.run(t, map[string]func(setup){
		"at JobTimeout, so that hung calls stop no other job": func(base setup) {
			const jobs = 33
			s := base.shop(finishAfter(time.Millisecond))
			for i := range jobs {
				s.leaveOwed(fmt.Sprint(i), "tea")
			}
			var calls, timeouts atomic.Int64
			s.inCharge = func(ctx context.Context, cart string) error {
				if calls.Add(1) >= jobs {
					return nil
				}
				if err := hanging(ctx, cart); errors.Is(err, context.DeadlineExceeded) {
					timeouts.Add(1)
				}
				return ctx.Err()
			}
			s.another(jobTimeout(300 * time.Millisecond)).finishing()
			s.awaitFinished()
			equal(s, "attempts that timed out", timeouts.Load(), jobs-1)
			s.holds(jobs)
		},
		"at the job's deadline, also in Run": func(base setup) {
			s := base.shop(finishWithin(20 * time.Millisecond))
			s.inCharge = hanging
			s.fails(context.DeadlineExceeded, "k", s.buying("tea"))
		},
		"and one that runs on is logged": func(base setup) {
			s := base.shop(jobTimeout(10 * time.Millisecond))
			s.beforeSteps = func(context.Context, string) error {
				testdb.Eventually(s, "it is logged", func() bool { return s.logged("level=ERROR", "still running after its context", "key=k") == 1 })
				return errWork
			}
			s.fails(errWork, "k", s.buying("tea"))
		},
	})
}

func TestAnAttemptHasFiveMinutes(t *testing.T) {
	inFakeTime(t, func(s shop) {
		s.inCharge = hanging
		start := time.Now()
		s.fails(context.DeadlineExceeded, "k", s.buying("tea"))
		equal(s, "its time", time.Since(start), 5*time.Minute)
		time.Sleep(time.Minute)
		equal(s, "errors in the log", s.logged("level=ERROR"), 0)
	})
}

func TestSevenHoursOfDowntimeCallNoProviderAgain(t *testing.T) {
	inFakeTime(t, func(s shop) {
		s.leaveOwed("job", "tea")
		s.leaveHalfDone("plain")
		time.Sleep(7 * time.Hour)
		s.inCharge = func(ctx context.Context, _ string) error { return second(s.never(ctx)) }
		is(s, s.finishNow(), core.ErrOutcomeUnknown)
		s.fails(core.ErrOutcomeUnknown, "plain", then(reserve, step("charge", s.never)))
		equal(s, "log lines", s.logged("is parked"), 2)
	})
}

func TestAShutdownGivesAttemptsAThirdOfTheLease(t *testing.T) {
	inFakeTime(t, func(s shop) {
		s.leaveOwed("quick", "jam")
		s.leaveOwed("hung", "tea")
		time.Sleep(time.Minute)
		entered := make(chan struct{})
		s.inCharge = func(ctx context.Context, cart string) error {
			entered <- struct{}{}
			if cart == "tea" {
				return hanging(ctx, cart)
			}
			time.Sleep(9 * time.Second)
			return ctx.Err()
		}
		stop := s.finishing()
		<-entered
		<-entered
		start := time.Now()
		stop()
		equal(s, "the shutdown took", time.Since(start), 10*time.Second)
		s.owes("tea")
		equal(s, "attempts", s.attempted(), 4)
	})
}

func TestClosingTheStoreEndsEveryAttempt(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		store, err := db.Connect()
		testdb.Must(t, err)
		s := setup{T: t, config: core.Config{Store: store, Lease: time.Hour, JobTimeout: time.Hour}}.shop(finishAfter(time.Millisecond))
		for i := range 40 {
			s.leaveOwed(fmt.Sprint(i), "tea")
		}
		entered := make(chan struct{}, 40)
		s.inCharge = func(ctx context.Context, cart string) error { entered <- struct{}{}; return hanging(ctx, cart) }
		var returned atomic.Bool
		go func() { returned.Store(errors.Is(s.engine.Finish(t.Context()), core.ErrClosed)) }()
		for range 32 {
			<-entered
		}
		testdb.Must(t, store.Close())
		testdb.Eventually(t, "Finish has returned ErrClosed", returned.Load)
	})
}

func TestJobsThatFailTogetherReturnSpreadOut(t *testing.T) {
	inFakeTime(t, func(s shop) {
		for i := range 200 {
			s.leaveOwed(fmt.Sprint(i), "tea")
		}
		var waits []time.Duration
		for record, err := range s.config.Store.(core.JobStore).OwedJobs(s.Context(), s.Name()) {
			testdb.Must(s, err)
			waits = append(waits, record.Schedule.DueIn)
		}
		least, most := slices.Min(waits), slices.Max(waits)
		if least < 7500*time.Millisecond || least > 8500*time.Millisecond || most < 11500*time.Millisecond || most > 12500*time.Millisecond {
			s.Errorf("the waits run from %v to %v, want 7.5s to 12.5s", least, most)
		}
	})
}

func TestAJobThatKillsItsProcessLetsTheOthersFinish(t *testing.T) {
	inFakeTime(t, func(s shop) {
		s.leaveOwed("poison", "poison")
		for i := range 10 {
			s.leaveOwed(fmt.Sprint(i), "tea")
		}
		for range 5 { // Each process starts once every job is due, so no jitter keeps them apart.
			time.Sleep(15 * time.Minute)
			life, kill := context.WithCancel(s.Context())
			dead := new(atomic.Bool)
			s.inCharge = func(_ context.Context, cart string) error {
				if cart == "poison" {
					time.Sleep(100 * time.Millisecond)
					dead.Store(true)
					kill()
				} else {
					time.Sleep(time.Second)
				}
				if dead.Load() {
					return errWork
				}
				return nil
			}
			testdb.Must(s, s.another(func(c *core.Config) { c.Store = mortal{s.config.Store.(core.JobStore), dead} }).engine.Finish(life))
		}
		s.owes("poison")
	})
}

func TestFinishHoldsOnlySoMuchInput(t *testing.T) {
	if testing.Short() {
		t.Skip("it stores 36 MiB in each store")
	}
	allSetups.run(t, map[string]func(setup){
		"of large jobs": func(base setup) {
			s, large := base.shop(finishAfter(time.Millisecond)), strings.Repeat("x", 3<<20)
			var running, most atomic.Int64
			job := core.NewJob(s.engine, s.Name()+" large", func(ctx context.Context, _ string) (string, error) {
				if !core.Rerun(ctx) {
					return step("a", failing)(ctx)
				}
				defer running.Add(-1)
				if n := running.Add(1); n > 10 {
					most.Store(n)
				}
				time.Sleep(500 * time.Millisecond) // for others to start beside it
				return "", nil
			})
			for i := range 12 {
				s.fails(errWork, fmt.Sprint(i), func(ctx context.Context) (string, error) { return job.Run(ctx, large) })
			}
			s.finishing()
			testdb.Eventually(s, "all have finished", func() bool {
				s.mu.Lock()
				defer s.mu.Unlock()
				return len(s.events) == 3*12
			})
			equal(s, "attempts at once, if over 32 MiB", most.Load(), 0)
		},
	})
}

// errorList is an error that == cannot compare.
type errorList []string

func (l errorList) Error() string { return strings.Join(l, ", ") }

func TestAJobCanAsk(t *testing.T) {
	errMismatch := errors.New("the provider knows this key with other parameters")
	allSetups.run(t, map[string]func(setup){
		"to be parked, from a step or before any": func(base setup) {
			for _, inStep := range []bool{true, false} {
				s := base.shop()
				s.checkout = core.NewJob(s.engine, fmt.Sprint(s.Name(), inStep), s.checkOut)
				hook := &s.beforeSteps
				if inStep {
					hook = &s.inCharge
				}
				*hook = func(context.Context, string) error { return fmt.Errorf("charge: %w", core.Park(errMismatch)) }
				_, err := s.do(fmt.Sprint(inStep), s.buying("tea"))
				is(s, err, errMismatch)
				is(s, err, core.ErrOutcomeUnknown)
				equal(s, "the reason", s.owes("tea").Reason, errMismatch.Error())
				s.fails(core.ErrOutcomeUnknown, fmt.Sprint(inStep), ignoringErrors(s.buying("tea")))
				testdb.Must(s, s.finishNow())
				equal(s, "attempts", s.attempted(), 1)
			}
		},
		"whatever the type of its error, and its key is kept": func(base setup) {
			s := base.shop()
			s.beforeSteps = func(context.Context, string) error { return core.Park(errorList{"a", "b"}) }
			s.fails(core.ErrOutcomeUnknown, "k", s.buying("tea"))
			equal(s, "the reason", s.owes("tea").Reason, "a, b")
			testdb.Expect(s, s.config.Store, core.Claim{ID: s.call("k").ID(), Owner: 1}, core.Abandoned)
		},
		"with a reason that is sealed, and cut short": func(base setup) {
			s := base.under("a").shop()
			s.inCharge = func(context.Context, string) error { return core.Park(errors.New("Ann" + strings.Repeat("é", 5000))) }
			s.fails(core.ErrOutcomeUnknown, "k", s.buying("tea"))
			equal(s, "the reason", s.owes("tea").Reason, "Ann"+strings.Repeat("é", 1022))
			equal(s, "it is stored in the clear", strings.Contains(s.schedule().Reason, "Annéé"), false)
			equal(s, "log lines with it", s.logged("Ann"), 0)
		},
		"but no other error's text is stored": func(base setup) {
			s := base.shop(func(c *core.Config) { c.RefuseAbandoned = true })
			s.leaveOwed("k", "tea")
			s.parkedBecause("RefuseAbandoned")
			equal(s, "it has the error", bytes.Contains([]byte(s.schedule().Reason), []byte(errProvider.Error())), false)
		},
		"to wait longer, though not past its deadline": func(base setup) {
			s := base.shop()
			for wait, want := range map[time.Duration][2]time.Duration{time.Hour: {59, 75}, 100 * time.Hour: {299, 301}} {
				s.inCharge = func(context.Context, string) error { return core.RetryAfter(errProvider, wait) }
				s.fails(errProvider, "k", s.buying("tea"))
				if due := s.schedule().DueIn; due < want[0]*time.Minute || due > want[1]*time.Minute {
					s.Errorf("after asking for %v it is due in %v", wait, due)
				}
			}
		},
	})
}

func TestACallsRetentionAppliesToItsJobs(t *testing.T) {
	const month = 31 * 24 * time.Hour
	allSetups.run(t, map[string]func(setup){
		"whoever finishes them": func(base setup) {
			s := base.shop(retention(50 * time.Millisecond))
			monthly := func(key string, fn work) (string, error) {
				return core.Do(s.Context(), s.engine, core.Call{Scope: s.Name(), Key: key, Retention: month}, fn)
			}
			testdb.Must(s, second(monthly("plain", returning("billed"))))
			s.declining.Store(true)
			is(s, second(monthly("job", s.buying("tea"))), errProvider)
			s.declining.Store(false)
			testdb.Must(s, s.finishNow())
			s.outlast()
			s.gives("billed", "plain", s.never)
			s.gives("order of tea", "job", s.buying("tea"))
			if s.config.Atomic {
				testdb.Must(s, second(monthly("queues", s.queuing("jam"))))
				jobs, err := s.sql.JobsOf(s.Context(), s.owes("jam").ID)
				testdb.Must(s, err)
				equal(s, "a queued job's retention", jobs[0].Retention, month)
			}
			_, err := core.Do(s.Context(), s.engine, core.Call{Scope: "s", Key: "k", Retention: -1}, s.never)
			testdb.Names(s, err, "Call.Retention")
		},
	})
}

func TestAStopThatIsNeverReachedFailsTheTest(t *testing.T) {
	s := setup{T: t, config: core.Config{Store: memstore.New()}}.shop()
	func() {
		defer func() { testdb.Names(t, fmt.Errorf("%v", recover()), `"chrage"`) }()
		_, _ = core.Do(steptest.StopAfter(t.Context(), "chrage"), s.engine, s.call("k"), s.buying("tea"))
	}()
	testdb.Names(t, s.finishNow(), `"chrage"`) // in case the app's recovery had taken the panic
	s.leaveOwed("other", "jam")
	testdb.Names(t, steptest.Finish(steptest.StopAfter(t.Context(), "mail"), s.engine), `"mail"`)
}
