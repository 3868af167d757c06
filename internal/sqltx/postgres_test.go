package sqltx_test

import (
	"context"
	"database/sql"
	"net/http"
	"testing"

	"github.com/idemkit/idemkit/core"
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
