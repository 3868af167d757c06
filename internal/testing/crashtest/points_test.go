//go:build unix

package crashtest

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testhook"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

func TestARetryAfterAKillAtEachPoint(t *testing.T) {
	t.Parallel()
	const rerun, replay, refused = "rerun", "replay", "idempotency_outcome_unknown"
	for _, c := range []struct {
		role  role
		retry string
		rows  int
	}{
		{role{Atomic: true, DieAt: testhook.AfterClaim}, rerun, 1},
		{role{Atomic: true, DieAt: testhook.InHandler}, rerun, 1},
		{role{Atomic: true, DieAt: testhook.BeforeCommit}, rerun, 1},
		{role{Atomic: true, DieAt: testhook.AfterCommit}, replay, 1},
		{role{DieAt: testhook.AfterClaim}, refused, 0},
		{role{DieAt: testhook.InHandler}, refused, 1},
		{role{DieAt: testhook.BeforeCommit}, refused, 1},
		{role{DieAt: testhook.AfterCommit}, replay, 1},
		{role{RerunAbandoned: true, DieAt: testhook.BeforeCommit}, rerun, 2},
	} {
		t.Run(fmt.Sprintf("%s atomic=%t rerun=%t", c.role.DieAt, c.role.Atomic, c.role.RerunAbandoned), func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, db testdb.Database) {
				r := c.role
				r.DB = db
				got := retryAfterDeath(t, r)
				rows := rowsOf(t, db, orders)["key"]
				if len(rows) != c.rows || got.replayed != (c.retry == replay) || !got.replayed && !strings.Contains(got.body, c.retry) ||
					c.retry != refused && !slices.Contains(rows, got.body) {
					t.Errorf("the retry got %+v, and the rows are %q", got, rows)
				}
			})
		})
	}
}

func TestACheckoutResumesAfterAKillAtEachPoint(t *testing.T) {
	t.Parallel()
	for point, calls := range map[testhook.Point]int{
		testhook.InWritingStep: 1,
		testhook.AfterStep:     1,
		testhook.InCallingStep: 2, // with one downstream key
		testhook.BeforeCommit:  1,
	} {
		t.Run(string(point), func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, db testdb.Database) {
				cards := startProvider(t, 0)
				got := retryAfterDeath(t, role{DB: db, Atomic: true, Provider: cards.url, DieAt: point})
				cards.mu.Lock()
				defer cards.mu.Unlock()
				effects := slices.Concat(rowsOf(t, db, orders)["key"], rowsOf(t, db, reservations)["key"], cards.charges["key"])
				if got.body != strings.Join(effects, " ") || cards.calls != calls {
					t.Errorf("the retry got %+v after %d calls to the provider, and the effects are %q", got, cards.calls, effects)
				}
			})
		})
	}
}

// retryAfterDeath sends a request to a server that dies of it, and then to a new
// server. That must answer at once or, where only the lease tells of a death, when it ends.
func retryAfterDeath(t *testing.T, r role) answer {
	prepare(t, r.DB)
	if r.DB.FollowsLease(t) {
		r.Lease = 3 * time.Second
	}
	p, held := listen(t), r.Lease
	first := start(t, r, p.file).ready()
	sent := time.Now()
	if got := p.post("key"); got.status != 0 {
		t.Fatalf("a dying process answered %+v", got)
	}
	first.killed()
	died := time.Now()

	r.DieAt, r.Lease = "", 0
	start(t, r, p.file).ready()
	for ; ; time.Sleep(50 * time.Millisecond) {
		asked, got := time.Now(), p.post("key")
		switch {
		case got.stillRunning() && asked.Sub(died) > held:
			t.Fatalf("a dead process has held the key for more than %v", held)
		case got.stillRunning():
		case !got.replayed && time.Since(sent) < held:
			t.Fatal("the key was given up before its lease ended")
		default:
			return got
		}
	}
}

func TestAKillInAMigrationLeavesADatabaseThatOpens(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		start(t, role{DB: db, DieAt: testhook.InMigration}, nil).killed()
		prepare(t, db)
		p := listen(t)
		start(t, role{DB: db, Atomic: true}, p.file).ready()
		if got := p.post("key"); !slices.Equal(rowsOf(t, db, orders)["key"], []string{got.body}) {
			t.Errorf("got %+v", got)
		}
	})
}

func TestAKillInASweepLosesNoLiveRecord(t *testing.T) {
	skipIfShort(t)
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		prepare(t, db)
		store := db.Open(t)
		for i := range 400 {
			testdb.Finish(t, store, testdb.NewClaim(fmt.Sprint(i)), []byte("answer"))
		}
		expire := `UPDATE idemkit_records SET kept_until = 1, id = -id WHERE length(key) = 3`
		if db.IsPostgres() {
			expire = strings.Replace(expire, ", id = -id", "", 1)
		}
		testdb.Exec(t, store.DB(), expire)
		testdb.Must(t, store.Close())

		start(t, role{DB: db, DieAt: testhook.InSweep}, listen(t).file).killed()
		rowsOf(t, db, orders)
		store = db.Open(t)
		testdb.Eventually(t, "the next sweep ends the job", func() bool {
			return testdb.Count(t, store.DB(), `SELECT count(*) FROM idemkit_records`) <= 100
		})
		for i := range 100 {
			testdb.Expect(t, store, testdb.NewClaim(fmt.Sprint(i)), core.Done)
		}
	})
}

func TestTwoProcessesOnANewDatabaseRunEachKeyOnce(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		ports := []port{listen(t), listen(t)}
		one, other := start(t, role{DB: db, Atomic: true}, ports[0].file), start(t, role{DB: db}, ports[1].file)
		one.ready()
		other.ready()
		prepare(t, db)
		var wg sync.WaitGroup
		for i := range 250 {
			wg.Go(func() { // 50 share a key
				if got := ports[i%2].post(fmt.Sprint(min(i, 200))); got.status != 201 && (i < 200 || !got.stillRunning()) {
					t.Errorf("request %d got %+v", i, got)
				}
			})
		}
		wg.Wait()
		rows := rowsOf(t, db, orders)
		for key := range 201 {
			if n := len(rows[fmt.Sprint(key)]); n != 1 {
				t.Errorf("key %d ran %d times", key, n)
			}
		}
	})
}
