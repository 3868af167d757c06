package core_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// dying is the store of a process that is about to die. It passes every interface on.
type dying struct {
	core.KeyStore
	claims *[]core.Claim
}

func (d dying) Claim(ctx context.Context, c core.Claim) (core.Record, error) {
	*d.claims = append(*d.claims, c)
	return d.KeyStore.Claim(ctx, c)
}

func (dying) Renew(context.Context, core.Claim) error { return core.ErrClosed }
func (dying) Free(context.Context, core.Claim) error  { return core.ErrClosed }

func (d dying) Begin(ctx context.Context, timeout time.Duration) (core.Transaction, error) {
	return d.KeyStore.(core.AtomicStore).Begin(ctx, timeout)
}

// dieIn has a process die in an attempt that fails, and then lets its leases run out.
// It returns the claim on the key.
func (s shop) dieIn(attempt func(shop)) core.Claim {
	var claims []core.Claim
	attempt(s.another(func(c *core.Config) { c.Store = dying{c.Store.(core.KeyStore), &claims} }))
	for _, c := range claims {
		c.Lease = 0
		_ = s.config.Store.Renew(s.Context(), c) // Some were refused.
	}
	return claims[0]
}

func (s shop) dieAfter(key string, fn work) core.Claim {
	return s.dieIn(func(doomed shop) { doomed.fails(errWork, key, then(fn, failing)) })
}

func rerun(ctx context.Context) (string, error) {
	if core.Rerun(ctx) {
		return "again", nil
	}
	return "first", nil
}

func TestAKeyWhoseProcessDied(t *testing.T) {
	rerunning := func(c *core.Config) { c.RerunAbandoned = true }
	allSetups.run(t, map[string]func(setup){
		"runs again only in atomic mode, or if asked": func(base setup) {
			s := base.shop()
			claim := s.dieAfter("k", returning(""))
			equal(s, "its claim had to be on disk", claim.Durable, !s.config.Atomic)
			if !s.config.Atomic {
				s.fails(core.ErrOutcomeUnknown, "k", s.never)
				s.fails(core.ErrOutcomeUnknown, "k", s.never)
				s = s.another(rerunning)
			}
			s.gives("again", "k", rerun)
		},
		"resumes if it had begun a step or a job": func(base setup) {
			s := base.shop()
			s.dieAfter("step", reserve)
			s.gives("again", "step", then(step("reserve", s.never), rerun))
			s.dieIn(func(doomed shop) { doomed.leaveOwed("job", "tea") })
			s.gives("order of tea", "job", s.buying("tea"))
			s.charged("tea")
		},
		"and likewise on a store with fewer methods": func(base setup) {
			s := base.shop(func(c *core.Config) { c.Atomic = false })
			s.dieAfter("plain", returning(""))
			s.dieAfter("step", reserve)
			s.with(func(c *core.Config) { c.Store = struct{ core.Store }{c.Store} }).fails(core.ErrOutcomeUnknown, "plain", s.never)
			steps := s.with(func(c *core.Config) { c.Store = struct{ core.StepStore }{c.Store.(core.StepStore)} })
			steps.fails(core.ErrOutcomeUnknown, "plain", s.never)
			steps.gives("held", "step", step("reserve", s.never))
		},
		"outside atomic mode does not run again once a deploy has turned that on": func(base setup) {
			base.shop(func(c *core.Config) { c.Atomic = false }).dieAfter("k", returning(""))
			base.fails(core.ErrOutcomeUnknown, "k", base.never)
		},
		"can still be saved by an owner that had only stalled": func(base setup) {
			s := base.shop(func(c *core.Config) { c.Atomic = false })
			claim := s.dieAfter("k", returning(""))
			s.fails(core.ErrOutcomeUnknown, "k", s.never)
			testdb.Must(s, s.config.Store.Save(s.Context(), claim, nil))
		},
	})
}

func TestAHandlerThatTimedOutRunsAgain(t *testing.T) {
	timeOut := func(s shop, key string) {
		ctx, cancel := context.WithDeadline(s.Context(), time.Now())
		defer cancel()
		r := httptest.NewRequestWithContext(ctx, http.MethodPost, "/orders", nil)
		r.Header = http.Header{"Authorization": {s.Name()}, "Idempotency-Key": {key}}
		silent := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
		idemhttp.New(s.engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})(silent).ServeHTTP(httptest.NewRecorder(), r)
	}
	allSetups.run(t, map[string]func(setup){
		"and is told so, unless its store has no steps": func(base setup) {
			store := base.config.Store
			for key, c := range map[string]struct {
				store core.Store
				told  string
			}{
				"all":   {store, "again"},
				"steps": {struct{ core.StepStore }{store.(core.StepStore)}, "again"},
				"bare":  {struct{ core.Store }{store}, "first"},
			} {
				s := base.shop(func(config *core.Config) { config.Store, config.Atomic = c.store, false })
				timeOut(s, key)
				s.answers(s.send(key, failing, 503), 503, "")
				s.answers(s.send(key, rerun, 0), 201, c.told)
			}
		},
	})
}
