package sqltx_test

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/pgstore"
)

func (a app) text(ctx context.Context, db core.DBTX, query string) (text string) {
	a.t.Helper()
	testdb.Must(a.t, db.QueryRowContext(ctx, query).Scan(&text))
	return text
}

func (a app) reads(ctx context.Context, db core.DBTX, query, want string) {
	a.t.Helper()
	if got := a.text(ctx, db, query); got != want {
		a.t.Errorf("%s gave %q, want %q", query, got, want)
	}
}

func (a app) pin(ctx context.Context) *sql.Conn {
	a.t.Helper()
	conn, err := a.db.Conn(ctx)
	testdb.Must(a.t, err)
	return conn
}

// readsEverywhere asks a new request's transaction, and every connection that the pool has.
func (a app) readsEverywhere(query, want string) {
	a.t.Helper()
	status := a.post(fmt.Sprint(time.Now().UnixNano()), func(ctx context.Context) int {
		a.reads(ctx, a.coreTx(ctx), query, want)
		return http.StatusCreated
	})
	if status != http.StatusCreated {
		a.t.Errorf("the next request got %d", status)
	}
	for range a.store.DB().Stats().Idle {
		conn, err := a.store.DB().Conn(a.t.Context())
		testdb.Must(a.t, err)
		defer conn.Close()
		a.reads(a.t.Context(), conn, query, want)
	}
}

// change is a statement that changes its connection, and a query that shows it.
type change struct{ statement, query string }

var sqliteChanges = []change{
	{`PRAGMA query_only = ON`, `PRAGMA query_only`},
	{`pragma main.recursive_triggers(1)`, `PRAGMA recursive_triggers`},
	{`SELECT 1; PRAGMA "ignore_check_constraints" = yes`, `PRAGMA ignore_check_constraints`},
	{`PRAGMA case_sensitive_like = ON`, `SELECT 'a' LIKE 'A'`},
	{`PRAGMA analysis_limit = 77`, `PRAGMA analysis_limit`},
	{`CREATE TEMP TABLE "it's" (n UNIQUE)`, `SELECT count(*) FROM temp.sqlite_schema`},
	{`CREATE TEMP TABLE a (n PRIMARY KEY); CREATE TEMP TABLE b (n REFERENCES a); INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)`,
		`SELECT count(*) FROM temp.sqlite_schema`},
	{`CREATE VIEW temp.cart AS SELECT 1`, `SELECT count(*) FROM temp.sqlite_schema`},
	{`CREATE TEMP TRIGGER stop BEFORE UPDATE ON idemkit_records BEGIN SELECT raise(ABORT, 'no'); END`, `SELECT count(*) FROM temp.sqlite_schema`},
}

var postgresChanges = []change{
	{`SET search_path = tenant, public`, `SHOW search_path`},
	{`SET ROLE pg_monitor`, `SELECT current_user`},
	{`SET SESSION AUTHORIZATION pg_monitor`, `SELECT session_user`},
	{`SET TIME ZONE 'Asia/Tokyo'`, `SHOW timezone`},
	{`SELECT set_config('app.tenant', '7', false)`, `SELECT coalesce(current_setting('app.tenant', true), '')`},
	{`SELECT enter('7')`, `SELECT coalesce(current_setting('app.tenant', true), '')`},
	{`INSERT INTO orders SELECT enter('7')::int ON CONFLICT DO NOTHING`, `SELECT coalesce(current_setting('app.tenant', true), '')`},
	{`DO $$ DECLARE q text := 'SET work_mem = ' || 77; BEGIN EXECUTE q; END $$`, `SHOW work_mem`},
	{`CREATE TEMP TABLE cart (n integer)`, `SELECT to_regclass('cart') IS NULL`},
	{`PREPARE mine AS SELECT 1`, `SELECT count(*) FROM pg_prepared_statements WHERE name = 'mine'`},
	{`LISTEN orders`, `SELECT count(*) FROM pg_listening_channels()`},
}

