package sqltx_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// shop is a store with an app's table, and one claimed key.
type shop struct {
	testdb.Store
	t     *testing.T
	claim core.Claim
}

func inEachShop(t *testing.T, test func(*testing.T, shop)) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		s := shop{db.Open(t), t, testdb.NewClaim("key")}
		testdb.Exec(t, s.DB(), `CREATE TABLE orders (n integer PRIMARY KEY)`)
		testdb.Expect(t, s, s.claim, core.Claimed)
		test(t, s)
	})
}

// order begins a transaction and writes one row in it.
func (s shop) order(timeout time.Duration) core.Transaction {
	tx := testdb.Begin(s.t, s, timeout)
	testdb.Exec(s.t, tx, insertOrder, 1)
	return tx
}

// has checks the table and the key, and that the store still works.
func (s shop) has(orders int, key core.State) {
	s.t.Helper()
	testdb.Must(s.t, testdb.Begin(s.t, s, time.Minute).Commit(nil, nil))
	if got := testdb.Count(s.t, s.DB(), `SELECT count(*) FROM orders`); got != orders {
		s.t.Errorf("%d orders, want %d", got, orders)
	}
	testdb.Expect(s.t, s, testdb.NewClaim("key"), key)
}

func TestAReaderSeesNoWriteBeforeItsCommit(t *testing.T) {
	inEachShop(t, func(t *testing.T, s shop) {
		tx := s.order(time.Minute)
		if seen := testdb.Count(t, s.DB(), `SELECT count(*) FROM orders`); seen != 0 {
			t.Error("a reader saw a write before its commit")
		}
		testdb.Must(t, tx.Commit(&s.claim, []byte("answer")))
		s.has(1, core.Done)
	})
}

func TestARollbackAfterTheCommitReturnsAndUndoesNothing(t *testing.T) {
	inEachShop(t, func(t *testing.T, s shop) {
		tx := s.order(time.Minute)
		testdb.Must(t, tx.Commit(&s.claim, nil))
		for range 2 {
			if err := tx.Rollback(); !errors.Is(err, sql.ErrTxDone) {
				t.Errorf("Rollback returned %v", err)
			}
		}
		s.has(1, core.Done)
	})
}

func TestWhatAHandlerLeavesOpenIsClosed(t *testing.T) {
	for name, leave := range map[string]func(*testing.T, core.DBTX) (useLater func() error){
		"rows in the middle of a raw scan": func(t *testing.T, tx core.DBTX) func() error {
			rows, err := tx.QueryContext(t.Context(), `SELECT 'a' UNION ALL SELECT 'b'`)
			testdb.Must(t, err)
			rows.Next()
			testdb.Must(t, rows.Scan(new(sql.RawBytes)))
			return func() error { rows.Next(); return rows.Err() }
		},
		"RETURNING rows": func(t *testing.T, tx core.DBTX) func() error {
			rows, err := tx.QueryContext(t.Context(), `UPDATE orders SET n = 2 RETURNING n`)
			testdb.Must(t, err)
			return func() error { rows.Next(); return rows.Err() }
		},
		"a row never scanned": func(t *testing.T, tx core.DBTX) func() error {
			row := tx.QueryRowContext(t.Context(), `UPDATE orders SET n = 2 RETURNING n`)
			return func() error { return row.Scan(new(int)) }
		},
		"a statement": func(t *testing.T, tx core.DBTX) func() error {
			stmt, err := tx.PrepareContext(t.Context(), `UPDATE orders SET n = $1 RETURNING n`)
			testdb.Must(t, err)
			_, err = stmt.Exec(2)
			testdb.Must(t, err)
			return func() error { _, err := stmt.Exec(3); return err }
		},
	} {
		t.Run(name, func(t *testing.T) {
			inEachShop(t, func(t *testing.T, s shop) {
				tx := s.order(time.Minute)
				useLater := leave(t, tx)
				testdb.Must(t, tx.Commit(&s.claim, []byte("answer")))

				next := testdb.Begin(t, s, time.Minute) // It must not reach into this one.
				err := useLater()
				testdb.Must(t, next.Commit(nil, nil))
				if !errors.Is(err, sql.ErrTxDone) { // which is database/sql's, for a moment
					testdb.Names(t, err, "closed")
				}
				s.has(1, core.Done)
			})
		})
	}
}

func TestATransactionEndsAtItsLimit(t *testing.T) {
	const endless = `WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n FROM c) SELECT count(*) FROM c`
	for name, outlast := range map[string]func(shop, core.DBTX) error{
		"idle": func(s shop, tx core.DBTX) error {
			// This insert gets its turn only once the first is rolled back.
			testdb.Must(s.t, s.order(time.Minute).Rollback())
			_, err := tx.ExecContext(context.Background(), insertOrder, 2)
			return err
		},
		"in a statement": func(_ shop, tx core.DBTX) error {
			if testdb.Driver == "glebarez" { // It cannot interrupt a Query, even on a plain pool.
				_, err := tx.ExecContext(context.Background(), endless)
				return err
			}
			return tx.QueryRowContext(context.Background(), endless).Scan(new(int))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inEachShop(t, func(t *testing.T, s shop) {
				tx := s.order(time.Second)
				for _, err := range []error{outlast(s, tx), tx.Commit(&s.claim, []byte("answer"))} {
					if !errors.Is(err, core.ErrTxTimeout) {
						t.Errorf("got %v", err)
					}
				}
				s.has(0, core.Running)
			})
		})
	}
}

func TestAHandlerCannotEndTheTransactionItself(t *testing.T) {
	for _, statement := range []string{
		"COMMIT", "rollback;", " End Transaction", "-- name: Finish :exec\nCOMMIT", "/* a */ ROLLBACK /* b */",
		"INSERT INTO orders VALUES (3); COMMIT;", "\ufeffCOMMIT", "SELECT 1;\u00a0COMMIT",
	} {
		t.Run(statement, func(t *testing.T) {
			inEachShop(t, func(t *testing.T, s shop) {
				tx := s.order(time.Minute)
				_, ended := tx.ExecContext(t.Context(), statement)
				testdb.Names(t, ended, "must not end")
				testdb.Exec(t, tx, insertOrder, 2)
				testdb.Must(t, tx.Rollback())
				s.has(0, core.Running)
			})
		})
	}
}

func TestAHandlersOwnSavepointsWork(t *testing.T) {
	inEachShop(t, func(t *testing.T, s shop) {
		tx := s.order(time.Minute)
		testdb.Exec(t, tx, "SAVEPOINT mine")
		if _, err := tx.ExecContext(t.Context(), insertOrder, 1); err == nil {
			t.Error("a duplicate was accepted")
		}
		testdb.Exec(t, tx, "ROLLBACK TO SAVEPOINT mine")
		testdb.Must(t, tx.Commit(&s.claim, nil))
		s.has(1, core.Done)
	})
}

func TestARequestThatGivesUpWaitingLeavesNothingOpen(t *testing.T) {
	inEachShop(t, func(t *testing.T, s shop) {
		var requests errgroup.Group
		for n := range 500 {
			requests.Go(func() error {
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(n)*20*time.Microsecond)
				defer cancel()
				tx, err := s.Begin(ctx, time.Hour)
				if errors.Is(err, context.DeadlineExceeded) {
					return nil
				} else if err != nil {
					return fmt.Errorf("begin: %w", err)
				}
				return tx.Rollback()
			})
		}
		testdb.Must(t, requests.Wait())
		testdb.Must(t, s.order(time.Minute).Commit(&s.claim, nil))
		s.has(1, core.Done)
	})
}
