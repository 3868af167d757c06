package sqltx_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/pgstore"
	"github.com/idemkit/idemkit/sqlitestore"
)

var errDeclined = errors.New("declined")

func TestAStatementJoinsItsRequestStepOrDo(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		a.joins(func(ctx context.Context) {
			a.insert(ctx, a.db, 1)
			a.insert(ctx, a.coreTx(ctx), 2)
			a.sees(ctx, a.db, 2)
			elsewhere(func() { a.sees(none, a.db, 0) })
			a.sees(core.Outside(ctx), a.db, 0)
		}, 1, 2)

		for range 2 {
			a.post("key", func(ctx context.Context) int { a.insert(ctx, a.db, 1); return http.StatusCreated })
		}
		a.answer(http.StatusInternalServerError, func(ctx context.Context) {
			for n, outcome := range map[int]error{2: nil, 3: errDeclined} {
				_, err := core.Step(ctx, fmt.Sprint("step ", n), func(ctx context.Context, _ string) (int, error) {
					return n, errors.Join(insert(ctx, a.db, n), outcome)
				})
				_, doErr := core.Do(core.Outside(ctx), a.engine, core.Call{Scope: "jobs", Key: fmt.Sprint(n)}, func(ctx context.Context) (int, error) {
					return n, errors.Join(insert(ctx, a.db, 10*n), outcome)
				})
				if !errors.Is(err, outcome) || !errors.Is(doErr, outcome) {
					t.Errorf("the step gave %v and Do gave %v, want %v", err, doErr, outcome)
				}
			}
			a.insert(ctx, a.db, 4)
		})
		a.has(1, 2, 20)
	})
}

// wrapper is a user's store, which hides both the real one and its transactions.
type wrapper struct{ core.AtomicStore }

func (w wrapper) Begin(ctx context.Context, timeout time.Duration) (core.Transaction, error) {
	tx, err := w.AtomicStore.Begin(ctx, timeout)
	return struct{ core.Transaction }{tx}, err
}

func TestOnlyAnAtomicEngineOnThisStoreIsJoined(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		a.with(func(c *core.Config) { c.Store = wrapper{a.store} }).joins(func(ctx context.Context) { a.insert(ctx, a.db, 1) }, 1)

		other := testdb.SQLite(t).Open(t)
		for n, change := range []func(*core.Config){
			func(c *core.Config) { c.Atomic = false },
			func(c *core.Config) { c.Store = other },
			func(c *core.Config) { c.Store = wrapper{other} },
		} {
			a.with(change).answer(http.StatusInternalServerError, func(ctx context.Context) { a.insert(ctx, a.db, n) })
		}
		a.insert(t.Context(), a.db, 3)
		a.has(0, 1, 2, 3)
	})
}

func TestAFailedLoginCountsOnlyOutside(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		var late error
		a.answer(http.StatusUnauthorized, func(ctx context.Context) {
			a.insert(core.Outside(ctx), a.db, 1)
			a.insert(ctx, a.db, 2)
			late = insert(core.Outside(ctx), a.db, 3)
		})
		if a.database.IsPostgres() {
			a.has(1, 3)
		} else {
			testdb.Names(t, late, "core.Outside before the first joined one")
			a.has(1)
		}
	})
}

func TestRequestsThatHaveOnlyReadHoldUpNobody(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		var reading, requests sync.WaitGroup
		reading.Add(10) // more than the pool has connections
		for n := range 10 {
			requests.Go(func() {
				a.post("", func(ctx context.Context) int {
					for _, read := range []string{
						countOrders, "-- name: Count :one\n" + countOrders + ";", `WITH o AS (SELECT ';') SELECT count(*) FROM o`,
					} {
						if err := a.db.QueryRowContext(ctx, read).Scan(new(int)); err != nil || begun(ctx) {
							t.Errorf("%s: got %v, and begun is %v", read, err, begun(ctx))
						}
					}
					unscanned := a.db.QueryRowContext(ctx, countOrders)
					reading.Done()
					reading.Wait()
					if err := errors.Join(insert(ctx, a.db, n), unscanned.Scan(new(int))); err != nil {
						t.Error(err)
					}
					return http.StatusCreated
				})
			})
		}
		requests.Wait()
		a.has(0, 1, 2, 3, 4, 5, 6, 7, 8, 9)
	})
}

