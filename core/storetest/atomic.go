package storetest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/idemkit/idemkit/core"
)

// atomicChecks are for a [core.AtomicStore].
var atomicChecks = []check{
	{"a commit keeps the writes and saves the response", func(s subject) {
		app, c := s.app(), s.claim(newClaim("k"))
		s.returns("Commit without a claim", app.write(1).Commit(nil, nil), nil)
		app.holds(1)
		s.isRunning(c)
		s.returns("Commit", app.write(2).Commit(&c, answer), nil)
		app.holds(1 + 2)
		s.isDone(c, answer)
	}},
	{"a rollback undoes the writes", func(s subject) {
		app := s.app()
		s.returns("Rollback", app.write(1).Rollback(), nil)
		app.holds(0)
	}},
	{"nothing commits under a lost claim", func(s subject) {
		app, old := s.app(), s.abandon(s.claim(newClaim("k")))
		next := s.claim(heir(old))
		s.returns("Commit of a lost claim", app.write(1).Commit(&old, answer), core.ErrClaimLost)
		app.holds(0)
		s.isRunning(next)
	}},
	{"a transaction outlives the context of its Begin", func(s subject) {
		app := s.app()
		ctx, cancel := context.WithCancel(s.Context())
		tx, err := app.store.Begin(ctx, patience)
		cancel()
		s.returns("Begin", err, nil)
		time.Sleep(brief) // for the store to notice, if it is going to
		s.returns("A write and its Commit", errors.Join(app.insert(tx, 1), tx.Commit(nil, nil)), nil)
		app.holds(1)
	}},
	{"a transaction past its timeout is rolled back", func(s subject) {
		app, c := s.app(), s.claim(newClaim("k"))
		tx, err := app.store.Begin(s.Context(), 4*brief)
		s.returns("Begin", err, nil)
		for start := time.Now(); app.insert(tx, 1) == nil && time.Since(start) < patience; {
			time.Sleep(brief)
		}
		if tx.Commit(&c, answer) == nil {
			s.Fatal("Commit succeeded long after the timeout")
		}
		app.holds(0)
		s.isRunning(c)
	}},
	{"concurrent transactions keep their own fates", func(s subject) {
		app := s.app()
		s.together(4*contenders, func(i int) error {
			tx, err := app.store.Begin(s.Context(), long)
			if err != nil {
				return err
			}
			if i%2 == 0 {
				return errors.Join(app.insert(tx, 1), tx.Commit(nil, nil))
			}
			return errors.Join(app.insert(tx, 1000), tx.Rollback())
		})
		app.holds(2 * contenders)
	}},
}

// stepTransactionChecks are for a store whose transactions are [core.StepTransaction].
var stepTransactionChecks = []check{
	{"a step commits with its writes", func(s subject) {
		app, c := s.app(), s.claim(newClaim("k"))
		s.returns("CommitStep", app.commitStep(c, result), nil)
		app.holds(1)
		s.isRunning(c)
		s.hasStep(s.claim(heir(s.abandon(c))), "step", result)
	}},
	{"nothing commits with a step whose name is taken", func(s subject) {
		app, c := s.app(), s.claimWithStep("k")
		if app.commitStep(c, []byte("a second result")) == nil {
			s.Fatal("CommitStep succeeded under a name that was taken")
		}
		app.holds(0)
		s.hasStep(c, "step", result)
	}},
	{"nothing commits with a step of a lost claim", func(s subject) {
		app, old := s.app(), s.abandon(s.claim(newClaim("k")))
		next := s.claim(heir(old))
		s.returns("CommitStep of a lost claim", app.commitStep(old, result), core.ErrClaimLost)
		s.hasStep(next, "step", nil)
		s.save(next, answer)
		s.returns("CommitStep of a done record", app.commitStep(next, result), core.ErrClaimLost)
		app.holds(0)
	}},
}

// app is a table of numbers in the store's database. Its SQL has no parameters,
// on which databases differ.
type app struct {
	s     subject
	store core.AtomicStore
	table string
}

func (s subject) app() app {
	s.Helper()
	store, ok := s.store.(core.AtomicStore)
	if !ok {
		s.Skip("the store is not a core.AtomicStore")
	}
	a := app{s, store, fmt.Sprint("storetest_", rand.Uint32())}
	tx := a.begin()
	if _, err := tx.ExecContext(s.Context(), `CREATE TABLE `+a.table+` (n integer)`); err != nil {
		_ = tx.Rollback()
		s.Skipf("this check needs a table of its own, which cannot be created: %v", err)
	}
	s.returns("Commit of CREATE TABLE", tx.Commit(nil, nil), nil)
	s.Cleanup(a.drop)
	return a
}

// drop tidies a database that outlasts the test. Whether it can is not under test.
func (a app) drop() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if tx, err := a.store.Begin(ctx, patience); err == nil {
		_, _ = tx.ExecContext(ctx, `DROP TABLE `+a.table)
		_ = tx.Commit(nil, nil)
	}
}

func (a app) begin() core.Transaction {
	a.s.Helper()
	tx, err := a.store.Begin(a.s.Context(), 3*patience)
	a.s.returns("Begin", err, nil)
	return tx
}

func (a app) insert(tx core.DBTX, n int) error {
	_, err := tx.ExecContext(a.s.Context(), fmt.Sprintf(`INSERT INTO %s VALUES (%d)`, a.table, n))
	return err
}

// write begins a transaction, and adds n to the table in it.
func (a app) write(n int) core.Transaction {
	a.s.Helper()
	tx := a.begin()
	if err := a.insert(tx, n); err != nil {
		a.s.Fatalf("INSERT: %v", errors.Join(err, tx.Rollback()))
	}
	return tx
}

// commitStep adds 1 to the table, and commits that with a step named "step".
func (a app) commitStep(c core.Claim, payload []byte) error {
	a.s.Helper()
	a.s.steps()
	tx := a.write(1)
	step, ok := tx.(core.StepTransaction)
	if !ok {
		_ = tx.Rollback()
		a.s.Skip("the store's transactions are not core.StepTransaction")
	}
	return step.CommitStep(c, "step", payload)
}

// holds checks the sum of the numbers that have been committed.
func (a app) holds(want int) {
	a.s.Helper()
	tx, got := a.begin(), 0
	err := tx.QueryRowContext(a.s.Context(), `SELECT coalesce(sum(n), 0) FROM `+a.table).Scan(&got)
	a.s.returns("SELECT", errors.Join(err, tx.Rollback()), nil)
	if got != want {
		a.s.Fatalf("the committed numbers add up to %d, want %d", got, want)
	}
}
