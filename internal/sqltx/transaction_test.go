package sqltx_test

import (
	"context"
	"database/sql"
	"errors"
	"net/http"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

func TestBeginTxIsASavepoint(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		a.joins(func(ctx context.Context) {
			kept := a.begin(ctx, nil)
			if !begun(ctx) {
				t.Error("BeginTx began no transaction")
			}
			a.insert(none, kept, 1)
			a.insert(core.Outside(ctx), kept, 2)
			a.exec(ctx, kept, `SAVEPOINT nested`) // as GORM and bun nest transactions
			if insert(ctx, kept, 1) == nil {
				t.Error("a duplicate was accepted")
			}
			a.exec(ctx, kept, `ROLLBACK TO SAVEPOINT nested`)
			testdb.Must(t, kept.Commit())

			undone := a.begin(ctx, nil)
			a.insert(none, undone, 3)
			a.sees(ctx, a.db, 3) // through the pool, inside one's own transaction
			a.exec(ctx, a.db, `WITH o AS (SELECT n FROM orders) SELECT count(*) FROM o`)
			a.insert(none, undone, 4)
			testdb.Must(t, undone.Rollback())
			a.sees(ctx, a.db, 2)
		}, 1, 2)
	})
}

func TestATransactionBegunOutsideStaysOutside(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		a.answer(http.StatusInternalServerError, func(ctx context.Context) {
			tx := a.begin(core.Outside(ctx), nil)
			a.insert(ctx, tx, 1)
			testdb.Must(t, tx.Commit())
		})
		a.has(1)
	})
}

func TestATransactionLeftOpenRollsBack(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		for _, detach := range []func(context.Context) context.Context{context.WithoutCancel, func(ctx context.Context) context.Context { return ctx }} {
			var tx *sql.Tx
			a.joins(func(ctx context.Context) {
				a.insert(ctx, a.db, 1)
				tx = a.begin(detach(ctx), nil)
				a.insert(ctx, tx, 2)
			}, 1)
			if tx.Commit() == nil {
				t.Error("it committed after its request")
			}
		}
	})
}

func TestAFailedStatementSpoilsItsTransactionAsOnThePool(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		try := func(ctx context.Context) (wentOn, committed bool) {
			tx := a.begin(ctx, nil)
			a.insert(ctx, tx, 1)
			_ = insert(ctx, tx, 1)
			a.exec(ctx, a.db, countOrders)
			return insert(ctx, tx, 2) == nil, tx.Commit() == nil
		}
		wantOn, wantCommitted := try(t.Context())
		want := testdb.Count(t, a.db, countOrders)
		testdb.Exec(t, a.db, `DELETE FROM orders`)
		a.answer(http.StatusCreated, func(ctx context.Context) {
			if wentOn, committed := try(ctx); wentOn != wantOn || committed != wantCommitted {
				t.Errorf("went on: %v, committed: %v; on the pool %v and %v", wentOn, committed, wantOn, wantCommitted)
			}
			a.insert(ctx, a.db, 3)
		})
		a.sees(t.Context(), a.db, want+1)
	})
}

func TestAReadOnlyTransactionBeginsNothingAndCannotWrite(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		a.joins(func(ctx context.Context) {
			for n := range 2 {
				tx := a.begin(ctx, &sql.TxOptions{ReadOnly: true})
				if a.sees(ctx, tx, n); begun(ctx) != (n > 0) {
					t.Error("it began the request's transaction")
				}
				testdb.Names(t, insert(ctx, tx, 9), "read-only")
				a.insert(ctx, a.db, n)
				testdb.Must(t, tx.Rollback())
			}
		}, 0, 1)
	})
}

