package pgxtx_test

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"golang.org/x/sync/errgroup"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/pgtest"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/pgstore"
	"github.com/idemkit/idemkit/pgstore/pgxtx"
)

const insertOrder = `INSERT INTO orders VALUES ($1)`

var errDeclined = errors.New("declined")

// shop is an app on a pgxpool.Pool of four connections.
type shop struct {
	t      *testing.T
	pool   *pgxpool.Pool
	store  *pgstore.Store
	engine *core.Engine
}

func newShop(t *testing.T, txTimeout time.Duration) shop {
	t.Parallel()
	config, err := pgxpool.ParseConfig(pgtest.URL(t))
	testdb.Must(t, err)
	config.MaxConns = 4
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	testdb.Must(t, err)
	t.Cleanup(pool.Close)
	store, err := pgstore.New(t.Context(), stdlib.OpenDBFromPool(pool), pgstore.Options{})
	testdb.Must(t, err)
	t.Cleanup(func() { store.Close() })
	engine, err := core.New(core.Config{Store: store, Atomic: true, Lease: time.Hour, TxTimeout: txTimeout, Logger: slog.New(slog.DiscardHandler)})
	testdb.Must(t, err)
	testdb.Exec(t, store.DB(), `CREATE TABLE orders (n integer PRIMARY KEY)`)
	return shop{t, pool, store, engine}
}

func (s shop) do(ctx context.Context, work func(context.Context, pgx.Tx) error) error {
	_, err := core.Do(ctx, s.engine, core.Call{Scope: "shop", Key: rand.Text()}, func(ctx context.Context) (bool, error) {
		tx, err := pgxtx.From(ctx)
		if err != nil {
			return false, err
		}
		return true, work(ctx, tx)
	})
	return err
}

func orders(ctx context.Context, db interface {
	Query(context.Context, string, ...any) (pgx.Rows, error)
}) ([]int, error) {
	rows, _ := db.Query(ctx, `SELECT n FROM orders ORDER BY n`)
	return pgx.CollectRows(rows, pgx.RowTo[int])
}

func (s shop) has(want ...int) {
	s.t.Helper()
	if got, err := orders(s.t.Context(), s.pool); err != nil || !slices.Equal(got, want) {
		s.t.Fatalf("the orders are %v (%v), want %v", got, err, want)
	}
}

func insert(ctx context.Context, tx pgx.Tx, n int) error {
	_, err := tx.Exec(ctx, insertOrder, n)
	return err
}

func TestEveryWayToWriteJoinsTheTransaction(t *testing.T) {
	s := newShop(t, time.Minute)
	work := func(ctx context.Context, tx pgx.Tx) error {
		testdb.Must(t, insert(ctx, tx, 1))
		_, err := tx.CopyFrom(ctx, pgx.Identifier{"orders"}, []string{"n"}, pgx.CopyFromRows([][]any{{2}, {3}}))
		testdb.Must(t, err)
		_, err = tx.Prepare(ctx, "place", insertOrder+` RETURNING n`)
		testdb.Must(t, err)
		var batch pgx.Batch
		var placed int
		batch.Queue(insertOrder, 4)
		batch.Queue("place", 5)
		results := tx.SendBatch(ctx, &batch)
		_, err = results.Exec()
		testdb.Must(t, errors.Join(err, results.QueryRow().Scan(&placed), results.Close()))
		testdb.Must(t, tx.QueryRow(ctx, "place", placed+1).Scan(&placed))
		_, err = s.store.JoinedDB().ExecContext(ctx, insertOrder, placed+1)
		testdb.Must(t, err)

		rows, _ := tx.Query(ctx, `SELECT max(n) AS latest FROM orders`)
		got, err := pgx.CollectOneRow(rows, pgx.RowToStructByName[struct{ Latest int }])
		if none := tx.QueryRow(ctx, `SELECT 1 WHERE false`).Scan(&placed); got.Latest != 7 || !errors.Is(none, pgx.ErrNoRows) {
			t.Errorf("read %v, and %v for no rows", got, none)
		}
		return err
	}
	testdb.Names(t, s.do(t.Context(), func(ctx context.Context, tx pgx.Tx) error { return errors.Join(work(ctx, tx), errDeclined) }), "declined")
	s.has()
	testdb.Must(t, s.do(t.Context(), work))
	s.has(1, 2, 3, 4, 5, 6, 7)
}

