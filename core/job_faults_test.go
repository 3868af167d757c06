package core_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// hooked lets a test stand between an engine and the writes of its jobs.
type hooked struct {
	core.JobStore
	saveJob func(c core.Claim, save func() error) error
}

func (h hooked) SaveJob(ctx context.Context, c core.Claim, seed []byte, schedule core.Schedule) error {
	return h.saveJob(c, func() error { return h.JobStore.SaveJob(ctx, c, seed, schedule) })
}

func (s shop) hooking(saveJob func(c core.Claim, save func() error) error) shop {
	return s.another(func(c *core.Config) { c.Store, c.Atomic = hooked{c.Store.(core.JobStore), saveJob}, false })
}

func TestAJobWhoseStoreFails(t *testing.T) {
	allSetups.run(t, map[string]func(setup){
		"takes no step until its input is confirmed, and leaves nothing": func(base setup) {
			s := base.shop().hooking(func(_ core.Claim, save func() error) error {
				testdb.Must(base, save())
				return errDisk
			})
			s.fails(core.ErrUnavailable, "k", s.buying("tea"))
			s.charged()
			equal(s, "unfinished jobs", len(s.unfinished()), 0)
		},
		"starts no attempt until its next wait is confirmed": func(base setup) {
			s := base.shop()
			s.leaveOwed("k", "tea")
			is(s, s.hooking(func(core.Claim, func() error) error { return errDisk }).finishNow(), errDisk)
			equal(s, "attempts", s.attempted(), 1)
			s.gives("order of tea", "k", s.buying("tea"))
		},
		"takes no further step once it has lost its claim": func(base setup) {
			var claim core.Claim
			s := base.shop().hooking(func(c core.Claim, save func() error) error { claim = c; return save() })
			job := core.NewJob(s.engine, s.Name()+" stalls", func(ctx context.Context, _ string) (string, error) {
				return then(step("a", returning("")), func(ctx context.Context) (string, error) {
					time.Sleep(2 * time.Millisecond) // It stalls, and its record is released.
					return "", s.config.Store.Free(ctx, claim)
				}, step("b", s.never))(ctx)
			})
			s.fails(core.ErrClaimLost, "k", func(ctx context.Context) (string, error) { return job.Run(ctx, "") })
		},
	})
}

func TestAJobWhoseCopyWasCutShortKeepsItsSteps(t *testing.T) {
	s := onItsOwn(t, testdb.SQLite(t))
	s.leaveOwed("k", "tea")
	destination := memstore.New()
	_, err := s.sql.Admin().CopyTo(t.Context(), hooked{destination, func(core.Claim, func() error) error { return errDisk }})
	is(t, err, errDisk)
	moved := s.another(func(c *core.Config) { c.Store, c.Atomic = destination, false })
	moved.leaveOwed("k", "jam")
	moved.owes("tea")
	testdb.Must(t, moved.finishNow())
	moved.charged("tea")
}

func TestADamagedJobHoldsUpNoOther(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		s := onItsOwn(t, db)
		s.leaveOwed("damaged", "jam")
		testdb.Exec(t, s.sql.DB(), `UPDATE idemkit_steps SET payload = $1 WHERE length(name) = 0`, []byte("noise"))
		s.leaveOwed("sound", "tea")
		is(t, s.finishNow(), core.ErrUnavailable)
		s.holds(1)
		equal(t, "log lines", s.logged("damaged", "key=damaged", "job="), 1)
		equal(t, "its next wait", s.schedule().Backoff, 20*time.Second)
		for job, err := range s.checkout.Unfinished(t.Context()) {
			testdb.Names(t, err, "damaged")
			testdb.Must(t, s.sql.Admin().Cancel(t.Context(), job.ID))
		}
		equal(t, "unfinished jobs", fmt.Sprint(s.unfinished()), "[]")
	})
}
