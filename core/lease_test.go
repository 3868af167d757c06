package core_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// These tests run on synctest's clock, so a sleep takes no time. A retry loop
// that never ends fails the test, as a goroutine left in the bubble.

const leaseTime = 30 * time.Second

var errDisk = errors.New("disk full")

// rig is an engine on a store whose writes can be made to fail.
type rig struct {
	*memstore.Store
	t      *testing.T
	engine *core.Engine

	renewFails, saveFails, freeFails atomic.Pointer[error]
	writes                           atomic.Int64

	mu  sync.Mutex
	log bytes.Buffer
}

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Store: memstore.New(), t: t}
		r.engine = newEngine(t, core.Config{Store: r, Logger: slog.New(slog.NewTextHandler(r, nil)), Policy: core.Policy{Retention: time.Hour}})
		test(r)
	})
}

func (r *rig) unless(fails *atomic.Pointer[error], write func() error) error {
	r.writes.Add(1)
	if err := fails.Load(); err != nil {
		return *err
	}
	return write()
}

func (r *rig) Renew(ctx context.Context, c core.Claim) error {
	return r.unless(&r.renewFails, func() error { return r.Store.Renew(ctx, c) })
}

func (r *rig) Save(ctx context.Context, c core.Claim, response []byte) error {
	return r.unless(&r.saveFails, func() error { return r.Store.Save(ctx, c, response) })
}

func (r *rig) Free(ctx context.Context, c core.Claim) error {
	return r.unless(&r.freeFails, func() error { return r.Store.Free(ctx, c) })
}

func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

// logged wants a line that says what, and names the record for `idemkit show`.
func (r *rig) logged(what string) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	for line := range strings.Lines(r.log.String()) {
		if strings.Contains(line, what) && strings.Contains(line, fmt.Sprintf("key=k scope_hash=%x", core.HashScope("caller"))) {
			return
		}
	}
	r.t.Errorf("no line says %q and names the record:\n%s", what, &r.log)
}

// elsewhere bids for the key as another process would, which cannot know what
// is alive in this one.
func (r *rig) elsewhere(replaces int64, want core.State) core.Record {
	r.t.Helper()
	id := core.ID{Scope: core.HashScope("caller"), Key: "k"}
	record, err := r.Claim(r.t.Context(), core.Claim{ID: id, Owner: 2, Replaces: replaces, Lease: time.Hour, Retention: time.Hour})
	if err != nil || record.State != want {
		r.t.Fatalf("another process finds %q (%v), want %q", record.State, err, want)
	}
	return record
}

// during serves a request whose handler calls work.
func (r *rig) during(status int, work func()) answer {
	return sent{handler: func(context.Context, string) int { work(); return status }}.to(r.engine)
}

func (r *rig) retry(want core.Outcome) {
	r.t.Helper()
	sent{}.to(r.engine).is(r.t, want)
}

func (r *rig) fallsQuiet() {
	r.t.Helper()
	before := r.writes.Load()
	time.Sleep(10 * leaseTime)
	if extra := r.writes.Load() - before; extra != 0 {
		r.t.Errorf("the store got %d more writes", extra)
	}
}

// abandon leaves the key as a process that could not save would.
func (r *rig) abandon() {
	r.saveFails.Store(&core.ErrClosed)
	r.retry(core.SaveFailed)
	r.saveFails.Store(nil)
	r.elsewhere(0, core.Running)
	time.Sleep(leaseTime)
}

