package sqlitestore_test

import (
	"database/sql"
	"database/sql/driver"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/storetest"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/sqlitestore"
)

// These tests run on the driver of the build; see internal/testing/testdb/sqlite.go.

func openDriver(t *testing.T, name, dsn string) *sqlitestore.Store {
	t.Helper()
	store, err := sqlitestore.OpenDriver(name, dsn, sqlitestore.Options{})
	testdb.Must(t, err)
	t.Cleanup(func() { testdb.Must(t, store.Close()) })
	return store
}

// option spells a pragma as an option of a DSN.
func option(pragma, value string) string {
	if testdb.Driver == "mattn" {
		return "_" + pragma + "=" + value
	}
	return "_pragma=" + pragma + "(" + value + ")"
}

func text(t *testing.T, db core.DBTX, query string, args ...any) (s string) {
	t.Helper()
	testdb.Must(t, db.QueryRowContext(t.Context(), query, args...).Scan(&s))
	return s
}

// onEveryConnection calls check with the app's two pools, and with a request's transaction.
func onEveryConnection(t *testing.T, store *sqlitestore.Store, check func(core.DBTX)) {
	check(store.DB())
	check(store.JoinedDB())
	tx := testdb.Begin(t, store, hour)
	defer func() { testdb.Must(t, tx.Rollback()) }()
	check(tx)
}

func TestADSNLeadsToTheFileThatTheDriverWouldOpen(t *testing.T) {
	for i, dsn := range []string{
		"app.db", "./app.db?_txlock=deferred", "100%25.db", "a b#c.db", "app.db?mode=memory", "app.db?mode=ro&nolock=1",
		"file:app.db", "file:app.db?mode=rwc&cache=shared", "file:a%20b%23c.db", "file:100%.db", "file:a b+c.db", "file:app.db#part",
		"DIR/app.db", "file:DIR/app.db", "file:///DIR/app.db?immutable=0", "file://localhost/DIR/app.db",
	} {
		t.Run(strconv.Itoa(i), func(t *testing.T) { // The name is part of the folder's path.
			t.Log(dsn)
			dir := t.TempDir()
			t.Chdir(dir)
			dir = filepath.ToSlash(dir)
			dsn = strings.NewReplacer("/DIR", "/"+strings.TrimPrefix(dir, "/"), "DIR", dir).Replace(dsn)
			app, err := sql.Open(testdb.DriverName, dsn)
			testdb.Must(t, err)
			testdb.Exec(t, app, `CREATE TABLE mine AS SELECT 7 AS n`)
			testdb.Must(t, app.Close())
			before := slices.Sorted(maps.Keys(files(t, ".")))

			store := openDriver(t, testdb.DriverName, dsn)
			back, _ := os.Getwd()
			t.Chdir(t.TempDir()) // Connections that open later must still find the file.
			if got := testdb.Count(t, store.DB(), `SELECT n FROM mine`); got != 7 {
				t.Errorf("the app's row is %d", got)
			}
			testdb.Finish(t, store, testdb.NewClaim("key"), []byte("answer"))
			testdb.Must(t, store.Close())
			t.Chdir(back)
			if after := slices.Sorted(maps.Keys(files(t, "."))); !slices.Equal(before, after) {
				t.Errorf("the driver made %q, and the store left %q", before, after)
			}
		})
	}
}

func TestAnInMemoryDSNGetsAPrivateFileThatCloseRemoves(t *testing.T) {
	temp, work := t.TempDir(), t.TempDir()
	t.Chdir(work)
	t.Setenv("TMPDIR", temp)
	t.Setenv("TMP", temp)
	for _, dsn := range []string{
		"", ":memory:", ":memory:?" + option("foreign_keys", "1"), "file:", "file::memory:?cache=shared",
		"file:test.db?mode=memory&cache=shared", "file:/test.db?vfs=memdb",
	} {
		one, other := openDriver(t, testdb.DriverName, dsn), openDriver(t, testdb.DriverName, dsn)
		for _, store := range []*sqlitestore.Store{one, other} {
			testdb.Exec(t, store.DB(), tables)
			testdb.Finish(t, store, testdb.NewClaim("key"), nil)
			onEveryConnection(t, store, func(db core.DBTX) { testdb.Count(t, db, `SELECT count(*) FROM orders`) })
		}
		if on := testdb.Count(t, one.DB(), `PRAGMA foreign_keys`) == 1; on != strings.Contains(dsn, "foreign_keys") {
			t.Errorf("%q: foreign keys are on: %v", dsn, on)
		}
		if folders, _ := os.ReadDir(temp); len(folders) != 2 {
			t.Errorf("%q: two stores have %d folders", dsn, len(folders))
		}
		testdb.Must(t, errors.Join(one.Close(), other.Close()))
		if left, _ := os.ReadDir(temp); len(left)+len(files(t, work)) > 0 {
			t.Errorf("%q left files behind", dsn)
		}
	}
}

