package core_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
	"github.com/idemkit/idemkit/core/steptest"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// mortal is the store as one process sees it. Once that is dead its writes are lost,
// and its leases run out at once.
type mortal struct {
	core.JobStore
	dead *atomic.Bool
}

func (m mortal) SaveJob(ctx context.Context, c core.Claim, seed []byte, schedule core.Schedule) error {
	if m.dead.Load() {
		return core.ErrClosed
	}
	return m.JobStore.SaveJob(ctx, c, seed, schedule)
}

// dieInCharge makes a checkout whose process dies just after the charge.
func (s shop) dieInCharge(key, cart string) {
	s.Helper()
	dead := new(atomic.Bool)
	doomed := s.another(func(c *core.Config) { c.Store, c.Atomic = mortal{c.Store.(core.JobStore), dead}, false })
	s.inCharge = func(context.Context, string) error { dead.Store(true); return errWork }
	doomed.fails(errWork, key, doomed.buying(cart))
	s.inCharge = nil
}

// flaky is a store that cannot list jobs while it is down.
type flaky struct {
	core.JobStore
	down    *atomic.Bool
	refused chan struct{}
}

func (f flaky) DueJobs(ctx context.Context, name string, limit int) ([]core.JobRecord, error) {
	if f.down.Load() {
		select {
		case f.refused <- struct{}{}:
		default:
		}
		return nil, errDisk
	}
	return f.JobStore.DueJobs(ctx, name, limit)
}

// areAbout checks waits against their lengths before jitter, allowing for a poll or a slow test.
func areAbout(t testing.TB, got []time.Duration, want ...time.Duration) {
	t.Helper()
	equal(t, "the number of waits", len(got), len(want))
	for i, wait := range want {
		if (got[i] - wait).Abs() > wait/4+wait/20 {
			t.Fatalf("the waits are %v, want each within a quarter of %v", got, want)
		}
	}
}

