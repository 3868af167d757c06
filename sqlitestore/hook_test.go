//go:build cgo

package sqlitestore_test

import (
	"crypto/rand"
	"database/sql"
	"database/sql/driver"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mattn/go-sqlite3"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/sqlitestore"
)

// withHook registers go-sqlite3 under a new name, which it returns.
func withHook(hook func(*sqlite3.SQLiteConn) error) string {
	name := rand.Text()
	sql.Register(name, &sqlite3.SQLiteDriver{ConnectHook: hook})
	return name
}

func running(statements string) func(*sqlite3.SQLiteConn) error {
	return func(conn *sqlite3.SQLiteConn) error {
		_, err := conn.Exec(statements, nil)
		return err
	}
}

func TestAConnectHookKeepsItsFunctionsAndItsCommitHook(t *testing.T) {
	var commits atomic.Int32
	var veto atomic.Bool
	store := openDriver(t, withHook(func(conn *sqlite3.SQLiteConn) error {
		conn.RegisterCommitHook(func() int {
			commits.Add(1)
			if veto.Load() {
				return 1
			}
			return 0
		})
		return conn.RegisterFunc("shout", strings.ToUpper, true)
	}), string(testdb.SQLite(t)))
	testdb.Exec(t, store.DB(), tables)
	onEveryConnection(t, store, func(db core.DBTX) {
		if got := text(t, db, `SELECT shout('a')`); got != "A" {
			t.Errorf("%T: %q", db, got)
		}
	})

	c := testdb.NewClaim("key")
	testdb.Expect(t, store, c, core.Claimed)
	veto.Store(true)
	if order(store, c, 1, func(core.DBTX) {}) == nil {
		t.Error("a request was told that it committed, against the app's veto")
	}
	veto.Store(false)
	testdb.Expect(t, store, testdb.NewClaim("key"), core.Running)

	commits.Store(0)
	testdb.Must(t, order(store, c, 1, func(core.DBTX) {}))
	testdb.Exec(t, store.DB(), insert, 2)
	if got := commits.Load(); got != 2 {
		t.Errorf("the app's hook saw %d of 2 commits", got)
	}
}

func TestAConnectHookCannotWeakenTheStore(t *testing.T) {
	store := openDriver(t, withHook(running(`PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; PRAGMA wal_autocheckpoint = 1;
		PRAGMA foreign_keys = ON; ATTACH ':memory:' AS scratch`)), string(testdb.SQLite(t)))
	testdb.Finish(t, store, testdb.NewClaim("key"), nil)
	onEveryConnection(t, store, func(db core.DBTX) {
		for pragma, want := range map[string]int{"synchronous": 2, "wal_autocheckpoint": 0, "foreign_keys": 1} {
			if got := testdb.Count(t, db, "PRAGMA "+pragma); got != want {
				t.Errorf("%T: %s is %d, want %d", db, pragma, got, want)
			}
		}
	})
	for _, pragma := range []string{"PRAGMA journal_mode = DELETE", "PRAGMA locking_mode = EXCLUSIVE", "PRAGMA query_only = ON"} {
		_, err := sqlitestore.OpenDriver(withHook(running(pragma)), string(testdb.SQLite(t))+"?_busy_timeout=100", sqlitestore.Options{})
		testdb.Names(t, err, "connection hook")
	}
}

func TestASQLiteWithTheWALResetBugOrWithoutNOOPCheckpointsIsRefused(t *testing.T) {
	for version, refused := range map[string]bool{
		"3.40.1": true, "3.44.6": true, "3.50.7": true, "3.51.2": true,
		"3.51.3": false, "3.53.0": false, "3.100.0": false,
	} {
		store, err := sqlitestore.OpenDriver(withHook(func(conn *sqlite3.SQLiteConn) error {
			return conn.RegisterFunc("sqlite_version", func() string { return version }, true)
		}), ":memory:", sqlitestore.Options{})
		if refused {
			testdb.Names(t, err, "SQLite "+version)
			testdb.Names(t, err, "without -tags libsqlite3")
			continue
		}
		testdb.Must(t, err)
		testdb.Must(t, store.Close())
	}
}

func TestRawReachesTheDriversOwnConnection(t *testing.T) {
	conn, err := openDriver(t, "sqlite3", ":memory:").DB().Conn(t.Context())
	testdb.Must(t, err)
	defer conn.Close()
	testdb.Must(t, conn.Raw(func(raw any) error {
		own := raw.(interface{ Unwrap() driver.Conn }).Unwrap().(*sqlite3.SQLiteConn)
		return own.RegisterFunc("answer", func() int { return 42 }, true)
	}))
	if got := testdb.Count(t, conn, `SELECT answer()`); got != 42 {
		t.Errorf("got %d", got)
	}
}
