package core_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

func (s shop) looksUp(key string, want core.KeyStatus) {
	s.Helper()
	got, err := s.engine.Lookup(s.Context(), s.Name(), key)
	testdb.Must(s, err)
	equal(s, "the status of "+key, got, want)
}

func (s shop) withdrawing(key string) core.KeyState {
	s.Helper()
	status, err := s.engine.Withdraw(s.Context(), s.Name(), key)
	testdb.Must(s, err)
	return status.State
}

// staysAs checks a key's state, and that a withdrawal leaves it so.
func (s shop) staysAs(key string, want core.KeyState) {
	s.Helper()
	equal(s, "the answer to withdrawing "+key, s.withdrawing(key), want)
	s.looksUp(key, core.KeyStatus{State: want})
}

func (s shop) result(key string) (string, error) {
	return s.checkout.Result(s.Context(), s.Name(), key)
}

func TestWhatBecameOfAKey(t *testing.T) {
	allSetups.run(t, map[string]func(setup){
		"it follows a checkout that the server finishes": func(base setup) {
			s := base.under("a").shop()
			s.looksUp("k", core.KeyStatus{State: core.KeyUnknown})
			is(s, second(s.result("k")), core.ErrNotFound)
			s.inCharge = func(context.Context, string) error { s.staysAs("k", core.KeyRunning); return errProvider }
			s.answers(s.send("k", s.buying("tea"), 503), 503, "")
			s.staysAs("k", core.KeyPending)
			is(s, second(s.result("k")), core.ErrRunning)
			s.inCharge = nil
			testdb.Must(s, s.finishNow())
			s.staysAs("k", core.KeyDone)
			result, err := s.result("k")
			equal(s, "the result", result, "order of tea")
			testdb.Must(s, err)
			s.answers(s.send("k", s.buying("tea"), 0), 201, "order of tea")
			s.looksUp("k", core.KeyStatus{State: core.KeyDone, Status: 201})
			is(s, second(s.checkout.Result(s.Context(), "another caller", "k")), core.ErrNotFound)
		},
		"it is pending behind a stored answer, and after the key has expired": func(base setup) {
			s := base.shop(retention(100 * time.Millisecond))
			s.declining.Store(true)
			s.answers(s.send("k", ignoringErrors(s.buying("tea")), 0), 201, "")
			s.staysAs("k", core.KeyPending)
			s.outlast()
			s.staysAs("k", core.KeyPending)
		},
		"it is parked with its job": func(base setup) {
			s := base.shop()
			s.inCharge = func(context.Context, string) error { return core.Park(errProvider) }
			s.answers(s.send("k", s.buying("tea"), 503), 503, "")
			s.staysAs("k", core.KeyParked)
			is(s, second(s.result("k")), core.ErrOutcomeUnknown)
			if s.sql != nil {
				testdb.Must(s, s.sql.Admin().Cancel(s.Context(), s.owes("tea").ID))
				s.staysAs("k", core.KeyCancelled)
				is(s, second(s.result("k")), core.ErrCancelled)
			}
		},
		"it is interrupted after a step": func(base setup) {
			s := base.shop()
			s.answers(s.send("k", then(reserve, failing), 503), 503, "")
			s.staysAs("k", core.KeyInterrupted)
		},
		"a key that is unknown can be withdrawn, twice": func(base setup) {
			s := base.shop()
			s.answers(s.send("freed", failing, 503), 503, "")
			for _, key := range []string{"new", "freed"} {
				equal(s, "the state", s.withdrawing(key), core.KeyCancelled)
				s.staysAs(key, core.KeyCancelled)
				s.answers(s.send(key, s.never, 0), 410, "cancelled")
				is(s, second(s.result(key)), core.ErrCancelled)
			}
			s.gives("apart", "new", returning("apart"))
		},
		"a key whose process died can be withdrawn only in atomic mode": func(base setup) {
			s := base.shop()
			claim := s.dieIn(func(doomed shop) { doomed.send("k", failing, 503) })
			if !s.config.Atomic {
				s.staysAs("k", core.KeyParked)
				s.another(func(c *core.Config) { c.RerunAbandoned = true }).staysAs("k", core.KeyInterrupted)
				return
			}
			s.looksUp("k", core.KeyStatus{State: core.KeyInterrupted})
			equal(s, "the state", s.withdrawing("k"), core.KeyCancelled)
			is(s, s.config.Store.Save(s.Context(), claim, nil), core.ErrClaimLost)
			s.answers(s.send("k", s.never, 0), 410, "cancelled")
		},
		"a request that lost its key begins no job": func(base setup) {
			var claims []core.Claim
			s := base.shop(func(c *core.Config) { c.Store = dying{c.Store.(core.KeyStore), &claims} })
			s.answers(s.send("k", func(ctx context.Context) (string, error) {
				testdb.Must(s, base.config.Store.Free(ctx, claims[0]))
				equal(s, "the state", s.withdrawing("k"), core.KeyCancelled)
				return s.checkout.Run(ctx, "tea")
			}, 503), 503, core.ErrClaimLost.Error())
			equal(s, "attempts", s.attempted(), 0)
		},
		"bad arguments and a store that cannot tell are named": func(base setup) {
			s := base.shop()
			testdb.Names(s, second(s.engine.Lookup(s.Context(), "", "k")), "scope")
			for _, key := range []string{"", s.call("k").ID().Key} {
				testdb.Names(s, second(s.engine.Withdraw(s.Context(), s.Name(), key)), "1 to 255")
			}
			s = s.another(func(c *core.Config) { c.Store, c.Atomic = struct{ core.JobStore }{c.Store.(core.JobStore)}, false })
			is(s, second(s.engine.Lookup(s.Context(), s.Name(), "k")), errors.ErrUnsupported)
			is(s, second(s.engine.Withdraw(s.Context(), s.Name(), "k")), errors.ErrUnsupported)
			is(s, second(s.result("k")), errors.ErrUnsupported)
		},
	})
}
