package sqlitestore_test

import (
	"database/sql"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/sqlitestore"
)

// Package powerloss fails SQLite's own syncs too, and cuts the power afterwards.

var errDisk = errors.New("input/output error")

// failOneSync makes the store's next sync fail, and the later ones succeed, as Linux does.
func failOneSync(store *sqlitestore.Store) {
	var failed atomic.Bool
	store.BeforeSync(func() error {
		if failed.Swap(true) {
			return nil
		}
		return errDisk
	})
}

// refusesEverything checks each way to be told that something is stored.
func refusesEverything(t *testing.T, store *sqlitestore.Store, running core.Claim, cause string) {
	t.Helper()
	ctx := t.Context()
	testdb.Names(t, store.Save(ctx, running, nil), cause)
	testdb.Names(t, store.SaveStep(ctx, running, "step", []byte("result")), cause)
	testdb.Names(t, store.Ready(ctx), cause)
	for _, key := range []string{"new", "done"} {
		_, err := store.Claim(ctx, testdb.NewClaim(key))
		testdb.Names(t, err, cause)
	}
	_, err := store.Begin(ctx, hour)
	testdb.Names(t, err, cause)
	_, err = store.DB().Exec(insert, 9)
	testdb.Names(t, err, cause)
	_, err = store.JoinedDB().Exec(insert, 9)
	testdb.Names(t, err, cause)
	testdb.Names(t, store.Admin().Release(ctx, testdb.NewClaim("done").ID, false), cause)
}

// inUse returns a store with a done key, a running one and the table orders.
func inUse(t *testing.T) (store *sqlitestore.Store, path string, log *journal, running core.Claim) {
	log, path, running = new(journal), string(testdb.SQLite(t)), testdb.NewClaim("running")
	store = open(t, path, sqlitestore.Options{Logger: log.logger()})
	testdb.Exec(t, store.DB(), tables)
	testdb.Finish(t, store, testdb.NewClaim("done"), []byte("answer"))
	testdb.Expect(t, store, running, core.Claimed)
	return store, path, log, running
}

func size(t *testing.T, path string) int64 {
	info, err := os.Stat(path)
	testdb.Must(t, err)
	return info.Size()
}

func TestAFailedSyncHaltsEveryStoreOnTheFileUntilAllHaveClosed(t *testing.T) {
	store, path, log, running := inUse(t)
	quiet := sqlitestore.Options{Logger: new(journal).logger()}
	other := open(t, path, quiet)
	leftOpen, err := other.DB().Conn(t.Context())
	testdb.Must(t, err)
	testdb.Count(t, leftOpen, `SELECT count(*) FROM orders`)
	database := size(t, path)

	failOneSync(store)
	refusesEverything(t, store, running, errDisk.Error())
	if !log.says(errDisk.Error()) || !log.says("stop every process") {
		t.Errorf("the log lacks the cause or the fix:\n%s", log)
	}
	refusesEverything(t, other, running, "another store on the file has halted")
	testdb.Count(t, store.DB(), `SELECT count(*) FROM orders`) // The app can still read.

	testdb.Must(t, store.Close())
	_, err = testdb.OpenSQLite(path, quiet)
	testdb.Names(t, err, "until every process that has the file open has stopped")
	quiet.Operator = true
	operator := open(t, path, quiet)
	testdb.Exec(t, operator.DB(), `VACUUM INTO ?`, path+".backup")
	testdb.Must(t, errors.Join(operator.Close(), other.Close(), leftOpen.Close()))
	if size(t, path) != database || size(t, path+"-wal") == 0 {
		t.Error("closing ran a checkpoint")
	}

	restarted := open(t, path, sqlitestore.Options{})
	testdb.Expect(t, restarted, testdb.NewClaim("done"), core.Done)
	testdb.Finish(t, restarted, testdb.NewClaim("new"), nil)
	testdb.Must(t, restarted.Ready(t.Context()))
}

func TestACommitOfTheAppsFailsWithTheSyncThatCoversIt(t *testing.T) {
	const returning = insert + " RETURNING n"
	for name, write := range map[string]func(*sql.DB) error{
		"Exec":      func(db *sql.DB) error { _, err := db.Exec(insert, 1); return err },
		"RETURNING": func(db *sql.DB) error { return db.QueryRow(returning, 1).Scan(new(int)) },
		"a prepared statement": func(db *sql.DB) error {
			prepared, err := db.Prepare(returning)
			testdb.Must(t, err)
			defer prepared.Close()
			return prepared.QueryRow(1).Scan(new(int))
		},
		"a transaction": func(db *sql.DB) error {
			tx, err := db.Begin()
			testdb.Must(t, err)
			testdb.Exec(t, tx, insert, 1)
			return tx.Commit()
		},
	} {
		store, _, _, _ := inUse(t)
		failOneSync(store)
		if err := write(store.DB()); !errors.Is(err, errDisk) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAFileThatIsRemovedOrReplacedStopsAllSaves(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows lets nobody remove a file that is open")
	}
	for name, c := range map[string]struct {
		script  string
		reopens bool
	}{
		"the log is removed":       {`rm "$0-wal"`, true},
		"the log and -shm are too": {`rm "$0-wal" "$0-shm"`, true},
		"the log is replaced":      {`cp "$0-wal" "$0.copy" && mv "$0.copy" "$0-wal"`, true},
		"the database is replaced": {`cp "$0" "$0.copy" && mv "$0.copy" "$0"`, false},
	} {
		t.Run(name, func(t *testing.T) {
			store, path, log, running := inUse(t)
			testdb.Must(t, exec.Command("sh", "-c", c.script, path).Run())
			refusesEverything(t, store, running, "was removed or replaced")
			if !log.says("second copy of SQLite") {
				t.Errorf("the log lacks the fix:\n%s", log)
			}
			testdb.Must(t, store.Close())
			if c.reopens {
				testdb.Expect(t, open(t, path, sqlitestore.Options{}), testdb.NewClaim("done"), core.Done)
			}
		})
	}
}

func TestOpenDoesNotTrustAHalfDoneCheckpoint(t *testing.T) {
	store, path, _, _ := inUse(t)
	reader, err := store.DB().BeginTx(t.Context(), &sql.TxOptions{ReadOnly: true})
	testdb.Must(t, err)
	testdb.Count(t, reader, `SELECT count(*) FROM orders`)
	testdb.Exec(t, store.DB(), insert, 1)
	copied := func(mode string) (pages int) {
		testdb.Eventually(t, "no other checkpoint is under way", func() bool {
			var busy bool
			testdb.Must(t, store.DB().QueryRow(`PRAGMA wal_checkpoint(`+mode+`)`).Scan(&busy, new(int), &pages))
			return !busy
		})
		return pages
	}
	if copied("PASSIVE") == 0 {
		t.Fatal("the checkpoint copied nothing")
	}

	other := open(t, path, sqlitestore.Options{})
	if got := copied("NOOP"); got != 0 {
		t.Errorf("%d pages that were never synced still count as copied", got)
	}
	if before, after := testdb.Count(t, reader, `SELECT count(*) FROM orders`), testdb.Count(t, other.DB(), `SELECT count(*) FROM orders`); before != 0 || after != 1 {
		t.Errorf("the old reader sees %d rows, and a new one %d", before, after)
	}
	testdb.Must(t, reader.Rollback())
	testdb.Finish(t, store, testdb.NewClaim("new"), nil)
}