func TestFinish(t *testing.T) {
	allSetups.run(t, map[string]func(setup){
		"completes in another process what failed, or lost its owner": func(base setup) {
			s := base.shop(finishAfter(time.Millisecond))
			s.leaveOwed("failed", "jam")
			s.dieInCharge("died", "tea")
			s.another().finishing()
			s.awaitFinished()
			s.charged("jam", "tea")
			s.holds(2)
		},
		"stores a doubled wait before each attempt": func(base setup) {
			s := base.shop(finishAfter(3 * time.Minute))
			var waits []time.Duration
			s.inCharge = func(context.Context, string) error {
				waits = append(waits, s.schedule().DueIn)
				return errWork
			}
			s.fails(errWork, "k", s.buying("tea"))
			for range 3 {
				is(s, s.finishNow(), errWork)
			}
			areAbout(s, waits, 3*time.Minute, 6*time.Minute, 10*time.Minute, 10*time.Minute)
			equal(s, "attempts", s.owes("tea").Attempts, 4)
			equal(s, "log lines", s.logged("a job failed", errWork.Error(), "key=k"), 3)
		},
		"recovers a panic, and tries again": func(base setup) {
			s := base.shop(finishAfter(time.Millisecond))
			s.leaveOwed("k", "tea")
			var once sync.Once
			s.inCharge = func(context.Context, string) error { once.Do(func() { panic("on purpose") }); return nil }
			s.finishing()
			s.awaitFinished()
			testdb.Eventually(s, "it is logged", func() bool { return s.logged("level=ERROR", "panicked", "on purpose") == 1 })
		},
		"outlasts a store that is down": func(base setup) {
			s := base.shop(finishAfter(time.Millisecond))
			s.leaveOwed("k", "tea")
			store := flaky{s.config.Store.(core.JobStore), new(atomic.Bool), make(chan struct{})}
			store.down.Store(true)
			s.another(func(c *core.Config) { c.Store, c.Atomic = store, false }).finishing()
			<-store.refused
			<-store.refused
			store.down.Store(false)
			s.awaitFinished()
			equal(s, "it was logged", s.logged("level=ERROR", errDisk.Error()) > 0, true)
		},
		"runs a bounded number at once, and a name that hangs starves no other": func(base setup) {
			const bound, jobs = 32, 40
			s := base.shop(finishAfter(time.Millisecond))
			for i := range jobs {
				s.leaveOwed(fmt.Sprint(i), "tea")
			}
			entered, release := s.hold()
			defer release()
			s.finishing()
			for range bound {
				<-entered
			}
			finished := make(chan struct{})
			late := core.NewJob(s.engine, s.Name()+" late", func(ctx context.Context, _ string) (string, error) {
				if core.Rerun(ctx) {
					close(finished)
					return "", nil
				}
				return step("a", failing)(ctx)
			})
			s.fails(errWork, "late", func(ctx context.Context) (string, error) { return late.Run(ctx, "") })
			<-finished
			equal(s, "attempts", s.attempted(), jobs+bound)
			release()
			s.awaitFinished()
		},
		"takes back an attempt that a shutdown kept from starting": func(base setup) {
			s := base.shop()
			s.leaveOwed("k", "tea")
			ctx, shutDown := context.WithCancel(s.Context())
			stopping := s.hooking(func(_ core.Claim, save func() error) error { shutDown(); return save() })
			is(s, steptest.Finish(ctx, stopping.engine), context.Canceled)
			equal(s, "attempts, made and stored", fmt.Sprint(s.attempted(), s.schedule().Attempts, s.schedule().Backoff), "1 1 10s")
		},
		"returns once its context has ended and its attempts have returned": func(base setup) {
			s := base.shop(finishAfter(time.Millisecond), func(c *core.Config) { c.Lease, c.TxTimeout = 1500*time.Millisecond, 0 })
			s.leaveOwed("k", "tea")
			entered, returned := make(chan struct{}), new(atomic.Bool)
			s.inCharge = func(ctx context.Context, _ string) error {
				close(entered)
				<-ctx.Done()
				time.Sleep(20 * time.Millisecond)
				returned.Store(true)
				return ctx.Err()
			}
			stop := s.finishing()
			<-entered
			stop()
			equal(s, "the attempt has returned", returned.Load(), true)
			s.inCharge = nil
			s.gives("order of tea", "k", s.buying("tea"))
		},
	})
}

func TestFinishKeepsToTheDefaultTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start := setup{T: t, config: core.Config{Store: memstore.New()}}.shop(), time.Now()
		var starts []time.Duration
		s.inCharge = func(context.Context, string) error {
			starts = append(starts, time.Since(start))
			time.Sleep(time.Minute) // The wait counts from the failure.
			return errWork
		}
		s.fails(errWork, "k", s.buying("tea"))
		stop := s.finishing()
		time.Sleep(5*time.Hour + time.Minute + time.Second)
		stop()
		equal(t, "parked", s.owes("tea").Parked, true)
		var waits []time.Duration
		for i := range 8 {
			waits = append(waits, starts[i+1]-starts[i]-time.Minute)
		}
		const first = 10 * time.Second
		areAbout(t, waits, first, 2*first, 4*first, 8*first, 16*first, 32*first, 10*time.Minute, 10*time.Minute)
		if last := starts[len(starts)-1]; last > 5*time.Hour || last < 5*time.Hour-14*time.Minute {
			t.Errorf("the last attempt started after %v", last)
		}
	})
}

func TestFinishEndsWhenItsStoreIsClosed(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		store, err := db.Connect()
		testdb.Must(t, err)
		s := setup{T: t, config: core.Config{Store: store}}.shop(finishAfter(time.Millisecond))
		returned := make(chan error)
		go func() { returned <- s.engine.Finish(t.Context()) }()
		testdb.Must(t, store.Close())
		is(t, <-returned, core.ErrClosed)
	})
}
