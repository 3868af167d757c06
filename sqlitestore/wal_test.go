package sqlitestore_test

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/sqlitestore"
)

func TestWhatMustSurviveAPowerLossIsSyncedFirst(t *testing.T) {
	store, path := fresh(t)
	other := open(t, path, sqlitestore.Options{})
	var syncs atomic.Int32
	store.BeforeSync(func() error { syncs.Add(1); return nil })
	ctx, plain, durable, freed := t.Context(), testdb.NewClaim("plain"), testdb.NewClaim("durable"), testdb.NewClaim("freed")
	durable.Durable = true
	testdb.Expect(t, other, freed, core.Claimed)
	testdb.Finish(t, other, testdb.NewClaim("another process's"), []byte("answer"))
	testdb.Must(t, other.SaveStep(ctx, freed, "theirs", []byte("result")))
	load := func(name string) func() {
		return func() {
			_, err := store.LoadStep(ctx, freed, name)
			testdb.Must(t, err)
		}
	}
	for _, step := range []struct {
		name  string
		syncs int32
		do    func()
	}{
		{"a replay of another process's save", 1, func() { testdb.Expect(t, store, testdb.NewClaim("another process's"), core.Done) }},
		{"a claim", 0, func() { testdb.Expect(t, store, plain, core.Claimed) }},
		{"a durable claim", 1, func() { testdb.Expect(t, store, durable, core.Claimed) }},
		{"a step", 1, func() { testdb.Must(t, store.SaveStep(ctx, plain, "ours", []byte("result"))) }},
		{"loading a step", 1, load("theirs")},
		{"looking for a step that is not there", 0, load("missing")},
		{"a save", 1, func() { testdb.Must(t, store.Save(ctx, plain, nil)) }},
		{"freeing a key", 1, func() { testdb.Must(t, store.Free(ctx, freed)) }},
		{"a replay of that save, found by the writer", 1, func() { testdb.Expect(t, store, testdb.NewClaim("plain"), core.Done) }},
		{"the same, found by a reader", 1, func() { testdb.Expect(t, store, testdb.NewClaim("plain"), core.Done) }},
	} {
		step.do()
		if got := syncs.Swap(0); got != step.syncs {
			t.Errorf("%s made %d syncs, want %d", step.name, got, step.syncs)
		}
	}
}

func TestReplaysFromAFileAtRestNeedOneSync(t *testing.T) {
	store, path := fresh(t)
	other := open(t, path, sqlitestore.Options{})
	const keys = 10
	for i := range keys {
		testdb.Finish(t, other, testdb.NewClaim(fmt.Sprint(i)), nil)
	}
	var syncs atomic.Int32
	store.BeforeSync(func() error { syncs.Add(1); return nil })
	for i := range keys {
		testdb.Expect(t, store, testdb.NewClaim(fmt.Sprint(i)), core.Done)
	}
	if got := syncs.Load(); got != 1 {
		t.Errorf("%d syncs", got)
	}
}

func TestASaveThatIsVisibleButNotSyncedIsNotReplayed(t *testing.T) {
	store, _, _, c := inUse(t)
	syncing, fail := make(chan struct{}), make(chan error)
	store.BeforeSync(func() error { close(syncing); return <-fail })
	saved, replayed := make(chan error), make(chan error)
	go func() { saved <- store.Save(t.Context(), c, []byte("answer")) }()
	<-syncing
	go func() {
		_, err := store.Claim(t.Context(), testdb.NewClaim(c.ID.Key))
		replayed <- err
	}()
	testdb.Expect(t, store, testdb.NewClaim("a claim does not wait for the sync"), core.Claimed)
	time.Sleep(20 * time.Millisecond) // for a replay that does not wait to show itself
	fail <- errDisk
	testdb.Names(t, <-saved, errDisk.Error())
	testdb.Names(t, <-replayed, errDisk.Error())
}

// churn adds about 4 MiB to the log.
func churn(t *testing.T, store *sqlitestore.Store) {
	testdb.Exec(t, store.DB(), `CREATE TABLE IF NOT EXISTS bulk (data); DELETE FROM bulk; INSERT INTO bulk VALUES (randomblob(4200000))`)
}

func TestAReaderThatMakesTheLogGrowIsNamed(t *testing.T) {
	if testing.Short() {
		t.Skip("a reader is named after 2 s")
	}
	t.Parallel()
	var log journal
	path := string(testdb.SQLite(t))
	store := open(t, path, sqlitestore.Options{Logger: log.logger()})
	rows, err := store.DB().Query(`SELECT version FROM idemkit_format`)
	testdb.Must(t, err)
	rows.Next()
	for range 5 {
		churn(t, store)
	}
	testdb.Eventually(t, "the reader is named", func() bool { return log.says("an open reader") })
	testdb.Must(t, rows.Close())
	testdb.Eventually(t, "the log is reused", func() bool {
		testdb.Must(t, store.Ready(t.Context()))
		return logPages(t, store) < 1000
	})
}

func logPages(t *testing.T, store *sqlitestore.Store) (pages int) {
	testdb.Eventually(t, "no checkpoint is under way", func() bool {
		testdb.Must(t, store.DB().QueryRow(`PRAGMA wal_checkpoint(NOOP)`).Scan(new(int), &pages, new(int)))
		return pages >= 0
	})
	return pages
}

// reading returns a read transaction that has begun to read.
func reading(t *testing.T, db *sql.DB) *sql.Tx {
	tx, err := db.BeginTx(t.Context(), &sql.TxOptions{ReadOnly: true})
	testdb.Must(t, err)
	testdb.Count(t, tx, `SELECT version FROM idemkit_format`)
	return tx
}

// busyStore returns a store for tests that write hundreds of MiB.
func busyStore(t *testing.T) (*sqlitestore.Store, *journal) {
	if testing.Short() {
		t.Skip("fills a log of 128 MiB")
	}
	log := new(journal)
	return open(t, string(testdb.SQLite(t)), sqlitestore.Options{Logger: log.logger(), SkipSync: true}), log
}

func TestTheLogIsReusedBesideShortReadersThatOverlap(t *testing.T) {
	store, _ := busyStore(t)
	done, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	current := reading(t, store.DB())
	readers.Go(func() { // Each read begins before the one before it ends.
		for done.Err() == nil {
			time.Sleep(150 * time.Millisecond)
			next := reading(t, store.DB())
			_ = current.Rollback()
			current = next
		}
		_ = current.Rollback()
	})
	const long = 32768
	for longest := 0; longest < 8*long; time.Sleep(10 * time.Millisecond) {
		churn(t, store)
		pages := logPages(t, store)
		if pages < longest {
			return
		}
		longest = pages
	}
	t.Error("the log has passed 1 GiB")
}

func TestReadersThatOverlapForTooLongAreNamed(t *testing.T) {
	store, log := busyStore(t)
	current := reading(t, store.DB())
	testdb.Eventually(t, "the readers are named", func() bool {
		churn(t, store) // Each reader outlasts any pause of the writers, since it waits for a write.
		next := reading(t, store.DB())
		churn(t, store)
		testdb.Must(t, current.Rollback())
		current = next
		if pages := logPages(t, store); pages > 8*32768 {
			t.Fatalf("the log has %d pages, and no warning", pages)
		}
		return log.says("readers that overlap")
	})
	testdb.Must(t, current.Rollback())
}
