package core_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// wrapped is a user's store that hands out transactions of its own type.
type wrapped struct {
	core.JobStore
	atomic core.AtomicStore
}

func (w wrapped) Begin(ctx context.Context, timeout time.Duration) (core.Transaction, error) {
	tx, err := w.atomic.Begin(ctx, timeout)
	if err != nil {
		return nil, err
	}
	return struct{ core.StepTransaction }{tx.(core.StepTransaction)}, nil
}

func TestQueue(t *testing.T) {
	atomicSetups.run(t, map[string]func(setup){
		"commits with its transaction, any number of times": func(base setup) {
			s := base.shop()
			s.gives("queued", "k", then(s.queuing("tea", "tea"), func(ctx context.Context) (string, error) {
				equal(s, "jobs before the commit", len(s.unfinished()), 0)
				return s.queuing("jam")(ctx)
			}))
			s.gives("queued", "k", s.never)
			equal(s, "warnings", s.logged("Finish has never run"), 1)
			s.beforeSteps = func(ctx context.Context, _ string) error {
				equal(s, "Rerun", core.Rerun(ctx), false)
				return nil
			}
			testdb.Must(s, s.finishNow())
			s.charged("jam", "tea", "tea")
			s.holds(3)
		},
		"or not at all": func(base setup) {
			s := base.shop()
			s.fails(errWork, "failed", then(s.queuing("tea"), failing))
			s.fails(errWork, "step", step("a", then(s.queuing("tea"), failing)))
			s.answers(s.send("refused", then(s.queuing("tea"), failing), 422), 422, "")
			s.gives("", "discarded", then(s.queuing("tea"), func(ctx context.Context) (string, error) { core.Discard(ctx); return "", nil }))
			s.fails(core.ErrClaimLost, "lost", then(func(ctx context.Context) (string, error) {
				return "", s.sql.Admin().Release(ctx, s.call("lost").ID(), true)
			}, s.queuing("tea")))
			equal(s, "jobs", len(s.unfinished()), 0)
		},
		"nor if a transaction of JoinedDB rolls back around it": func(base setup) {
			s := base.shop()
			within := func(end func(*sql.Tx) error) work {
				return func(ctx context.Context) (string, error) {
					tx, err := s.sql.JoinedDB().BeginTx(ctx, nil)
					testdb.Must(s, err)
					return "", errors.Join(s.checkout.Queue(ctx, "tea"), end(tx))
				}
			}
			testdb.Names(s, second(s.do("rolled back", within((*sql.Tx).Rollback))), "cannot commit")
			s.gives("", "committed", within((*sql.Tx).Commit))
			s.owes("tea")
		},
		"in a step, a job, and a request with no key": func(base setup) {
			s := base.shop()
			parent := core.NewJob(s.engine, s.Name()+" parent", func(ctx context.Context, cart string) (string, error) { return s.queuing(cart)(ctx) })
			s.fails(errWork, "step", then(step("a", s.queuing("tea")), failing))
			s.gives("", "job", func(ctx context.Context) (string, error) { return "", parent.Queue(ctx, "jam") })
			s.answers(s.send("", s.queuing("rose"), 503), 201, "queued")
			for _, job := range s.unfinished() {
				equal(s, "its scope", job.ID.Scope, core.HashScope(s.Name()))
			}
			testdb.Must(s, s.finishNow())
			s.charged("jam", "rose", "tea")
		},
		"through a store that wraps its transactions": func(base setup) {
			s := base.shop(func(c *core.Config) { c.Store = wrapped{c.Store.(core.JobStore), base.sql} })
			s.gives("queued", "k", s.queuing("tea"))
			s.owes("tea")
		},
		"a backlog drains, in any process": func(base setup) {
			const jobs = 300
			s := base.shop()
			s.gives("queued", "k", s.queuing(make([]string, jobs)...))
			equal(s, "jobs", len(s.unfinished()), jobs)
			s.another().finishing()
			s.another().finishing()
			s.awaitFinished()
			equal(s, "attempts", s.attempted(), jobs)
			s.holds(jobs)
		},
		"one that was never started within its time is parked": func(base setup) {
			s := base.shop(finishWithin(time.Nanosecond))
			s.gives("queued", "k", s.queuing("tea"))
			is(s, s.finishNow(), core.ErrOutcomeUnknown)
			equal(s, "attempts", s.attempted(), 0)
		},
		"under RefuseAbandoned it has its one attempt": func(base setup) {
			s := base.shop(func(c *core.Config) { c.RefuseAbandoned = true })
			s.gives("queued", "k", s.queuing("tea"))
			s.declining.Store(true)
			is(s, s.finishNow(), errProvider)
			equal(s, "parked", s.owes("tea").Parked, true)
		},
		"it says what it needs": func(base setup) {
			s := base.shop()
			is(s, s.checkout.Queue(s.Context(), "tea"), core.ErrNoRequest)
			plain := s.another(func(c *core.Config) { c.Atomic = false })
			elsewhere := s.another(func(c *core.Config) { c.Store, c.Atomic = memstore.New(), false })
			for cause, err := range map[string]error{
				"Config.Atomic": second(plain.do("k", plain.queuing("tea"))),
				"another store": second(s.do("k", elsewhere.queuing("tea"))),
				"core.Outside":  second(s.do("k", func(ctx context.Context) (string, error) { return s.queuing("tea")(core.Outside(ctx)) })),
			} {
				testdb.Names(s, err, cause)
			}
		},
	})
}

func second[T any](_ T, err error) error { return err }

// queuingStore gives memstore transactions that can only queue, so that a test can use a fake clock.
type queuingStore struct{ *memstore.Store }

type queuingTx struct {
	core.DBTX
	store  queuingStore
	writes []func() error
}

func (q queuingStore) Begin(context.Context, time.Duration) (core.Transaction, error) {
	return &queuingTx{store: q}, nil
}

func (tx *queuingTx) Rollback() error { return nil }

func (tx *queuingTx) QueueJob(c core.Claim, seed []byte, schedule core.Schedule) error {
	tx.writes = append(tx.writes, func() error {
		_, err := tx.store.Claim(context.Background(), c)
		return errors.Join(err, tx.store.SaveJob(context.Background(), c, seed, schedule))
	})
	return nil
}

func (tx *queuingTx) Commit(c *core.Claim, response []byte) (err error) {
	for _, write := range tx.writes {
		err = errors.Join(err, write())
	}
	return errors.Join(err, tx.store.Save(context.Background(), *c, response))
}

func TestAQueuedJobStartsAtOnceHereAndWithinASecondElsewhere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := setup{T: t, config: core.Config{Store: queuingStore{memstore.New()}, Atomic: true}}.shop()
		s.beforeSteps = func(context.Context, string) error { return errWork }
		s.finishing()
		synctest.Wait()
		s.gives("queued", "here", s.queuing("tea"))
		synctest.Wait()
		equal(t, "attempts, with no time passed", s.attempted(), 1)
		elsewhere := s.another()
		elsewhere.gives("queued", "elsewhere", elsewhere.queuing("jam"))
		time.Sleep(time.Second - 1)
		equal(t, "attempts", s.attempted(), 2)
	})
}