func TestLargeObjectsAreInTheTransaction(t *testing.T) {
	s := newShop(t, time.Minute)
	for _, outcome := range []error{errDeclined, nil} {
		err := s.do(t.Context(), func(ctx context.Context, tx pgx.Tx) error {
			objects := tx.LargeObjects()
			id, err := objects.Create(ctx, 0)
			testdb.Must(t, err)
			object, err := objects.Open(ctx, id, pgx.LargeObjectModeWrite)
			testdb.Must(t, err)
			_, err = io.WriteString(object, "invoice")
			return errors.Join(err, outcome)
		})
		if !errors.Is(err, outcome) {
			t.Fatal(err)
		}
	}
	if n := testdb.Count(t, s.store.DB(), `SELECT count(*) FROM pg_largeobject WHERE data = 'invoice'`); n != 1 {
		t.Errorf("%d objects, want 1", n)
	}
}

func TestOnlyASavepointIsTheHandlersToEnd(t *testing.T) {
	s := newShop(t, time.Minute)
	testdb.Must(t, s.do(t.Context(), func(ctx context.Context, tx pgx.Tx) error {
		testdb.Must(t, pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error { return insert(ctx, tx, 1) }))
		err := pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error { return errors.Join(insert(ctx, tx, 2), insert(ctx, tx, 1)) })
		if e, ok := errors.AsType[*pgconn.PgError](err); !ok || e.Code != "23505" {
			t.Errorf("got %v, want a unique violation", err)
		}
		testdb.Names(t, tx.Commit(ctx), "call Begin")
		testdb.Names(t, tx.Rollback(ctx), "call Begin")
		var batch pgx.Batch
		batch.Queue("COMMIT")
		testdb.Names(t, tx.SendBatch(ctx, &batch).Close(), "must not end")
		batch = pgx.Batch{}
		batch.Queue("begin") // as Batch.BeginTx does
		testdb.Names(t, tx.SendBatch(ctx, &batch).Close(), "or begin")
		testdb.Names(t, tx.QueryRow(ctx, "COMMIT").Scan(), "must not end")
		return insert(ctx, tx, 3)
	}))
	s.has(1, 3)
}

func TestWhatAHandlerKeepsCannotReachTheConnectionLater(t *testing.T) {
	s := newShop(t, time.Minute)
	var kept pgx.Tx
	var rows pgx.Rows
	testdb.Must(t, s.do(t.Context(), func(ctx context.Context, tx pgx.Tx) (err error) {
		kept = tx
		rows, err = tx.Query(ctx, `INSERT INTO orders VALUES (1), (2) RETURNING n`)
		testdb.Names(t, insert(ctx, tx, 3), "close its rows")
		return err
	}))
	testdb.Names(t, insert(t.Context(), kept, 4), "is over")
	if rows.Next() {
		t.Error("the rows are still open")
	}
	testdb.Names(t, rows.Err(), "is over")
	s.has(1, 2)
}

func TestTheTransactionEndsAtItsLimit(t *testing.T) {
	s := newShop(t, 300*time.Millisecond)
	testdb.Names(t, s.do(t.Context(), func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `INSERT INTO orders VALUES (1); SELECT pg_sleep(60)`)
		return err
	}), "TxTimeout")
	s.has()
}