func TestAChangeToAConnectionHoldsForItsRequestAndNoOther(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		changes := sqliteChanges
		if a.database.IsPostgres() {
			changes = postgresChanges
			testdb.Exec(t, a.store.DB(), `
				CREATE FUNCTION set_tenant(text) RETURNS text LANGUAGE sql STABLE RETURN set_config('app.tenant', $1, false);
				CREATE FUNCTION enter(text) RETURNS text LANGUAGE plpgsql AS $$ BEGIN RETURN set_tenant($1); END $$`)
		}
		for i, c := range changes {
			before := a.text(t.Context(), a.store.DB(), c.query)
			for way, open := range map[string]func(context.Context) (context.Context, core.DBTX){
				"a Conn": func(ctx context.Context) (context.Context, core.DBTX) { return ctx, a.pin(ctx) },
				"Tx":     func(ctx context.Context) (context.Context, core.DBTX) { return ctx, a.coreTx(ctx) },
				"Outside": func(ctx context.Context) (context.Context, core.DBTX) {
					return core.Outside(ctx), a.pin(ctx)
				},
			} {
				status := a.post(fmt.Sprint(i, way), func(ctx context.Context) int {
					ctx, db := open(ctx)
					if conn, ok := db.(*sql.Conn); ok {
						defer conn.Close()
					}
					a.exec(ctx, db, c.statement)
					if a.text(ctx, db, c.query) == before && c.statement != `LISTEN orders` { // which waits for the commit
						t.Errorf("%s on %s had no effect", c.statement, way)
					}
					return http.StatusCreated
				})
				if status != http.StatusCreated {
					t.Errorf("%s on %s: got status %d", c.statement, way, status)
				}
				a.readsEverywhere(c.query, before)
			}
		}
	})
}

func TestSQLiteRefusesAChangeThatCouldNotHold(t *testing.T) {
	a := onSQLite(t)
	a.joins(func(ctx context.Context) {
		conn := a.pin(ctx)
		defer conn.Close()
		a.exec(ctx, conn, `PRAGMA busy_timeout = 9000`)
		for _, statement := range []string{`PRAGMA foreign_keys = OFF`, `EXPLAIN PRAGMA writable_schema = ON`, `ATTACH ':memory:' AS other`} {
			_, err := conn.ExecContext(ctx, statement)
			testdb.Names(t, err, "core.Outside")
		}
		a.insert(ctx, conn, 1)
		a.exec(ctx, conn, `PRAGMA foreign_keys = ON`) // which it is already
	}, 1)
	a.readsEverywhere(`PRAGMA foreign_keys`, "1")
}

func TestAPragmaThatChangesNothingOrOnlyTunesBeginsNothing(t *testing.T) {
	a := onSQLite(t)
	a.answer(http.StatusOK, func(ctx context.Context) {
		a.exec(ctx, a.db, `PRAGMA foreign_keys = ON; PRAGMA encoding = "UTF-8"; PRAGMA temp_store = MEMORY`)
		if begun(ctx) {
			t.Error("it began the transaction")
		}
	})
	a.readsEverywhere(`PRAGMA temp_store`, "0")
}

func TestForeignKeysCanBeDeferredBeforeTheFirstWrite(t *testing.T) {
	a := onSQLite(t)
	testdb.Exec(t, a.db, `CREATE TABLE lines (n REFERENCES orders (n))`)
	a.answer(http.StatusCreated, func(ctx context.Context) {
		a.exec(ctx, a.db, `PRAGMA defer_foreign_keys = ON`)
		a.exec(ctx, a.db, `INSERT INTO lines VALUES (1)`)
		a.insert(ctx, a.db, 1)
	})
	a.readsEverywhere(`PRAGMA defer_foreign_keys`, "0")
}