func TestAWriteThatLooksLikeAReadJoins(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		queries := []string{
			`WITH one(n) AS (SELECT 1) INSERT INTO orders SELECT n FROM one RETURNING n`,
			"/* SELECT */ -- SELECT\n insert into orders values (1) returning n",
		}
		if a.database.IsPostgres() {
			testdb.Exec(t, a.store.DB(), `
				CREATE FUNCTION place(int) RETURNS int LANGUAGE sql AS 'INSERT INTO orders VALUES ($1) RETURNING n';
				CREATE FUNCTION try_place(int) RETURNS int LANGUAGE plpgsql AS
					'BEGIN RETURN place($1); EXCEPTION WHEN OTHERS THEN RETURN 0; END';
				CREATE FUNCTION "TryPlace"(int) RETURNS int LANGUAGE plpgsql AS
					'BEGIN RETURN place($1); EXCEPTION WHEN /* any */ OTHERS THEN RETURN 0; END';
				CREATE FUNCTION try_quietly(int) RETURNS int LANGUAGE plpgsql AS
					'BEGIN RETURN place($1); EXCEPTION WHEN unique_violation OR SQLSTATE ''25006'' THEN RETURN 0; END';
				CREATE FUNCTION checkout(int) RETURNS int LANGUAGE sql AS 'SELECT try_quietly($1)'`)
			queries = append(queries, `SELECT checkout(1)`, `SELECT place(1)`, `SELECT TRY_PLACE (1)`, `SELECT "TryPlace"(1)`,
				`SELECT CASE WHEN i = 500 THEN place(1) ELSE 0 END FROM generate_series(1, 600) i`,
				`WITH placed AS (INSERT INTO orders VALUES (1) RETURNING n) SELECT n FROM placed`)
		}
		for _, query := range queries {
			a.joins(func(ctx context.Context) { testdb.Must(t, a.db.QueryRowContext(ctx, query).Scan(new(int))) }, 1)
			a.joins(func(ctx context.Context) { a.exec(ctx, a.db, query) }, 1)
		}
		// Beside an open transaction such a write waits its turn, as any other does.
		a.answer(http.StatusOK, func(ctx context.Context) {
			var tx *sql.Tx
			elsewhere(func() { tx = a.begin(ctx, nil) })
			for _, query := range queries {
				a.sees(ctx, tx, 0) // so that it is not idle
				brief, cancel := context.WithTimeout(ctx, 30*time.Millisecond)
				testdb.Names(t, a.db.QueryRowContext(brief, query).Scan(new(int)), "deadline")
				cancel()
			}
		})
		a.joins(func(ctx context.Context) { a.exec(ctx, a.db, `SELECT 1; INSERT INTO orders VALUES (1)`) }, 1)
	})
}

func TestALockingReadBeginsTheTransaction(t *testing.T) {
	a := onPostgres(t)
	for _, read := range []string{`SELECT n FROM orders FOR UPDATE`, `SELECT n FROM orders FOR SHARE`, `SELECT pg_advisory_xact_lock(1)`} {
		a.answer(http.StatusOK, func(ctx context.Context) {
			if a.exec(ctx, a.db, read); !begun(ctx) {
				t.Errorf("%s began no transaction", read)
			}
		})
	}
}

