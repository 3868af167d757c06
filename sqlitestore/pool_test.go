package sqlitestore_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

func TestAnIDIsReturnedOnlyIfItsRowCommits(t *testing.T) {
	store, _ := fresh(t)
	testdb.Exec(t, store.DB(), tables)
	const orphan = `INSERT INTO orders (parent) VALUES (?) RETURNING n`
	prepared, err := store.DB().Prepare(orphan)
	testdb.Must(t, err)
	defer prepared.Close()
	for range 3 { // A driver may keep the statement compiled.
		testdb.Names(t, store.DB().QueryRow(orphan, 404).Scan(new(int)), "FOREIGN KEY")
		testdb.Names(t, store.JoinedDB().QueryRow(orphan, 404).Scan(new(int)), "FOREIGN KEY")
		testdb.Names(t, prepared.QueryRow(404).Scan(new(int)), "FOREIGN KEY")
	}
}

func TestAPreparedExecWithReturningFreesTheWriteLock(t *testing.T) {
	store, _ := fresh(t)
	testdb.Exec(t, store.DB(), tables)
	prepared, err := store.DB().Prepare(insert + " RETURNING n")
	testdb.Must(t, err)
	defer prepared.Close()
	_, err = prepared.Exec(1)
	testdb.Must(t, err)
	testdb.Finish(t, store, testdb.NewClaim("next"), nil)
}

func TestACommitThatAForeignKeyRejectsNamesItsTables(t *testing.T) {
	store, _ := fresh(t)
	testdb.Exec(t, store.DB(), `CREATE TABLE shops (id INTEGER PRIMARY KEY); CREATE TABLE staff (shop REFERENCES shops);
		CREATE TABLE sales (shop REFERENCES shops DEFERRABLE INITIALLY DEFERRED)`)
	tx := testdb.Begin(t, store, hour)
	testdb.Exec(t, tx, `INSERT INTO sales VALUES (404)`)
	err := tx.Commit(nil, nil)
	testdb.Names(t, err, `a row of "sales" refers to a missing row of "shops"`)
	if !errors.Is(err, core.ErrCommitRejected) {
		t.Errorf("%v is not marked as a rejection", err)
	}
	testdb.Finish(t, store, testdb.NewClaim("next"), nil)
}

func TestAnExecThatItsDeadlineCutsShortIsNoSuccess(t *testing.T) {
	store, _ := fresh(t)
	testdb.Exec(t, store.DB(), tables)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := store.DB().ExecContext(ctx, strings.Repeat(`SELECT length(randomblob(1000000));`, 500)+`INSERT INTO orders (n) VALUES (1)`)
	// A driver may miss each moment to interrupt, and run to the end.
	if ranToTheEnd := testdb.Count(t, store.DB(), `SELECT count(*) FROM orders`) == 1; !ranToTheEnd && !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, and no row", err)
	}
}

func TestTransactionsInSQLTextWorkOnAPinnedConnection(t *testing.T) {
	store, _ := fresh(t)
	testdb.Exec(t, store.DB(), tables)
	conn, err := store.DB().Conn(t.Context())
	testdb.Must(t, err)
	defer conn.Close()
	var syncs atomic.Int32
	store.BeforeSync(func() error { syncs.Add(1); return nil })
	for _, step := range []struct {
		query string
		// The store syncs after a write that leaves no transaction open.
		ends, fails bool
	}{
		{query: `BEGIN IMMEDIATE`},
		{query: `INSERT INTO orders (n) VALUES (1)`},
		{query: `INSERT INTO orders (n) VALUES (1)`, fails: true},
		{query: `COMMIT`, ends: true},
		{query: `INSERT INTO orders (n) VALUES (2); SAVEPOINT a`},
		{query: `INSERT INTO orders (n) VALUES (4)`},
		{query: `INSERT OR ROLLBACK INTO orders (n) VALUES (1)`, ends: true, fails: true},
		{query: `INSERT INTO orders (n) VALUES (8)`, ends: true},
	} {
		_, err := conn.ExecContext(t.Context(), step.query)
		if synced := syncs.Swap(0) > 0; (err != nil) != step.fails || synced != step.ends {
			t.Errorf("%s: %v; synced: %v", step.query, err, synced)
		}
	}
	if got := testdb.Count(t, store.DB(), `SELECT sum(n) FROM orders`); got != 1+2+8 {
		t.Errorf("the rows sum to %d", got)
	}
}

func TestOnlyAStatementThatWritesWaitsForTheWriter(t *testing.T) {
	store, _ := fresh(t)
	testdb.Exec(t, store.DB(), tables)
	tx := testdb.Begin(t, store, hour)
	defer func(tx core.Transaction) { testdb.Must(t, tx.Rollback()) }(tx)
	for query, writes := range map[string]bool{
		`VALUES (1)`: false, `EXPLAIN DELETE FROM orders`: false, `PRAGMA user_version`: false, `PRAGMA table_info(orders)`: false,
		`WITH a AS (SELECT 'delete') SELECT * FROM a`:         false,
		`WITH a AS (SELECT 1) DELETE FROM orders RETURNING n`: true,
		`PRAGMA wal_checkpoint`:                               true, `PRAGMA user_version = 3`: true, `PRAGMA incremental_vacuum`: true,
	} {
		wait := time.Minute
		if writes {
			wait = 20 * time.Millisecond
		}
		ctx, cancel := context.WithTimeout(t.Context(), wait)
		rows, err := store.DB().QueryContext(ctx, query)
		if err == nil {
			err = rows.Close()
		}
		cancel()
		if writes && !errors.Is(err, context.DeadlineExceeded) || !writes && err != nil {
			t.Errorf("%s: %v", query, err)
		}
	}
}
