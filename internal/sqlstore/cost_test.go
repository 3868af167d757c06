package sqlstore_test

import (
	"bytes"
	"crypto/rand"
	"database/sql"
	"flag"
	"fmt"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/payload"
	"github.com/idemkit/idemkit/internal/sqlstore"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/pgstore"
)

// These tests count what the whole process reads or allocates, so none is parallel.

var costJobs = flag.Int("jobs", 5000, "how many jobs the tests of cost store, beside ten times as many keys")

// queue stores n jobs, each with a seed and this input.
func queue(t *testing.T, store testdb.Store, name string, n int, retention time.Duration, schedule core.Schedule, input []byte) {
	for n > 0 {
		tx := testdb.Begin(t, store, time.Minute)
		for batch := min(n, 500); batch > 0; batch, n = batch-1, n-1 {
			c := testdb.NewClaim(payload.JobKey(name, rand.Text()))
			c.Lease, c.Retention = 0, retention
			testdb.Must(t, tx.(core.JobTransaction).QueueJob(c, opening(c.ID, input), schedule))
		}
		testdb.Must(t, tx.Commit(nil, nil))
	}
}

func eachInTurn(t *testing.T, test func(*testing.T, testdb.Database)) {
	t.Run("sqlite", func(t *testing.T) { test(t, testdb.SQLite(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, testdb.Postgres(t)) })
}

// bytesRead returns how much work reads of the database, on a store that has cached nothing.
func bytesRead(t *testing.T, db testdb.Database, work func(testdb.Store)) (read int) {
	if !db.IsPostgres() {
		store, before := db.OpenAsOperator(t), readByProcess(t)
		work(store)
		read = readByProcess(t) - before
		testdb.Must(t, store.Close())
		return read
	}
	pool, err := sql.Open("pgx", string(db))
	testdb.Must(t, err)
	defer pool.Close()
	pool.SetMaxOpenConns(1)
	store, err := pgstore.New(t.Context(), pool, pgstore.Options{Operator: true})
	testdb.Must(t, err)
	defer store.Close()
	// The counts are the whole database's, and a connection may report its own only as it closes.
	testdb.Eventually(t, "the other connections have reported and gone", func() bool {
		return testdb.Count(t, pool, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()`) == 1
	})
	soFar := func() int {
		testdb.Exec(t, pool, `SELECT pg_stat_force_next_flush()`)
		return 8192 * testdb.Count(t, pool, `SELECT sum(heap_blks_read + heap_blks_hit + idx_blks_read + idx_blks_hit +
			coalesce(toast_blks_read + toast_blks_hit, 0))::bigint FROM pg_statio_user_tables`)
	}
	before := soFar()
	work(store)
	return soFar() - before
}

func readByProcess(t *testing.T) (read int) {
	counts, err := os.ReadFile("/proc/self/io")
	if err != nil {
		t.Skip("this system does not count a process's reads")
	}
	_, err = fmt.Sscanf(string(counts), "rchar: %d", &read)
	testdb.Must(t, err)
	return read
}

// addDoneKeys stores n done keys.
func addDoneKeys(t *testing.T, db testdb.Database, store testdb.Store, n int) {
	digest := `randomblob(16)`
	if db.IsPostgres() {
		digest = `uuid_send(gen_random_uuid())`
	}
	testdb.Exec(t, store.DB(), fmt.Sprintf(`WITH RECURSIVE series(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM series WHERE i < %d)
		INSERT INTO idemkit_records (digest, scope, key, fingerprint, state, owner_token, kept_until, retention, first_seen, response)
		SELECT %s, $1, 'key', $1, 'done', i, %d, 0, i, $1 FROM series`, n, digest, time.Now().Add(time.Hour).UnixMicro()), make([]byte, 32))
}

func TestWhatIsPolledOrPagedReadsAsLittleOfALargeStore(t *testing.T) {
	eachInTurn(t, func(t *testing.T, db testdb.Database) {
		reads := map[string]func(testdb.Store) error{
			"the first page": func(s testdb.Store) error {
				items, _, err := s.Admin().Attention(t.Context(), "", 50)
				if len(items) != 50 {
					t.Errorf("the page has %d items", len(items))
				}
				return err
			},
			"DueJobs":     func(s testdb.Store) error { return errOf(s.DueJobs(t.Context(), "pay", 50)) },
			"OverdueJobs": func(s testdb.Store) error { return errOf(s.(core.KeyStore).OverdueJobs(t.Context(), 50)) },
			"LookUp":      func(s testdb.Store) error { return errOf(s.(core.KeyStore).LookUp(t.Context(), id("k"))) },
		}
		ofATenth := map[string]int{}
		for _, jobs := range []int{*costJobs / 10, *costJobs * 9 / 10} {
			store := withoutSweep(t, db)
			if db.IsPostgres() { // Its reads would be counted.
				testdb.Exec(t, store.DB(), `ALTER TABLE idemkit_records SET (autovacuum_enabled = off); ALTER TABLE idemkit_steps SET (autovacuum_enabled = off)`)
			}
			addDoneKeys(t, db, store, 10*jobs)
			queue(t, store, "pay", jobs, time.Hour, parked, []byte("1"))
			queue(t, store, "pay", jobs/10, time.Hour, core.Schedule{DueIn: time.Hour, Left: time.Hour}, []byte("1"))
			testdb.Must(t, store.Close())
			most := map[string]int{}
			for range 2 { // with the planner's statistics out of date, and then fresh
				for name, read := range reads {
					most[name] = max(most[name], bytesRead(t, db, func(s testdb.Store) { testdb.Must(t, read(s)) }))
				}
				store := db.OpenAsOperator(t)
				testdb.Exec(t, store.DB(), `ANALYZE`)
				testdb.Must(t, store.Close())
			}
			for name, got := range most {
				before, isSecond := ofATenth[name]
				if ofATenth[name] = got; !isSecond {
					continue
				}
				t.Logf("%s reads %d KiB, and %d KiB of a tenth", name, got>>10, before>>10)
				if got > 2*before+64<<10 {
					t.Errorf("%s reads %d bytes, and %d of a store a tenth the size", name, got, before)
				}
			}
		}
	})
}

func TestTheSweepDoesNotReadJobsThatAreOwedPastTheirRetention(t *testing.T) {
	const keys = 640
	cost := func(jobs int) int {
		db := testdb.SQLite(t)
		store := withoutSweep(t, db)
		queue(t, store, "pay", jobs, time.Microsecond, core.Schedule{}, nil)
		for i := range keys {
			c := testdb.NewClaim(fmt.Sprint(i))
			c.Lease, c.Retention = 0, time.Microsecond
			testdb.Expect(t, store, c, core.Claimed)
		}
		testdb.Must(t, store.Close())
		store, before := db.Open(t), readByProcess(t)
		testdb.Eventually(t, "the keys are swept", func() bool {
			return testdb.Count(t, store.DB(), `SELECT count(*) FROM idemkit_records WHERE digest = $1`, digestOf(id(fmt.Sprint(keys-1)))) == 0
		})
		defer store.Close()
		return readByProcess(t) - before
	}
	alone, beside := cost(0), cost(4**costJobs)
	t.Logf("sweeping %d keys reads %d KiB, and %d KiB beside %d jobs", keys, alone>>10, beside>>10, 4**costJobs)
	if beside > alone+keys*8<<10 { // Each key may have pages of the index to itself.
		t.Errorf("the sweep read %d bytes beside the jobs, and %d alone", beside, alone)
	}
}

func TestAListReadsNoInput(t *testing.T) {
	eachInTurn(t, func(t *testing.T, db testdb.Database) {
		const jobs, inputBytes = 16, 1 << 20
		store, input := db.Open(t), make([]byte, inputBytes)
		_, _ = rand.Read(input)
		queue(t, store, "pay", jobs, time.Hour, core.Schedule{Left: -time.Hour}, input)

		heap := func() int {
			var m runtime.MemStats
			runtime.GC()
			runtime.GC() // The first leaves what the pools hold.
			runtime.ReadMemStats(&m)
			return int(m.HeapAlloc)
		}
		before := heap()
		for job, err := range store.OwedJobs(t.Context(), "pay") {
			if held := heap() - before; err != nil || !bytes.Contains(job.Seed, input) || held > jobs*inputBytes/2 {
				t.Errorf("OwedJobs holds %d bytes, and gives a seed of %d; %v", held, len(job.Seed), err)
			}
			break
		}
		testdb.Must(t, store.Close())

		read := bytesRead(t, db, func(s testdb.Store) {
			listed := 0
			for job, err := range s.Admin().Jobs(t.Context()) {
				if listed++; err != nil || job.CutShort.Name != "charge" {
					t.Errorf("Jobs gives %v, %v", job.CutShort, err)
				}
			}
			due, err1 := s.DueJobs(t.Context(), "pay", jobs)
			items, _, err2 := s.Admin().Attention(t.Context(), "", jobs)
			if listed != jobs || len(due) != jobs || len(items) != jobs || err1 != nil || err2 != nil {
				t.Errorf("the lists have %d, %d and %d jobs; %v, %v", listed, len(due), len(items), err1, err2)
			}
		})
		if read > jobs*inputBytes/2 {
			t.Errorf("the lists read %d bytes, of inputs of %d", read, jobs*inputBytes)
		}
	})
}

func digestOf(id core.ID) []byte {
	digest := sqlstore.DigestOf(id)
	return digest[:]
}

// withoutSweep creates db's tables, and opens a store that sweeps nothing.
func withoutSweep(t *testing.T, db testdb.Database) testdb.Store {
	testdb.Must(t, db.Open(t).Close())
	return db.OpenAsOperator(t)
}