func TestMoreRequestsThanThePoolHasConnectionsAllCommit(t *testing.T) {
	s := newShop(t, 20*time.Second)
	var requests errgroup.Group
	for n := range 8 {
		requests.Go(func() error {
			return s.do(t.Context(), func(ctx context.Context, tx pgx.Tx) error {
				_, slow := tx.Exec(ctx, `SELECT pg_sleep(0.05)`) // so that they overlap
				_, err := orders(ctx, s.pool)
				return errors.Join(slow, err, insert(ctx, tx, n))
			})
		})
	}
	testdb.Must(t, requests.Wait())
	s.has(0, 1, 2, 3, 4, 5, 6, 7)
}

func TestANestedTransactionThatCouldOnlyWaitForEverFailsAtOnce(t *testing.T) {
	s := newShop(t, time.Minute) // Its pool has room for two transactions.
	testdb.Must(t, s.do(t.Context(), func(ctx context.Context, outer pgx.Tx) error {
		return errors.Join(insert(ctx, outer, 1), s.do(ctx, func(ctx context.Context, inner pgx.Tx) error {
			testdb.Names(t, s.do(ctx, func(context.Context, pgx.Tx) error { return nil }), "would wait for ever")
			return insert(ctx, inner, 2)
		}))
	}))
	s.has(1, 2)
}

func TestTwoThatEachHoldATransactionAndWantAnotherEndAtTheLimit(t *testing.T) {
	s := newShop(t, time.Second) // Its pool has room for two transactions.
	var holding sync.WaitGroup
	holding.Add(2)
	outcomes := make(chan error)
	for n := range 2 {
		go func() {
			outcomes <- s.do(t.Context(), func(ctx context.Context, _ pgx.Tx) error {
				holding.Done()
				holding.Wait()
				return s.do(ctx, func(ctx context.Context, tx pgx.Tx) error { return insert(ctx, tx, n) })
			})
		}()
	}
	testdb.Names(t, errors.Join(<-outcomes, <-outcomes), "TxTimeout")
}

func TestAnotherStoreIsRefusedByName(t *testing.T) {
	engine, err := core.New(core.Config{Store: testdb.SQLite(t).Open(t), Atomic: true})
	testdb.Must(t, err)
	testdb.Names(t, shop{engine: engine}.do(t.Context(), nil), "pgstore.Store")
}

func TestASavepointKeepsOnlyWhatItCommits(t *testing.T) {
	s := newShop(t, time.Minute)
	testdb.Must(t, s.do(t.Context(), func(ctx context.Context, tx pgx.Tx) error {
		begin := func(on pgx.Tx, n int) pgx.Tx {
			inner, err := on.Begin(ctx)
			testdb.Must(t, err)
			testdb.Must(t, insert(ctx, inner, n))
			return inner
		}
		kept := begin(tx, 1)
		testdb.Must(t, begin(kept, 2).Rollback(ctx))
		nested := begin(kept, 3)
		testdb.Must(t, kept.Commit(ctx))
		testdb.Names(t, insert(ctx, nested, 4), pgx.ErrTxClosed.Error())
		testdb.Names(t, kept.Rollback(ctx), pgx.ErrTxClosed.Error())

		failed := begin(tx, 5)
		testdb.Names(t, insert(ctx, failed, 5), "23505")
		testdb.Names(t, failed.Commit(ctx), pgx.ErrTxCommitRollback.Error())

		busy := begin(tx, 6)
		_, err := busy.Query(ctx, `SELECT 1`)
		testdb.Names(t, busy.Rollback(ctx), "close its rows")
		return err
	}))
	s.has(1, 3)
}

func TestASavepointsRollbackThatUndoesAnothersWriteFailsTheWork(t *testing.T) {
	s := newShop(t, time.Minute)
	testdb.Names(t, s.do(t.Context(), func(ctx context.Context, tx pgx.Tx) error {
		undone, err := tx.Begin(ctx)
		testdb.Must(t, err)
		testdb.Must(t, insert(ctx, undone, 1))
		_, err = s.store.JoinedDB().ExecContext(ctx, insertOrder, 2)
		_ = undone.Rollback(ctx) // as a deferred one is ignored
		return err
	}), "cannot commit")
	s.has()
}
