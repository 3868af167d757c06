package sqlstore_test

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

func TestRecordsOutliveARestart(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		store := db.Open(t)
		testdb.Finish(t, store, testdb.NewClaim("done"), []byte("answer"))
		running := testdb.NewClaim("running")
		testdb.Expect(t, store, running, core.Claimed)
		testdb.Must(t, store.SaveStep(t.Context(), running, "step", []byte("result")))
		testdb.Must(t, store.Close())

		store = db.Open(t)
		if got := testdb.Expect(t, store, testdb.NewClaim("done"), core.Done); string(got.Response) != "answer" {
			t.Errorf("response = %q", got.Response)
		}
		unfinished := core.Running
		if !db.FollowsLease(t) { // Its owner is known to be gone.
			unfinished = core.Abandoned
		}
		testdb.Expect(t, store, testdb.NewClaim("running"), unfinished)
		if got, err := store.LoadStep(t.Context(), running, "step"); string(got) != "result" {
			t.Errorf("step = %q, %v", got, err)
		}
	})
}

func TestStoresThatStartTogetherAgreeOnEveryKey(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		const stores, keys = 6, 100
		var wins [keys]atomic.Int32
		var all errgroup.Group
		for range stores {
			all.Go(func() error {
				store, err := db.Connect()
				if err != nil {
					return err
				}
				var requests errgroup.Group
				for key := range keys {
					requests.Go(func() error {
						c := testdb.NewClaim(fmt.Sprint(key))
						record, err := store.Claim(t.Context(), c)
						if record.State != core.Claimed {
							return err
						}
						wins[key].Add(1)
						return store.Save(t.Context(), c, []byte("answer"))
					})
				}
				return errors.Join(requests.Wait(), store.Close())
			})
		}
		testdb.Must(t, all.Wait())
		for key := range wins {
			if n := wins[key].Load(); n != 1 {
				t.Errorf("key %d was claimed %d times", key, n)
			}
		}
	})
}

func TestANewerFormatIsRefusedByName(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		store := db.Open(t)
		testdb.Exec(t, store.DB(), `UPDATE idemkit_format SET version = 99`)
		_, err := db.Connect()
		testdb.Names(t, err, "format 99")
		if got := testdb.Count(t, store.DB(), `SELECT version FROM idemkit_format`); got != 99 {
			t.Errorf("the format became %d", got)
		}
	})
}

func TestTheSweepTakesOnlyExpiredRecords(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		store := db.Open(t)
		db.Open(t) // sweeps beside it
		running := testdb.NewClaim("running")
		running.Retention = time.Millisecond
		testdb.Expect(t, store, running, core.Claimed)
		testdb.Finish(t, store, testdb.NewClaim("kept"), []byte("answer"))
		for i := range 300 {
			c := testdb.NewClaim(fmt.Sprint(i))
			c.Retention = time.Millisecond
			if i%2 == 0 {
				c.Lease = time.Millisecond
				testdb.Expect(t, store, c, core.Claimed)
			} else {
				testdb.Finish(t, store, c, []byte("answer"))
			}
		}
		testdb.Eventually(t, "the expired records are gone", func() bool {
			return testdb.Count(t, store.DB(), `SELECT count(*) FROM idemkit_records`) <= 2
		})
		testdb.Expect(t, store, testdb.NewClaim("running"), core.Running)
		testdb.Expect(t, store, testdb.NewClaim("kept"), core.Done)
	})
}

func TestCloseAnswersEveryWriteInFlightTruthfully(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		store := db.Open(t)
		var saved sync.Map
		var count atomic.Int32
		var clients errgroup.Group
		for client := range 16 {
			clients.Go(func() (err error) {
				for i := 0; err == nil; i++ {
					c := testdb.NewClaim(fmt.Sprint(client, "/", i))
					if _, err = store.Claim(t.Context(), c); err != nil {
						break
					}
					if client%2 == 0 {
						err = store.Save(t.Context(), c, []byte("answer"))
					} else {
						var tx core.Transaction
						if tx, err = store.Begin(t.Context(), time.Minute); err == nil {
							err = tx.Commit(&c, []byte("answer"))
						}
					}
					if err == nil {
						saved.Store(c.ID.Key, true)
						count.Add(1)
					}
				}
				if errors.Is(err, core.ErrClosed) {
					return nil
				}
				return err
			})
		}
		testdb.Eventually(t, "writes are flowing", func() bool { return count.Load() > 100 })
		testdb.Must(t, store.Close())
		testdb.Must(t, clients.Wait())

		store = db.Open(t)
		for key := range saved.Range {
			testdb.Expect(t, store, testdb.NewClaim(key.(string)), core.Done)
		}
		if done := testdb.Count(t, store.DB(), `SELECT count(*) FROM idemkit_records WHERE lease_ends IS NULL`); done != int(count.Load()) {
			t.Errorf("%d records are done, but %d saves were acknowledged", done, count.Load())
		}
	})
}

func TestAFailingWriteDoesNotFailItsBatch(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		store := db.Open(t)
		poison := `CREATE TRIGGER poison BEFORE INSERT ON idemkit_records WHEN new.key = '7' BEGIN SELECT raise(ABORT, 'poison'); END`
		if db.IsPostgres() {
			poison = `ALTER TABLE idemkit_records ADD CONSTRAINT poison CHECK (key <> '7')`
		}
		testdb.Exec(t, store.DB(), poison)
		var errs [64]error
		var wg sync.WaitGroup
		for i := range errs {
			wg.Go(func() { _, errs[i] = store.Claim(t.Context(), testdb.NewClaim(fmt.Sprint(i))) })
		}
		wg.Wait()
		testdb.Names(t, errs[7], "poison")
		errs[7] = nil
		testdb.Must(t, errors.Join(errs[:]...))
	})
}