func TestTheStoreOverridesOnlyWhatItsGuaranteesNeed(t *testing.T) {
	store := openDriver(t, testdb.DriverName, "file:"+string(testdb.SQLite(t))+"?cache=shared&_txlock=deferred&"+strings.Join([]string{
		option("journal_mode", "DELETE"), option("synchronous", "OFF"),
		option("cache_size", "-1234"), option("recursive_triggers", "1"), option("busy_timeout", "9000"), option("auto_vacuum", "2"),
	}, "&"))
	onEveryConnection(t, store, func(db core.DBTX) {
		for pragma, want := range map[string]string{
			"journal_mode": "wal", "synchronous": "2", "wal_autocheckpoint": "0",
			"cache_size": "-1234", "recursive_triggers": "1", "foreign_keys": "0", "auto_vacuum": "2",
		} {
			if got := text(t, db, "PRAGMA "+pragma); got != want {
				t.Errorf("%T: %s is %s, want %s", db, pragma, got, want)
			}
		}
	})
	if got := testdb.Count(t, store.DB(), `PRAGMA busy_timeout`); got != 9000 {
		t.Errorf("busy_timeout is %d", got)
	}

	// In a shared cache this read would wait for the transaction, or fail.
	testdb.Exec(t, store.DB(), tables)
	tx := testdb.Begin(t, store, time.Minute)
	testdb.Exec(t, tx, insert, 1)
	if got := testdb.Count(t, store.DB(), `SELECT count(*) FROM orders`); got != 0 {
		t.Errorf("a reader sees %d rows before their commit", got)
	}
	testdb.Must(t, tx.Commit(nil, nil))

	store = openDriver(t, testdb.DriverName, string(testdb.SQLite(t))+"?"+option("busy_timeout", "0"))
	if got := testdb.Count(t, store.DB(), `PRAGMA busy_timeout`); got != 5000 {
		t.Errorf("a busy_timeout of zero became %d", got)
	}
}

func TestAnAppKeepsItsForeignKeysOffItsTimesAndItsErrors(t *testing.T) {
	const schema = `CREATE TABLE events (id INTEGER PRIMARY KEY, parent REFERENCES events, at DATETIME); INSERT INTO events (id) VALUES (1)`
	observe := func(db core.DBTX) (storedTime string, errorType reflect.Type) {
		at := time.Date(2026, 1, 2, 3, 4, 5, 0, time.FixedZone("CET", 3600))
		storedTime = text(t, db, `INSERT INTO events (parent, at) VALUES (404, ?) RETURNING CAST(at AS TEXT)`, at)
		_, err := db.ExecContext(t.Context(), `INSERT INTO events (id) VALUES (1)`)
		return storedTime, reflect.TypeOf(err)
	}
	for _, options := range []string{"", "?_time_format=sqlite"} {
		plain, err := sql.Open(testdb.DriverName, string(testdb.SQLite(t))+options)
		testdb.Must(t, err)
		testdb.Exec(t, plain, schema)
		wantTime, wantType := observe(plain)
		testdb.Must(t, plain.Close())

		store := openDriver(t, testdb.DriverName, string(testdb.SQLite(t))+options)
		testdb.Exec(t, store.DB(), schema)
		onEveryConnection(t, store, func(db core.DBTX) {
			if gotTime, gotType := observe(db); gotTime != wantTime || gotType != wantType || gotType == nil {
				t.Errorf("%T stores %q and fails with a %v; a plain pool, %q and a %v", db, gotTime, gotType, wantTime, wantType)
			}
		})
	}
}

// otherDriver is a driver for some other database.
type otherDriver struct{}

func (otherDriver) Open(string) (driver.Conn, error) { return nil, errors.New("no server answers") }

type standardConn interface {
	driver.Conn
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
}

// wrapper hides the types of a driver, and all but its standard methods, as one for tracing does.
type wrapper struct{ driver.Driver }

func (w wrapper) Open(dsn string) (driver.Conn, error) {
	conn, err := w.Driver.Open(dsn)
	if err != nil {
		return nil, err
	}
	return struct{ standardConn }{conn.(standardConn)}, nil
}

// oldWrapper hides the methods that take a context too.
type oldWrapper struct{ driver.Driver }

func (w oldWrapper) Open(dsn string) (driver.Conn, error) {
	conn, err := w.Driver.Open(dsn)
	return struct{ driver.Conn }{conn}, err
}

func init() {
	db, _ := sql.Open(testdb.DriverName, "")
	defer db.Close()
	sql.Register("other", otherDriver{})
	sql.Register("wrapper", wrapper{db.Driver()})
	sql.Register("old wrapper", oldWrapper{db.Driver()})
}

func TestTheStoreKeepsItsContractOnAWrappedDriver(t *testing.T) {
	t.Parallel()
	storetest.Run(t, func(t *testing.T) core.Store { return openDriver(t, "wrapper", ":memory:") })
}

func TestWhatCannotWorkIsRefusedByName(t *testing.T) {
	t.Chdir(t.TempDir())
	testdb.Exec(t, outsider(t, "app.db"), `CREATE TABLE mine (n)`)
	const secret = "&_key=hunter2"
	ours := testdb.DriverName
	for _, c := range []struct{ driver, dsn, cause string }{
		{"missing", "new.db", `no driver is registered as "missing"`},
		{"other", "postgres://me:hunter2@db/shop", `"other" is not supported`},
		{"old wrapper", "new.db", `"old wrapper" is not supported`},
		{ours, "file:app.db?mode=ro" + secret, `mode="ro"`},
		{ours, "file:app.db?immutable=1", "take immutable out"},
		{ours, "file:app.db?nolock=TRUE", "take nolock out"},
		{ours, "app.db?vfs=unix-none", `vfs="unix-none"`},
		{ours, "app.db?" + option("locking_mode", "EXCLUSIVE") + secret, "exclusive locking mode"},
		{ours, "app.db?" + option("query_only", "1"), "take query_only out"},
		{ours, "app.db?a=1;b=2" + secret, "options of the DSN are not valid"},
		{ours, "file://data/app.db", "names a host"},
		{ours, "file:missing/app.db?a=1" + secret, "does not exist"},
	} {
		_, err := sqlitestore.OpenDriver(c.driver, c.dsn, sqlitestore.Options{})
		testdb.Names(t, err, c.cause)
		if left, _ := os.ReadDir("."); strings.Contains(err.Error(), "hunter2") || len(left) != 1 {
			t.Errorf("%s: the error is %q, and the folder holds %v", c.dsn, err, left)
		}
	}
}