func TestAnIsolationLevelIsGivenOrRefused(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		serializable := &sql.TxOptions{Isolation: sql.LevelSerializable}
		a.joins(func(ctx context.Context) {
			for n := range 2 {
				tx, level := a.begin(ctx, serializable), "serializable"
				if a.database.IsPostgres() {
					testdb.Must(t, tx.QueryRow(`SHOW transaction_isolation`).Scan(&level))
				}
				if a.insert(ctx, tx, n); level != "serializable" {
					t.Errorf("the level is %s", level)
				}
				testdb.Must(t, tx.Commit())
			}
		}, 0, 1)
		a.joins(func(ctx context.Context) {
			a.insert(ctx, a.db, 1)
			testdb.Must(t, a.begin(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted}).Commit())
			_, err := a.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelLinearizable})
			testdb.Names(t, err, "isolation level")
			if a.database.IsPostgres() {
				_, err = a.db.BeginTx(ctx, serializable)
				testdb.Names(t, err, "isolation level")
			}
		}, 1)
	})
}

func TestAStatementCannotBeginOrEndTheTransaction(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		a.joins(func(ctx context.Context) {
			for n, control := range []string{"BEGIN", "commit;", "/* now */ ROLLBACK"} {
				_, err := a.db.ExecContext(ctx, control)
				testdb.Names(t, err, "use BeginTx")
				a.insert(ctx, a.db, n)
			}
		}, 0, 1, 2)
	})
}

func TestOneGoroutinesRollbackNeverUndoesAnothersWrite(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		a.joins(func(ctx context.Context) {
			var group errgroup.Group
			first := a.begin(ctx, nil)
			a.insert(ctx, first, -1)
			for n := range 12 {
				group.Go(func() error {
					if n%4 < 2 {
						return insert(ctx, a.handles(ctx)[n%4], n)
					}
					tx, err := a.db.BeginTx(ctx, nil)
					if err != nil {
						return err
					} else if err = insert(ctx, tx, n); n%4 == 2 {
						return errors.Join(err, tx.Rollback())
					}
					return errors.Join(err, tx.Commit())
				})
			}
			a.sees(ctx, a.db, 1)
			testdb.Must(t, errors.Join(first.Rollback(), group.Wait()))
		}, 0, 1, 3, 4, 5, 7, 8, 9, 11)
	})
}

func TestAWriteBesideOnesOwnOpenTransaction(t *testing.T) {
	for name, c := range map[string]struct {
		// work is given a transaction that has written order 1.
		work   func(context.Context, app, *sql.Tx) error
		status int
		orders []int
	}{
		"commits with it": {status: http.StatusCreated, orders: []int{1, 2}, work: func(ctx context.Context, a app, tx *sql.Tx) error {
			return errors.Join(a.db.QueryRowContext(ctx, insertOrder+` RETURNING n`, 2).Scan(new(int)), tx.Commit())
		}},
		"fails the request if it rolls back": {status: http.StatusServiceUnavailable, work: func(_ context.Context, a app, tx *sql.Tx) error {
			a.insert(none, a.db, 2)
			testdb.Names(a.t, tx.Rollback(), "cannot commit")
			return nil
		}},
		"fails the request if it is left open": {status: http.StatusServiceUnavailable, work: func(ctx context.Context, a app, _ *sql.Tx) error {
			return insert(ctx, a.db, 2)
		}},
		"fails the request if a savepoint takes it along": {status: http.StatusServiceUnavailable, work: func(ctx context.Context, a app, tx *sql.Tx) error {
			a.exec(ctx, tx, `SAVEPOINT s`)
			a.insert(ctx, a.db, 2)
			a.exec(ctx, tx, `ROLLBACK TO s`)
			return tx.Commit()
		}},
		"outlives a later savepoint": {status: http.StatusCreated, orders: []int{1, 2}, work: func(ctx context.Context, a app, tx *sql.Tx) error {
			a.insert(ctx, a.db, 2)
			a.exec(ctx, tx, `SAVEPOINT s`)
			a.insert(ctx, tx, 3)
			a.exec(ctx, tx, `ROLLBACK TO s`)
			return tx.Commit()
		}},
		"fails the request if it was a second one's": {status: http.StatusServiceUnavailable, work: func(ctx context.Context, a app, tx *sql.Tx) error {
			second := a.begin(ctx, nil)
			err := errors.Join(insert(ctx, second, 2), second.Commit())
			testdb.Names(a.t, tx.Rollback(), "cannot commit")
			return err
		}},
		"in a second one, which rolls back or writes later": {status: http.StatusCreated, orders: []int{3}, work: func(ctx context.Context, a app, tx *sql.Tx) error {
			second := a.begin(ctx, nil)
			err := errors.Join(insert(ctx, second, 2), second.Rollback())
			third := a.begin(ctx, nil)
			return errors.Join(err, tx.Rollback(), insert(ctx, third, 3), third.Commit())
		}},
		"on another goroutine gives up at its deadline": {status: http.StatusCreated, orders: []int{1}, work: func(ctx context.Context, a app, tx *sql.Tx) error {
			brief, cancel := context.WithTimeout(ctx, time.Millisecond)
			defer cancel()
			elsewhere(func() { testdb.Names(a.t, insert(brief, a.db, 2), "deadline") })
			return tx.Commit()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			inEachApp(t, func(t *testing.T, a app) {
				status := a.post("key", func(ctx context.Context) int {
					tx := a.begin(ctx, nil)
					a.insert(ctx, tx, 1)
					testdb.Must(t, c.work(ctx, a, tx))
					return http.StatusCreated
				})
				if a.has(c.orders...); status != c.status {
					t.Errorf("got status %d, want %d", status, c.status)
				}
			})
		})
	}
}