func withTenant(t *testing.T) app {
	a := onPostgres(t)
	testdb.Exec(t, a.db, `CREATE SCHEMA tenant; CREATE TABLE tenant.orders (n integer);
		CREATE FUNCTION enter() RETURNS void LANGUAGE plpgsql AS 'BEGIN SET search_path = tenant; END'`)
	return a
}

func TestAConnThatWasChangedOutsideTheRequestCannotJoin(t *testing.T) {
	a := withTenant(t)
	for _, statement := range []string{`SET search_path = tenant`, `SELECT enter()`, `BEGIN`} {
		conn := a.pin(t.Context())
		a.exec(t.Context(), conn, statement)
		a.answer(http.StatusCreated, func(ctx context.Context) {
			a.sees(ctx, conn, 0)
			testdb.Names(t, insert(ctx, conn, 1), "this sql.Conn")
			_, err := conn.BeginTx(ctx, nil)
			testdb.Names(t, err, "this sql.Conn")
		})
		testdb.Must(t, conn.Close())
		a.has()
	}
}

func TestAConnThatWasChangedInOneTransactionCannotLeaveIt(t *testing.T) {
	a := withTenant(t)
	a.answer(http.StatusCreated, func(ctx context.Context) {
		conn := a.pin(ctx)
		defer conn.Close()
		a.exec(ctx, conn, `SET search_path = tenant`)
		testdb.Names(t, insert(core.Outside(ctx), conn, 1), "take a new sql.Conn")
		_, err := conn.BeginTx(core.Outside(ctx), nil)
		testdb.Names(t, err, "take a new sql.Conn")
		_, err = conn.ExecContext(ctx, `SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY`)
		testdb.Names(t, err, "sql.TxOptions")
		a.exec(ctx, conn, `RESET ALL`)
		a.insert(ctx, conn, 2)
	})
	a.has(2)
}

func TestAnAdvisoryLockInTheTransactionEndsWithItsRequest(t *testing.T) {
	a := onPostgres(t)
	testdb.Exec(t, a.db, `CREATE FUNCTION take() RETURNS void LANGUAGE sql AS 'SELECT pg_advisory_lock(42)'`)
	for _, statement := range []string{`SELECT take()`, `INSERT INTO orders SELECT 1 WHERE pg_try_advisory_lock(42)`} {
		a.answer(http.StatusCreated, func(ctx context.Context) {
			a.exec(ctx, a.db, statement)
			_, err := a.db.ExecContext(ctx, `SELECT n FROM orders WHERE pg_try_advisory_lock(n)`)
			testdb.Names(t, err, "pg_advisory_xact_lock")
		})
		testdb.Eventually(t, "the lock is free", func() bool {
			return testdb.Count(t, a.store.DB(), `SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objid = 42`) == 0
		})
	}
}

func TestASettingThatIsResetWithNoContextEndsAllTheSame(t *testing.T) {
	a := withTenant(t)
	a.answer(http.StatusCreated, func(ctx context.Context) {
		a.exec(ctx, a.db, `SET search_path = tenant`)
		a.insert(ctx, a.db, 1)
		elsewhere(func() { a.exec(none, a.db, `RESET search_path`) })
	})
	a.readsEverywhere(`SELECT count(*) FROM orders`, "0")
}

func TestALocalSettingEndsWithItsTransaction(t *testing.T) {
	a := withTenant(t)
	a.joins(func(ctx context.Context) {
		for n, options := range []*sql.TxOptions{nil, nil, {ReadOnly: true}} {
			tx := a.begin(ctx, options)
			if n == 0 {
				a.exec(ctx, tx, `SET LOCAL search_path = tenant; SET LOCAL ROLE pg_read_all_data`)
			} else {
				_, err := tx.Exec(`SELECT set_config($1, $2, $3)`, "search_path", "tenant", true)
				testdb.Must(t, err)
			}
			a.sees(ctx, tx, 0)
			testdb.Must(t, tx.Commit())
			a.insert(ctx, a.db, n)
		}
	}, 0, 1, 2)

	testdb.Exec(t, a.db, `CREATE TABLE seats (n integer UNIQUE DEFERRABLE)`)
	a.answer(http.StatusCreated, func(ctx context.Context) {
		tx := a.begin(ctx, nil)
		a.exec(ctx, tx, `SET LOCAL search_path = tenant`)
		testdb.Must(t, tx.Commit())
		_, err := a.db.ExecContext(ctx, `INSERT INTO seats VALUES (1), (1)`)
		testdb.Names(t, err, "23505")
	})
}

