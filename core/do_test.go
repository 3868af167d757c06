package core_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// down is a store that takes no claim.
type down struct{ core.Store }

func (down) Claim(context.Context, core.Claim) (core.Record, error) { return core.Record{}, errDisk }

func TestDo(t *testing.T) {
	allSetups.run(t, map[string]func(setup){
		"a result is returned to every later call": func(s setup) {
			for _, key := range []string{"k", "é\n\x00'", strings.Repeat("🔑", 255)} {
				s.gives(key, key, then(s.writing, func(ctx context.Context) (string, error) { return core.Key(ctx), nil }))
				s.gives(key, key, s.never)
			}
			s.holds(3)
		},
		"an error, a panic or Discard stores nothing": func(s setup) {
			_, err := s.do("k", then(s.writing, failing))
			equal(s, "the error", err, errWork)
			stripe := s.with(func(c *core.Config) { c.Policy, c.RefuseAbandoned = core.Stripe(), true }) // Only Retention applies.
			panics(s, func() {
				_, _ = stripe.do("k", then(s.writing, func(context.Context) (string, error) { panic("on purpose") }))
			})
			stripe.gives("sent", "k", then(s.writing, func(ctx context.Context) (string, error) {
				core.Discard(ctx)
				return "sent", nil
			}))
			s.holds(0)
			stripe.gives("kept", "k", returning("kept"))
		},
		"each refusal has its error": func(s setup) {
			s.gives("outer", "k", func(context.Context) (string, error) {
				s.fails(core.ErrRunning, "k", s.never)
				return "outer", nil
			})
			_, err := core.Do(s.Context(), s.engine, core.Call{Scope: s.Name(), Key: "k", Input: []byte(" ")}, s.never)
			is(s, err, core.ErrReused)
			_, err = core.Do(s.Context(), s.engine, s.call("k"), func(context.Context) (int, error) { return 0, errWork })
			is(s, err, core.ErrResultGone) // The stored text is no int.
			broken := s.with(func(c *core.Config) { c.Store, c.Atomic = down{c.Store}, false })
			broken.fails(core.ErrUnavailable, "new", s.never)
			broken.fails(errDisk, "new", s.never)
		},
		"work whose result cannot be stored does not run again": func(s setup) {
			small := s.with(func(c *core.Config) { c.MaxResponseBytes = 4 })
			small.gives("large", "large", returning("large"))
			small.fails(core.ErrResultGone, "large", s.never)
			_, err := core.Do(s.Context(), s.engine, s.call("NaN"), func(context.Context) (float64, error) { return math.NaN(), nil })
			testdb.Names(s, err, "does not encode")
			s.fails(core.ErrResultGone, "NaN", s.never)
		},
		"Observe, Result and Rerun work as in a request": func(s setup) {
			var observed core.Event
			s = s.with(func(c *core.Config) { c.Observe = func(_ context.Context, e core.Event) { observed = e } })
			rerun := func(ctx context.Context) (string, error) { return fmt.Sprint(core.Rerun(ctx)), nil }
			for _, c := range []struct {
				fn     work
				result string
				want   core.Event
			}{
				{step("a", failing), "", core.Event{Outcome: core.Freed, HandlerErr: errWork, HalfDone: true}},
				{rerun, "true", core.Event{Outcome: core.TakenOver, Resumed: true}},
				{s.never, "true", core.Event{Outcome: core.Replayed}},
			} {
				ctx := core.Watch(s.Context())
				result, _ := core.Do(ctx, s.engine, s.call("k"), c.fn)
				got, _ := core.Result(ctx)
				c.want.Key, c.want.Scope, c.want.StoreTime = "k", core.HashScope(s.Name()), got.StoreTime
				equal(s, "the result", result, c.result)
				equal(s, "Result", got, c.want)
				equal(s, "Observe", observed, c.want)
			}
		},
		"a duplicate waits, until its context ends": func(s setup) {
			s = s.with(func(c *core.Config) { c.Wait = time.Hour })
			waited := make(chan string)
			s.gives("first", "k", func(context.Context) (string, error) {
				go func() {
					result, _ := s.do("k", s.never)
					waited <- result
				}()
				ctx, cancel := context.WithTimeout(s.Context(), 20*time.Millisecond)
				defer cancel()
				_, err := core.Do(ctx, s.engine, s.call("k"), s.never)
				is(s, err, core.ErrRunning)
				return "first", nil
			})
			equal(s, "the duplicate's result", <-waited, "first")
		},
		"cancelling reaches the work but not the save": func(s setup) {
			ctx, cancel := context.WithCancel(s.Context())
			_, err := core.Do(ctx, s.engine, s.call("k"), then(s.writing, func(ctx context.Context) (string, error) {
				cancel()
				return ctx.Err().Error(), nil
			}))
			testdb.Must(s, err)
			s.gives("context canceled", "k", s.never)
			s.holds(1)
		},
		"a Do inside another has a transaction and a result of its own": func(s setup) {
			inner := func(fn work) work {
				return func(ctx context.Context) (string, error) { return core.Do(ctx, s.engine, s.call("inner"), fn) }
			}
			ctx := core.Watch(s.Context())
			_, err := core.Do(ctx, s.engine, s.call("outer"), then(inner(then(step("a", s.writing), s.writing)), s.writing, failing))
			is(s, err, errWork)
			event, _ := core.Result(ctx)
			equal(s, "the watched key", event.Key, "outer")
			s.holds(2)
			s.gives("written", "outer", step("a", inner(s.never)))
		},
	})
}

