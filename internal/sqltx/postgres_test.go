package sqltx_test

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/pgtest"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/pgstore"
)

func TestALargeObjectJoins(t *testing.T) {
	a := onPostgres(t)
	for want, status := range []int{http.StatusInternalServerError, http.StatusCreated} {
		a.answer(status, func(ctx context.Context) { a.exec(ctx, a.db, `SELECT lo_from_bytea(0, 'invoice')`) })
		if got := testdb.Count(t, a.db, `SELECT count(*) FROM pg_largeobject_metadata`); got != want {
			t.Errorf("%d objects after a %d, want %d", got, status, want)
		}
	}
}

func TestALogicalMessageOrAFunctionsNotificationJoins(t *testing.T) {
	a := onPostgres(t)
	testdb.Exec(t, a.db, `
		CREATE FUNCTION emit() RETURNS pg_lsn LANGUAGE sql AS $$ SELECT pg_logical_emit_message(true, 'outbox', 'order') $$;
		CREATE FUNCTION wake() RETURNS void LANGUAGE plpgsql AS 'BEGIN NOTIFY orders; END';
		CREATE FUNCTION guard() RETURNS void LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(1); END'`)
	for _, query := range []string{`SELECT wake()`, `SELECT guard()`} {
		a.answer(http.StatusInternalServerError, func(ctx context.Context) {
			if a.exec(ctx, a.db, query); !begun(ctx) {
				t.Errorf("%s began no transaction", query)
			}
		})
	}
	// A message is published if the transaction that emitted it commits.
	for _, emit := range []string{`pg_logical_emit_message(true, 'outbox', 'order')`, `emit()`} {
		var id string
		a.answer(http.StatusInternalServerError, func(ctx context.Context) {
			id = a.text(ctx, a.db, `SELECT pg_current_xact_id()::text WHERE `+emit+` IS NOT NULL`)
		})
		a.reads(none, a.db, `SELECT pg_xact_status('`+id+`')`, "aborted")
	}
}

func TestTheSmallerOfOurTimeoutAndTheDSNsHolds(t *testing.T) {
	t.Parallel()
	database := testdb.Postgres(t) + "&statement_timeout=900&idle_in_transaction_session_timeout=3600000"
	a := newApp(t, database, database.Open(t)).with(func(c *core.Config) { c.TxTimeout = 29 * time.Second })
	a.answer(http.StatusCreated, func(ctx context.Context) {
		a.exec(ctx, a.coreTx(ctx), `SET TRANSACTION ISOLATION LEVEL REPEATABLE READ`) // which no query may precede
		a.insert(ctx, a.db, 1)
		_, err := a.db.ExecContext(ctx, `SELECT pg_sleep(5)`)
		testdb.Names(t, err, "statement timeout")
		a.reads(ctx, a.db, `SHOW idle_in_transaction_session_timeout`, "30s")
	})
	a.has(1)
}

// With one connection to the server, whatever a request leaves on it would reach the next.
func TestBehindPgBouncerNothingThatARequestLeavesReachesAnotherClient(t *testing.T) {
	t.Parallel()
	database := testdb.Database(pgtest.BehindPgBouncer(t, pgtest.URL(t), 1))
	a := newApp(t, database, database.Open(t))
	testdb.Exec(t, a.db, `CREATE FUNCTION enter() RETURNS text LANGUAGE sql AS $$ SELECT set_config('app.tenant', '7', false) $$`)
	other, err := sql.Open("pgx", string(database))
	testdb.Must(t, err)
	defer other.Close()
	const left = `SELECT concat(current_setting('app.tenant', true), (SELECT string_agg(name, '') FROM pg_prepared_statements),
		(SELECT string_agg(locktype, '') FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()))`
	for n, change := range []string{`SET app.tenant = 7`, `SELECT enter()`, `PREPARE mine AS SELECT 1`, `DO 'BEGIN PERFORM pg_advisory_lock(7); END'`} {
		for _, status := range []int{http.StatusInternalServerError, http.StatusCreated} {
			var next errgroup.Group
			var found string
			got := a.post(fmt.Sprint(n), func(ctx context.Context) int {
				a.exec(ctx, a.db, change)
				a.insert(ctx, a.db, n)
				next.Go(func() error { return other.QueryRow(left).Scan(&found) })
				time.Sleep(30 * time.Millisecond) // for it to queue for the connection
				return status
			})
			if err := next.Wait(); got != status || found != "" || err != nil {
				t.Errorf("after %s and a %d, the client got %d and the next one found %q: %v", change, status, got, found, err)
			}
		}
	}
	a.has(0, 1, 2, 3)
}

func TestATenantsRoleOrSearchPathDoesNotStopTheCommit(t *testing.T) {
	a := onPostgres(t)
	testdb.Exec(t, a.db, `CREATE SCHEMA tenant; CREATE TABLE tenant.orders (n integer); CREATE TABLE tenant.audit (n integer);
		CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO audit VALUES (NEW.n); RETURN NULL; END';
		CREATE CONSTRAINT TRIGGER audit AFTER INSERT ON tenant.orders INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION audit();
		GRANT USAGE ON SCHEMA tenant TO pg_monitor; GRANT ALL ON tenant.orders, tenant.audit TO pg_monitor`)
	for key, set := range map[string]string{
		"path": `SET LOCAL search_path = tenant`,
		"role": `SELECT set_config('search_path', 'tenant, public', true), set_config('role', 'pg_monitor', true)`,
	} {
		for range 2 {
			status := a.post(key, func(ctx context.Context) int {
				tx := a.begin(ctx, nil)
				a.exec(ctx, tx, set)
				a.insert(ctx, tx, 1)
				testdb.Must(t, tx.Commit())
				return http.StatusCreated
			})
			if status != http.StatusCreated {
				t.Errorf("%s: got status %d", set, status)
			}
		}
	}
	if got := testdb.Count(t, a.db, `SELECT count(*) FROM tenant.audit`); got != 2 {
		t.Errorf("%d audited orders, want 2", got)
	}
}

func TestOnAPoolOfOneAWaitForOnesOwnConnectionFailsAtOnce(t *testing.T) {
	t.Parallel()
	database := testdb.Postgres(t)
	pool, err := sql.Open("pgx", string(database))
	testdb.Must(t, err)
	defer pool.Close()
	pool.SetMaxOpenConns(1)
	store, err := pgstore.New(t.Context(), pool, pgstore.Options{})
	testdb.Must(t, err)
	defer store.Close()
	a := newApp(t, database, store)
	a.answer(http.StatusCreated, func(ctx context.Context) {
		a.insert(core.Outside(ctx), a.db, 1)
		a.insert(ctx, a.db, 2)
		testdb.Names(t, insert(core.Outside(ctx), a.db, 3), "would wait for ever")
		_, err := core.Do(ctx, a.engine, core.Call{Scope: "jobs", Key: "mail"}, func(context.Context) (int, error) { return 0, nil })
		testdb.Names(t, err, "would wait for ever")
	})
	a.has(1, 2)
}