func TestATransactionsOwnLimitsHold(t *testing.T) {
	a := onPostgres(t)
	a.joins(func(ctx context.Context) {
		tx := a.begin(ctx, nil)
		a.exec(ctx, tx, `SET TRANSACTION READ ONLY`)
		testdb.Names(t, insert(ctx, tx, 9), "read-only")
		testdb.Must(t, tx.Rollback())

		limited, cancel := context.WithTimeout(ctx, 20*time.Second)
		defer cancel()
		tx = a.begin(limited, nil)
		a.exec(limited, tx, `SET LOCAL statement_timeout = '1s'`)
		a.insert(limited, tx, 9)
		a.reads(ctx, tx, `SHOW statement_timeout`, "1s")
		_, err := tx.ExecContext(limited, `SELECT pg_sleep(10)`)
		testdb.Names(t, err, "statement timeout")
		testdb.Must(t, tx.Rollback())
		a.insert(ctx, a.db, 1)
	}, 1)
}

type tenantKey struct{}

// onPgxPool is an app whose pool gives each connection the tenant of its context, under row security.
func onPgxPool(t *testing.T) app {
	t.Parallel()
	database := testdb.Postgres(t)
	config, err := pgxpool.ParseConfig(string(database))
	testdb.Must(t, err)
	config.BeforeAcquire = func(ctx context.Context, conn *pgx.Conn) bool { //nolint:staticcheck // The oldest pgx that we allow lacks PrepareConn.
		role, tenant := "none", "0"
		if id, ok := ctx.Value(tenantKey{}).(string); ok {
			role, tenant = "pg_monitor", id
		}
		_, err := conn.Exec(ctx, `SELECT set_config('role', $1, false), set_config('app.tenant', $2, false)`, role, tenant)
		return err == nil
	}
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	testdb.Must(t, err)
	t.Cleanup(pool.Close)
	store, err := pgstore.New(t.Context(), stdlib.OpenDBFromPool(pool), pgstore.Options{})
	testdb.Must(t, err)
	t.Cleanup(func() { store.Close() })
	a := newApp(t, database, store)
	testdb.Exec(t, a.db, `INSERT INTO orders VALUES (7), (8); GRANT ALL ON orders TO pg_monitor;
		ALTER TABLE orders ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON orders USING (n % 10 = current_setting('app.tenant')::int)`)
	return a
}

func TestThePoolsHookSeesTheContextOfTheFirstWrite(t *testing.T) {
	a := onPgxPool(t)
	status := a.post("key", func(ctx context.Context) int {
		ctx = context.WithValue(ctx, tenantKey{}, "7")
		a.sees(ctx, a.db, 1)
		a.exec(ctx, a.db, `UPDATE orders SET n = n + 10`)
		return http.StatusOK
	})
	if status != http.StatusOK {
		t.Errorf("got status %d", status)
	}
	a.has(8, 17)
}

func TestAChangedConnectionLeavesAPgxPoolToo(t *testing.T) {
	a := onPgxPool(t)
	a.answer(http.StatusOK, func(ctx context.Context) { a.exec(ctx, a.db, `SET application_name = 'changed'`) })
	testdb.Eventually(t, "the connection has closed", func() bool {
		return testdb.Count(t, a.store.DB(), `SELECT count(*) FROM pg_stat_activity WHERE application_name = 'changed'`) == 0
	})
}
