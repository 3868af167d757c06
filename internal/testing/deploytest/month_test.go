//go:build unix

package deploytest

import (
	"flag"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

var (
	deploys = flag.Int("deploys", 14, "how often the shop is replaced, on each store")
	seed    = flag.Uint64("seed", 1, "chooses the builds, the signals and the provider's failures")
)

// finishWithin outlasts many deploys, and lets a test see what becomes of a job that no build takes up.
const finishWithin = 5 * time.Second

func TestMonthOfDeploysChargesNoKeyTwice(t *testing.T) {
	onEachStore(t, func(t *testing.T, db testdb.Database) {
		got := runMonth(t, settings{DB: db, FinishWithin: finishWithin}, *deploys, changes...)
		got.faults.wantNone(t)
		if got.listed[core.ConcernParkedJob] == 0 {
			t.Error("no job was parked, so no deploy met another build's work")
		}
	})
}

func TestMonthOfOneBuildParksNothing(t *testing.T) {
	onEachStore(t, func(t *testing.T, db testdb.Database) {
		got := runMonth(t, settings{DB: db}, *deploys, base)
		got.faults.wantNone(t)
		if len(got.listed) > 0 || got.refused > 0 || got.withoutOrder > 0 {
			t.Errorf("listed for a person: %v; %d requests were refused, and %d charges have no order", got.listed, got.refused, got.withoutOrder)
		}
	})
}

// This is the control.
func TestMonthChargesTwiceIfBuildsShareAName(t *testing.T) {
	onEachStore(t, func(t *testing.T, db testdb.Database) {
		got := runMonth(t, settings{DB: db, Build: "the same"}, 14, base, renamedStep)
		if len(got.faults[chargedTwice]) == 0 || len(got.faults[chargeHidden]) == 0 {
			t.Error("want keys that were charged twice, and charges that nobody will see")
		}
	})
}

// month is what runMonth found at the end.
type month struct {
	faults faults
	// listed counts what Admin.Attention shows.
	listed map[core.Concern]int
	// withoutOrder counts charges, and refused the answers that said "outcome unknown".
	withoutOrder, refused int
}

// runMonth replaces the server under load, and then lets the last one finish or park every job.
func runMonth(t *testing.T, s settings, deploys int, builds ...Change) month {
	site := newSite(t, s, builds...)
	began, random := time.Now(), rand.New(rand.NewPCG(*seed, 1))
	current := builds[0]
	running, clients := site.start(current), site.startClients()
	served, signals := map[Change]int{}, map[syscall.Signal]int{}
	for range deploys {
		site.provider.awaitCharges(1 + random.IntN(30))
		current = nextBuild(random, builds, current, served)
		signal := []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM}[random.IntN(2)]
		served[current]++
		signals[signal]++
		old := running
		if rolling := random.IntN(2) == 0; rolling {
			running = site.start(current)
			site.provider.awaitCharges(random.IntN(10))
			old.stop(signal)
		} else {
			old.stop(signal)
			running = site.start(current)
		}
	}
	clients.stop()

	store := s.DB.OpenAsOperator(t)
	testdb.Eventually(t, "every job is finished or parked", func() bool {
		time.Sleep(100 * time.Millisecond) // Stats reads every record.
		stats, err := store.Admin().Stats(t.Context())
		testdb.Must(t, err)
		return stats.Running == 0 && stats.UnfinishedJobs == 0
	})
	running.stop(syscall.SIGTERM)

	t.Logf("%d deploys in %v, %d by SIGKILL and %d by SIGTERM: %v",
		deploys, time.Since(began).Round(time.Second), signals[syscall.SIGKILL], signals[syscall.SIGTERM], served)
	clients.report()
	site.provider.report()
	if clients.cut.Load() == 0 {
		t.Error("no deploy cut a request off")
	}
	return auditMonth(t, store, clients, site.provider.charges())
}

// nextBuild chooses another build if there is one. Each has a turn before any has its second.
func nextBuild(random *rand.Rand, builds []Change, current Change, served map[Change]int) Change {
	others := slices.DeleteFunc(slices.Clone(builds), func(c Change) bool {
		return c == current || len(served) < len(builds) && served[c] > 0
	})
	if len(others) == 0 {
		return current
	}
	return others[random.IntN(len(others))]
}

func auditMonth(t *testing.T, store testdb.Store, clients *clients, charges map[string][]charge) month {
	got := month{faults: faults{}, listed: map[core.Concern]int{}, refused: int(clients.refused.Load())}
	inSight := map[string]bool{}
	for _, item := range attention(t, store.Admin()) {
		key, _ := item.Entry.ID.CallKey()
		inSight[key] = true
		got.listed[item.Concern]++
	}
	rows := ordersIn(t, store)
	for _, o := range clients.orders() {
		got.faults.check(o, charges[o.key], rows[o.key])
		for _, c := range charges[o.key] {
			if slices.Contains(rows[o.key], c.row) {
				continue
			}
			got.withoutOrder++
			if !inSight[o.key] {
				got.faults.add(chargeHidden, o.key)
			}
		}
	}
	if n := testdb.Count(t, store.DB(), `SELECT count(*) FROM (SELECT 1 FROM notes GROUP BY key, step HAVING count(*) > 1) AS twice`); n > 0 {
		t.Errorf("%d steps wrote their row twice", n)
	}
	t.Logf("%d keys have an order, and %d charges have none. Listed for a person: %v", len(rows), got.withoutOrder, got.listed)
	got.faults.report(t)
	return got
}

func attention(t *testing.T, admin core.Admin) (all []core.Item) {
	for after := ""; ; {
		items, next, err := admin.Attention(t.Context(), after, 100)
		testdb.Must(t, err)
		all, after = append(all, items...), next
		if next == "" {
			return all
		}
	}
}