func TestAStatementPreparedAtStartUpIsRoutedEachTime(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		_, err := a.db.Prepare(`SELECT n FROM odrers`)
		if a.database.IsPostgres() || testdb.Driver != "glebarez" { // That driver compiles nothing until it runs.
			testdb.Names(t, err, "odrers")
		}
		write, writeErr := a.db.Prepare(insertOrder)
		count, err := a.db.Prepare(countOrders)
		testdb.Must(t, errors.Join(writeErr, err))
		a.joins(func(ctx context.Context) {
			var before, after int
			testdb.Must(t, count.QueryRowContext(ctx).Scan(&before))
			_, writeErr := write.ExecContext(ctx, 1)
			tx := a.begin(ctx, nil)
			_, err := tx.Stmt(write).Exec(2)
			testdb.Must(t, errors.Join(writeErr, err, tx.Rollback(), count.QueryRowContext(ctx).Scan(&after)))
			if before != 0 || after != 1 {
				t.Errorf("counted %d and then %d orders", before, after)
			}
		}, 1)
		_, err = write.Exec(3)
		testdb.Must(t, err)
		a.has(3)
	})
}

func TestAfterItsHandlerAContextUsesThePoolUnlessItRolledBack(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		later := func(status int, work func(context.Context)) (kept context.Context) {
			a.answer(status, func(ctx context.Context) { work(ctx); kept = context.WithoutCancel(ctx) })
			return kept
		}
		a.insert(later(http.StatusCreated, func(ctx context.Context) { a.insert(ctx, a.db, 1) }), a.db, 2)
		a.insert(later(http.StatusNotFound, func(ctx context.Context) { a.sees(ctx, a.db, 2) }), a.db, 3)
		undone := later(http.StatusInternalServerError, func(ctx context.Context) { a.insert(ctx, a.db, 4) })
		testdb.Names(t, insert(undone, a.db, 5), "rolled back")
		a.insert(core.Outside(undone), a.db, 6)
		a.has(1, 2, 3, 6)
	})
}

func TestAWriteThatRacesWithTheCommitIsKept(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		var background errgroup.Group
		for n := range 50 {
			a.post([]string{"", fmt.Sprint("key-", n)}[n/2%2], func(ctx context.Context) int {
				if n%2 == 0 {
					a.insert(ctx, a.db, -1-n)
				}
				background.Go(func() error { return insert(context.WithoutCancel(ctx), a.db, n) })
				return http.StatusCreated
			})
		}
		testdb.Must(t, background.Wait())
		a.sees(t.Context(), a.db, 75)
	})
}

func TestAHandlerThatStreamsCanReadButWritesOnlyOutside(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		idemhttp.New(a.engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			testdb.Must(t, http.NewResponseController(w).Flush())
			a.sees(r.Context(), a.db, 0)
			testdb.Names(t, insert(r.Context(), a.db, 1), "core.Outside")
			a.insert(core.Outside(r.Context()), a.db, 2)
		})).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
		a.has(2)
	})
}

func TestAGoroutinesWriteWithNoContextIsNamedAsACauseOfTheStall(t *testing.T) {
	var log strings.Builder
	a := onSQLite(t).with(func(c *core.Config) {
		c.TxTimeout, c.Logger = time.Second, slog.New(slog.NewTextHandler(&log, nil))
	})
	status := a.post("key", func(ctx context.Context) int {
		if insert(ctx, a.db, 1) == nil {
			elsewhere(func() { testdb.Names(t, insert(none, a.db, 2), "no context") })
		}
		return http.StatusCreated
	})
	if status != http.StatusServiceUnavailable || !strings.Contains(log.String(), "no context") {
		t.Errorf("got status %d and the log %q", status, &log)
	}
	a.has()
}

