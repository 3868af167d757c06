package sqlitestore_test

import (
	"bytes"
	"database/sql"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/sqlitestore"
)

func open(t *testing.T, path string, options sqlitestore.Options) *sqlitestore.Store {
	t.Helper()
	store, err := testdb.OpenSQLite(path, options)
	testdb.Must(t, err)
	t.Cleanup(func() { testdb.Must(t, store.Close()) })
	return store
}

func fresh(t *testing.T) (*sqlitestore.Store, string) {
	path := string(testdb.SQLite(t))
	return open(t, path, sqlitestore.Options{}), path
}

// outsider opens the file as another program would.
func outsider(t *testing.T, path string) *sql.DB {
	db, err := sql.Open(testdb.DriverName, testdb.DSN(path))
	testdb.Must(t, err)
	t.Cleanup(func() { testdb.Must(t, db.Close()) })
	return db
}

func files(t *testing.T, dir string) map[string]string {
	contents := map[string]string{}
	testdb.Must(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			var b []byte
			b, err = os.ReadFile(path)
			contents[path] = string(b)
		}
		return err
	}))
	return contents
}

func TestAFileThatCannotServeIsNamedAndLeftAlone(t *testing.T) {
	withSQL := func(statements string) func(*testing.T, string) {
		return func(t *testing.T, path string) {
			db := outsider(t, path)
			testdb.Exec(t, db, statements)
			testdb.Must(t, db.Close())
		}
	}
	for _, c := range []struct {
		cause, name string
		options     sqlitestore.Options
		prepare     func(t *testing.T, path string)
	}{
		{cause: "folder", name: "missing/app.db"},
		{cause: "is a folder", name: "."},
		{cause: "does not exist", name: "app.db", options: sqlitestore.Options{Operator: true}},
		{cause: "no idemkit tables", name: "app.db", options: sqlitestore.Options{Operator: true}, prepare: withSQL(`CREATE TABLE mine (n)`)},
		{cause: "format 3", name: "app.db", prepare: withSQL(`CREATE TABLE idemkit_format AS SELECT 3 AS version`)},
		{cause: "WAL mode", name: "app.db", options: sqlitestore.Options{Pragmas: []string{"pragma JOURNAL_MODE = off"}}, prepare: withSQL(`CREATE TABLE mine (n)`)},
		{cause: "not a database", name: "app.db", prepare: func(t *testing.T, path string) {
			testdb.Must(t, os.WriteFile(path, bytes.Repeat([]byte("name,phone\n"), 500), 0o600))
		}},
		{cause: "read-only", name: "app.db", prepare: func(t *testing.T, path string) {
			testdb.Must(t, open(t, path, sqlitestore.Options{}).Close())
			testdb.Must(t, os.Chmod(path, 0o400))
		}},
	} {
		t.Run(c.cause, func(t *testing.T) {
			dir := t.TempDir()
			path := filepath.Join(dir, c.name)
			if c.prepare != nil {
				c.prepare(t, path)
			}
			before := files(t, dir)
			_, err := testdb.OpenSQLite(path, c.options)
			testdb.Names(t, err, c.cause)
			if !maps.Equal(before, files(t, dir)) {
				t.Error("the folder changed")
			}
		})
	}
	_, err := sqlitestore.Open(":memory:", sqlitestore.Options{})
	testdb.Names(t, err, "memstore")
}

func TestOpenDoesNotTakeADSNForANewFile(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, dsn := range []string{"app.db?_fk=true", "file:app.db", "file::memory:", "app.db?_auth_pass=hunter2"} {
		_, err := sqlitestore.Open(dsn, sqlitestore.Options{})
		testdb.Names(t, err, "OpenDriver")
		if strings.Contains(err.Error(), "hunter2") || len(files(t, ".")) > 0 {
			t.Errorf("%s: the error is %q, and the folder holds %d files", dsn, err, len(files(t, ".")))
		}
	}
}

