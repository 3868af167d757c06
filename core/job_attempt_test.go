package core_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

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
		"even if its lease has run out in the same process": func(base setup) {
			var claim core.Claim
			s := base.shop().hooking(func(c core.Claim, save func() error) error { claim = c; return save() })
			s.inCharge = func(ctx context.Context, _ string) error {
				s.inCharge, claim.Lease = nil, 0
				testdb.Must(s, s.config.Store.Renew(ctx, claim))
				is(s, s.finishNow(), core.ErrRunning)
				return nil
			}
			s.gives("order of tea", "k", s.buying("tea"))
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

// extending keeps an abandoned key for long, as retries that keep failing would.
type extending struct{ core.JobStore }

func (e extending) Renew(ctx context.Context, c core.Claim) error {
	c.Retention = time.Hour
	return e.JobStore.Renew(ctx, c)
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
			lasting := s.another(func(c *core.Config) { c.Store, c.Atomic = extending{c.Store.(core.JobStore)}, false })
			lasting.fails(errWork, "has the result", then(lasting.buying("tea"), failing))
			s.declining.Store(true)
			lasting.fails(errProvider, "has not", lasting.buying("jam"))
			s.declining.Store(false)
			testdb.Must(s, s.finishNow())
			s.outlast()
			lasting.gives("order of tea", "has the result", lasting.buying("tea"))
			lasting.fails(core.ErrResultGone, "has not", lasting.buying("jam"))
			s.charged("jam", "tea")
		},
	})
}