func TestLease(t *testing.T) {
	for name, test := range map[string]func(*rig){
		"it is renewed for as long as the handler runs": func(r *rig) {
			r.during(201, func() {
				for range 300 {
					time.Sleep(time.Second)
					r.elsewhere(0, core.Running)
				}
			}).is(r.t, core.Ran)
			r.fallsQuiet()
		},
		"a failed renewal is tried again before the lease ends": func(r *rig) {
			r.during(201, func() {
				r.renewFails.Store(&errDisk)
				time.Sleep(leaseTime * 5 / 6)
				r.renewFails.Store(nil)
				time.Sleep(leaseTime / 6)
				r.elsewhere(0, core.Running)
			}).is(r.t, core.Ran)
			r.logged("could not be renewed")
		},
		"a process does not take over its own live claim": func(r *rig) {
			r.renewFails.Store(&errDisk)
			r.during(201, func() {
				time.Sleep(2 * leaseTime)
				r.elsewhere(0, core.Abandoned)
				r.retry(core.StillRunning)
			}).is(r.t, core.Ran)
		},
		"a handler that was taken over answers, and leaves the new owner alone": func(r *rig) {
			r.renewFails.Store(&errDisk)
			got := r.during(201, func() {
				time.Sleep(2 * leaseTime)
				r.elsewhere(r.elsewhere(0, core.Abandoned).Owner, core.Claimed)
			}).is(r.t, core.SaveFailed)
			if got.Status != 201 || !errors.Is(got.Err, core.ErrClaimLost) {
				r.t.Errorf("got %d and %v", got.Status, got.Err)
			}
			r.logged("may have run twice")
			r.fallsQuiet()
			r.elsewhere(0, core.Running)
		},
		"a failed save holds the key until it lands": func(r *rig) {
			r.saveFails.Store(&errDisk)
			r.retry(core.SaveFailed)
			r.logged("not saved")
			time.Sleep(10 * leaseTime)
			r.elsewhere(0, core.Running)
			r.saveFails.Store(nil)
			time.Sleep(2 * time.Second)
			r.retry(core.Replayed)
			r.logged("landed=true")
			r.fallsQuiet()
		},
		"a delayed save that loses its key says so": func(r *rig) {
			r.saveFails.Store(&errDisk)
			r.retry(core.SaveFailed)
			r.saveFails.Store(&core.ErrClaimLost)
			time.Sleep(2 * time.Second)
			r.logged("may have run twice")
			r.fallsQuiet()
		},
		"a save is given up once its record would have expired": func(r *rig) {
			r.saveFails.Store(&errDisk)
			r.retry(core.SaveFailed)
			time.Sleep(time.Hour + 2*leaseTime)
			r.logged("landed=false")
			r.fallsQuiet()
		},
		"a closed store leaves the key abandoned": func(r *rig) {
			r.abandon()
			r.logged("store was closed")
			r.fallsQuiet()
			r.retry(core.Refused)
		},
		"a failed free is retried": func(r *rig) {
			r.freeFails.Store(&errDisk)
			r.during(500, func() {}).is(r.t, core.Freed)
			r.logged("could not be freed")
			r.retry(core.StillRunning)
			r.freeFails.Store(nil)
			time.Sleep(2 * time.Second)
			r.retry(core.Ran)
		},
		"a rerun that is not stored leaves the key abandoned": func(r *rig) {
			r.abandon()
			r.engine = newEngine(r.t, core.Config{Store: r, RerunAbandoned: true})
			r.during(500, func() { time.Sleep(leaseTime / 3) }).is(r.t, core.Freed)
			r.fallsQuiet()
			sent{body: "another"}.to(r.engine).is(r.t, core.Reused)
			r.retry(core.TakenOver)
		},
		"only so many responses wait for their saves": func(r *rig) {
			do := func(key string, meanwhile func()) error {
				_, err := core.Do(r.t.Context(), r.engine, core.Call{Scope: "s", Key: key}, func(context.Context) (string, error) {
					meanwhile()
					return strings.Repeat("x", 7<<20), nil
				})
				return err
			}
			r.saveFails.Store(&errDisk)
			admitted := 0
			testdb.Must(r.t, do("in flight", func() {
				for admitted < 20 && do(fmt.Sprint(admitted), func() {}) == nil {
					admitted++
				}
			}))
			if admitted != 10 { // 64 MiB, and the one that passes it
				r.t.Errorf("%d were admitted", admitted)
			}
			r.retry(core.Refused)
			r.saveFails.Store(nil)
			time.Sleep(2 * time.Second)
			testdb.Must(r.t, do("0", func() { r.t.Error("it ran again") }))
			is(r.t, do("in flight", func() { r.t.Error("it ran again") }), core.ErrResultGone)
			r.retry(core.Ran)
		},
		"only so many frees are retried": func(r *rig) {
			r.freeFails.Store(&errDisk)
			for i := range 5000 {
				_, _ = core.Do(r.t.Context(), r.engine, core.Call{Scope: "s", Key: fmt.Sprint(i)}, failing)
			}
			r.freeFails.Store(nil)
			before := r.writes.Load()
			time.Sleep(time.Second)
			equal(r.t, "retried frees", r.writes.Load()-before, 4096) // 64 MiB, at 16 KiB each
			r.fallsQuiet()
		},
		"retention counts from the save": func(r *rig) {
			r.during(201, func() { time.Sleep(time.Hour) }).is(r.t, core.Ran)
			time.Sleep(time.Hour - time.Nanosecond)
			r.retry(core.Replayed)
			time.Sleep(time.Nanosecond)
			r.retry(core.Ran)
		},
	} {
		t.Run(name, func(t *testing.T) { withRig(t, test) })
	}
}

func TestAnOutageIsLoggedOnceASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		engine := newEngine(t, core.Config{Store: holding{err: errDisk}, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		for range 30 {
			sent{}.to(engine).is(t, core.Refused)
			time.Sleep(100 * time.Millisecond)
		}
		if text := log.String(); strings.Count(text, "disk full") != 3 || strings.Contains(text, "caller") {
			t.Errorf("want three lines, without the scope:\n%s", text)
		}
	})
}