func TestDoInAtomicMode(t *testing.T) {
	atomicSetups.run(t, map[string]func(setup){
		"a result that cannot be stored rolls back": func(s setup) {
			_, err := s.with(func(c *core.Config) { c.MaxResponseBytes = 4 }).do("k", s.writing)
			testdb.Names(s, err, "MaxResponseBytes")
			s.gives("written", "k", s.writing)
			s.holds(1)
		},
		"a commit that fails is no success": func(s setup) {
			hasty := s.with(func(c *core.Config) { c.TxTimeout = 10 * time.Millisecond })
			hasty.fails(core.ErrUnavailable, "k", func(ctx context.Context) (string, error) {
				tx, err := core.Tx(ctx)
				for ; err == nil; time.Sleep(time.Millisecond) {
					_, err = tx.ExecContext(ctx, `INSERT INTO ledger VALUES ($1)`, s.Name())
				}
				return "ignored the error", nil
			})
			s.holds(0)
		},
		"inside an open transaction it never waits for it": func(s setup) {
			s = s.with(func(c *core.Config) { c.Lease = 6 * time.Hour }) // so that a wait would hang the test
			s.gives("outer", "outer", then(s.writing, func(ctx context.Context) (string, error) {
				_, err := core.Do(ctx, s.engine, s.call("inner"), s.writing)
				equal(s, fmt.Sprint("the inner call fails: ", err), errors.Is(err, core.ErrUnavailable), !s.database.IsPostgres())
				return "outer", nil
			}))
			s.holds(map[bool]int{false: 1, true: 2}[s.database.IsPostgres()])
		},
	})
}

func TestABadCallIsNamed(t *testing.T) {
	s := setup{T: t}.with(func(*core.Config) {})
	for says, call := range map[string]core.Call{
		"Call.Scope": {Key: "k"}, "Call.Key": {Scope: "s"}, "255 characters, not 256": {Scope: "s", Key: strings.Repeat("é", 256)},
	} {
		_, err := core.Do(t.Context(), s.engine, call, s.never)
		testdb.Names(t, err, says)
	}
	_, err := core.Do(t.Context(), nil, s.call("k"), s.never)
	testdb.Names(t, err, "core.New")
}

func TestTxTellsNoRequestFromAFailedBegin(t *testing.T) {
	_, err := core.Tx(t.Context())
	is(t, err, core.ErrNoRequest)
	store := testdb.SQLite(t).Open(t)
	s := setup{T: t}.with(func(c *core.Config) { c.Store, c.Atomic = store, true })
	s.fails(core.ErrBeginFailed, "k", func(ctx context.Context) (string, error) {
		testdb.Must(t, store.Close())
		_, err := core.Tx(ctx)
		return "", err
	})
}