func TestAWriteBesideATransactionOfItsOwnGoroutineDoesNotWait(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		a.joins(func(ctx context.Context) {
			tx := a.begin(ctx, nil)
			beforeAWaitEnds, cancel := context.WithTimeout(ctx, 950*time.Millisecond)
			defer cancel()
			a.insert(beforeAWaitEnds, a.db, 1)
			testdb.Must(t, tx.Commit())
		}, 1)
	})
}

func TestOnlyTheFirstWriteBesideAnIdleTransactionWaits(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits a second for the transaction to stand idle")
	}
	inEachApp(t, func(t *testing.T, a app) {
		// A second's wait in each round would outlast the timeout.
		a.with(func(c *core.Config) { c.TxTimeout = 10 * time.Second }).answer(http.StatusCreated, func(ctx context.Context) {
			for n := range 12 {
				tx := a.begin(ctx, nil)
				a.insert(ctx, tx, n)
				elsewhere(func() { a.insert(ctx, a.db, 100+n) })
				testdb.Must(t, tx.Commit())
			}
		})
		a.sees(t.Context(), a.db, 24)
	})
}

func TestASavepointInAReadOnlyTransactionUndoesNoWrite(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		a.joins(func(ctx context.Context) {
			a.insert(ctx, a.db, 1)
			tx := a.begin(ctx, &sql.TxOptions{ReadOnly: true})
			a.exec(ctx, tx, `SAVEPOINT nested`)
			a.insert(ctx, a.db, 2)
			a.exec(ctx, tx, `ROLLBACK TO nested;`)
			_, err := tx.ExecContext(ctx, `SAVEPOINT nested; DELETE FROM orders`)
			testdb.Names(t, err, "a statement of its own")
			testdb.Must(t, tx.Commit())
		}, 1, 2)
	})
}

func TestADeadlineBesideATransactionThatIsEndingCostsOnlyItsStatement(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		a.answer(http.StatusCreated, func(ctx context.Context) {
			a.insert(ctx, a.db, 1)
			for n := range 200 {
				var ending errgroup.Group
				tx := a.begin(ctx, nil)
				ending.Go(func() error { return errors.Join(insert(ctx, tx, 2), tx.Rollback()) })
				brief, cancel := context.WithTimeout(ctx, time.Duration(n)*10*time.Microsecond)
				_, err := a.db.ExecContext(brief, numbersTo(1))
				if cancel(); !errors.Is(err, context.DeadlineExceeded) {
					testdb.Must(t, err)
				}
				testdb.Must(t, ending.Wait())
			}
		})
		a.has(1)
	})
}