func TestABuildWithoutCgoSaysSo(t *testing.T) {
	if testing.Short() {
		t.Skip("builds a program")
	}
	t.Parallel()
	dir := t.TempDir()
	cmd := exec.Command("go", "run", "./testdata/open", filepath.Join(dir, "app.db"))
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err == nil || !bytes.Contains(out, []byte("OpenDriver")) || len(files(t, dir)) > 0 {
		t.Errorf("%v: %s", err, out)
	}
}

func TestAnyFileNameWorksAndIsPrivate(t *testing.T) {
	for _, name := range []string{"my app.db", "what?mode=ro.db", "café#1.db", "100%25.db", "file:x.db"} {
		if runtime.GOOS == "windows" {
			t.Skip("Windows has no file modes, and refuses some of these names")
		}
		t.Chdir(t.TempDir())
		if strings.ContainsAny(name, "?:") { // Open creates no file whose name looks like a DSN.
			testdb.Must(t, os.WriteFile(name, nil, 0o600))
		}
		testdb.Finish(t, open(t, name, sqlitestore.Options{}), testdb.NewClaim("key"), []byte("answer"))
		for _, suffix := range []string{"", "-wal", "-shm"} {
			if info, err := os.Stat(name + suffix); err != nil || info.Mode() != 0o600 || info.Size() == 0 {
				t.Errorf("%s%s: %v, %v", name, suffix, info, err)
			}
		}
	}
}

func TestTheAppKeepsItsOwnTablesAndSettings(t *testing.T) {
	path := string(testdb.SQLite(t))
	testdb.Exec(t, outsider(t, path), `CREATE TABLE mine AS SELECT 7 AS n; PRAGMA user_version = 42`)
	store := open(t, path, sqlitestore.Options{Pragmas: []string{"PRAGMA recursive_triggers = ON", "PRAGMA synchronous = OFF", "PRAGMA wal_autocheckpoint = 1"}})
	tx := testdb.Begin(t, store, hour)
	defer func() { testdb.Must(t, tx.Rollback()) }()
	for _, db := range []core.DBTX{store.DB(), tx} {
		for query, want := range map[string]int{
			`SELECT n FROM mine`: 7, `PRAGMA user_version`: 42,
			`PRAGMA recursive_triggers`: 1, `PRAGMA foreign_keys`: 1, `PRAGMA synchronous`: 2,
			`PRAGMA fullfsync`: 1, `PRAGMA wal_autocheckpoint`: 0,
		} {
			if got := testdb.Count(t, db, query); got != want {
				t.Errorf("%T: %s = %d, want %d", db, query, got, want)
			}
		}
	}
}

func TestCloseLeavesOnlyTheDatabase(t *testing.T) {
	store, path := fresh(t)
	testdb.Finish(t, store, testdb.NewClaim("older"), nil)
	testdb.Must(t, store.Close())
	older, err := os.ReadFile(path)
	testdb.Must(t, err)

	store = open(t, path, sqlitestore.Options{})
	testdb.Finish(t, store, testdb.NewClaim("newer"), nil)
	testdb.Must(t, store.Close())
	if left := files(t, filepath.Dir(path)); len(left) != 1 {
		t.Errorf("the folder holds %q", slices.Collect(maps.Keys(left)))
	}

	// A log that was left behind would be replayed over the older file.
	testdb.Must(t, os.WriteFile(path, older, 0o600))
	store = open(t, path, sqlitestore.Options{})
	testdb.Expect(t, store, testdb.NewClaim("older"), core.Done)
	testdb.Expect(t, store, testdb.NewClaim("newer"), core.Claimed)
}

func TestABackupNeedsNoTurnAtTheWriter(t *testing.T) {
	store, path := fresh(t)
	testdb.Finish(t, store, testdb.NewClaim("key"), nil)
	tx := testdb.Begin(t, store, time.Minute)
	testdb.Exec(t, store.DB(), `VACUUM INTO ?`, path+".backup")
	testdb.Must(t, tx.Rollback())
	testdb.Expect(t, open(t, path+".backup", sqlitestore.Options{}), testdb.NewClaim("key"), core.Done)
}