func TestRequireContextNamesAWriteThatCannotJoin(t *testing.T) {
	testdb.Each(t, func(t *testing.T, database testdb.Database) {
		var store testdb.Store
		var err error
		if database.IsPostgres() {
			store, err = pgstore.New(t.Context(), database.Open(t).DB(), pgstore.Options{RequireContext: true})
		} else {
			store, err = testdb.OpenSQLite(string(database), sqlitestore.Options{RequireContext: true})
		}
		testdb.Must(t, err)
		defer store.Close()
		a := newApp(t, database, store)
		const disguised = `WITH one(n) AS (SELECT 9) INSERT INTO orders SELECT n FROM one RETURNING n`

		a.answer(http.StatusCreated, func(ctx context.Context) {
			a.insert(core.Outside(ctx), a.db, 1)
			a.insert(none, a.db, 2)
			elsewhere(func() {
				a.sees(none, a.db, 1)
				testdb.Names(t, insert(none, a.db, 9), insertOrder)
				testdb.Names(t, a.db.QueryRow(disguised).Scan(new(int)), disguised)
				tx := a.begin(none, nil)
				a.sees(none, tx, 1)
				testdb.Names(t, insert(ctx, tx, 9), insertOrder)
				testdb.Must(t, tx.Rollback())
			})
		})
		if database.IsPostgres() { // Run read-only, this would report success and write nothing.
			testdb.Exec(t, store.DB(), `CREATE FUNCTION try_place() RETURNS int LANGUAGE plpgsql AS
				'BEGIN INSERT INTO orders VALUES (9); RETURN 1; EXCEPTION WHEN OTHERS THEN RETURN 0; END'`)
			testdb.Names(t, a.db.QueryRow(`SELECT try_place()`).Scan(new(int)), "try_place")
		}
		tx := a.begin(core.Outside(none), nil)
		a.insert(none, tx, 3)
		testdb.Must(t, tx.Commit())
		a.insert(none, store.DB(), 4)
		a.has(1, 2, 3, 4)
	})
}

func TestAConnKeepsItsRealConnectionUntilItIsClosed(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		ctx, idle := t.Context(), a.store.DB().Stats().InUse
		conn, err := a.db.Conn(ctx)
		testdb.Must(t, err)
		a.exec(ctx, conn, `BEGIN`)
		a.insert(ctx, conn, 1)
		a.sees(ctx, a.db, 0)
		a.sees(ctx, conn, 1)
		a.exec(ctx, conn, `ROLLBACK`)
		testdb.Must(t, errors.Join(conn.PingContext(ctx), conn.Close()))
		testdb.Eventually(t, "the connection is back", func() bool { return a.store.DB().Stats().InUse <= idle })
		a.has()
	})
}

func TestAnAdvisoryLockIsFreedWhereItWasTaken(t *testing.T) {
	a := onPostgres(t)
	a.joins(func(ctx context.Context) {
		conn, err := a.db.Conn(ctx)
		testdb.Must(t, err)
		defer conn.Close()
		a.exec(ctx, conn, `SELECT pg_advisory_lock(1)`)
		a.insert(ctx, conn, 1)
		var freed sql.NullBool
		if err := conn.QueryRowContext(ctx, `SELECT pg_advisory_unlock(1)`).Scan(&freed); !freed.Bool {
			t.Errorf("the lock was not freed: %v", err)
		}
	}, 1)
}

func TestASettingHoldsForTheStatementsThatFollowOnItsConn(t *testing.T) {
	a := onPostgres(t)
	for _, set := range []string{`SET app.tenant = 7`, `SELECT set_config('app.tenant', '7', false)`} {
		a.joins(func(ctx context.Context) {
			conn, err := a.db.Conn(ctx)
			testdb.Must(t, err)
			defer conn.Close()
			a.exec(ctx, conn, set)
			a.exec(ctx, conn, `INSERT INTO orders VALUES (current_setting('app.tenant')::int)`)
			a.exec(ctx, conn, `RESET app.tenant`)

			tx := a.begin(ctx, &sql.TxOptions{ReadOnly: true})
			a.exec(ctx, tx, `SET LOCAL app.reader = 1`)
			a.exec(ctx, tx, `SELECT current_setting('app.reader')::int`)
			testdb.Must(t, tx.Commit())
		}, 7)
	}
}
