package upgradetest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/release"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// cases are tests by name. Each runs on a new database of each kind.
type cases map[string]func(deploy)

var besideEveryRelease = cases{
	"an old server serves through the upgrade, and each key runs once": servesThroughTheUpgrade,
	"an old server starts, and each replays the other":                 replaysEachOther,
	"an old server never runs a done key that it cannot read":          neverRunsADoneKey,
	"each takes over what the other abandoned":                         takesOver,
	"what the old release removes leaves no steps":                     leavesNoSteps,
	"an operator needs no upgrade":                                     operatorNeedsNoUpgrade,
	"jobs outlast a rollback":                                          leavesJobsAlone,
	"sealed jobs outlast a rollback":                                   leavesSealedJobsAlone,
}

func (c cases) run(t *testing.T, old built) {
	for name, test := range c {
		t.Run(name, func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, db testdb.Database) { test(deploy{t, old, db}) })
		})
	}
}

func TestBesideTheFirstRelease(t *testing.T) {
	t.Parallel()
	besideEveryRelease.run(t, build(t, release.First))
}

func TestBesideTheLatestRelease(t *testing.T) {
	t.Parallel()
	old := build(t, release.Latest)
	besideEveryRelease.run(t, old)
	besideTheLatestRelease.run(t, old)
}

func id(key string) core.ID { return core.ID{Scope: core.HashScope(caller), Key: key} }

func (d deploy) wantCount(store testdb.Store, want int, query string) {
	d.Helper()
	if got := testdb.Count(d, store.DB(), query); got != want {
		d.Errorf("%s gives %d, want %d", query, got, want)
	}
}

// schema lists the tables and their columns.
func (d deploy) schema(store testdb.Store) (list string) {
	query := `SELECT group_concat(sql) FROM sqlite_schema`
	if d.db.IsPostgres() {
		query = `SELECT string_agg(table_name || '.' || column_name, ' ' ORDER BY table_name, column_name)
			FROM information_schema.columns WHERE table_schema = current_schema()`
	}
	testdb.Must(d, store.DB().QueryRow(query).Scan(&list))
	return list
}

func servesThroughTheUpgrade(d deploy) {
	old, _ := d.startOld()
	var sent atomic.Int64
	var clients sync.WaitGroup
	ctx, stop := context.WithCancel(d.Context())
	defer clients.Wait()
	defer stop()
	for range 4 {
		clients.Go(func() {
			for ctx.Err() == nil {
				old.answers(fmt.Sprint(sent.Add(1)), 201, byOld)
			}
		})
	}
	flow := func() {
		enough := sent.Load() + 40
		testdb.Eventually(d, "the old server has served more", func() bool { return sent.Load() > enough })
	}
	flow()
	store := d.db.Open(d)
	flow()
	stop()
	clients.Wait()

	current, _ := d.startNew(core.Config{Store: store})
	const raced = 20
	for i := range raced {
		for _, s := range []server{old, current, old, current} {
			clients.Go(func() {
				if status, body := s.post(fmt.Sprint("raced ", i), ""); status != 201 && status != 409 {
					d.Errorf("a raced key got %d %s", status, body)
				}
			})
		}
	}
	clients.Wait()
	d.wantCount(store, int(sent.Load())+raced, `SELECT count(*) FROM runs`)
	d.wantCount(store, int(sent.Load())+raced, `SELECT count(DISTINCT key) FROM runs`)
}

func replaysEachOther(d deploy) {
	store := d.db.Open(d) // Here the new release makes the database.
	old, stop := d.startOld()
	current, _ := d.startNew(core.Config{Store: store})
	old.answers("old", 201, byOld)
	current.answers("new", 201, byNew)
	live := testdb.NewClaim("live")
	live.ID = id("live")
	testdb.Expect(d, store, live, core.Claimed)
	stop()

	old, _ = d.startOld()
	for _, s := range []server{old, current} {
		s.answers("old", 201, byOld)
		s.answers("new", 201, byNew)
		s.answers("live", 409, "in_progress")
	}
	if stats := strings.Join(strings.Fields(d.oldCommand("stats")), " "); !strings.Contains(stats, "running 1 abandoned 0 done 2") {
		d.Errorf("the old stats prints %s", stats)
	}
	d.wantCount(store, 2, `SELECT count(*) FROM runs`)
	d.wantCount(store, 1, `SELECT version FROM idemkit_format`)
}

func neverRunsADoneKey(d deploy) {
	old, _ := d.startOld()
	store := d.db.Open(d)
	plain, engine := d.startNew(core.Config{Store: store})
	sealing, _ := d.startNew(core.Config{Store: store, Secrets: [][]byte{[]byte(secret)}})
	plain.answers("purged", 201, byNew)
	plain.leaveHalfDone("purged half done")
	_, err := store.Admin().Purge(d.Context(), core.HashScope(caller))
	testdb.Must(d, err)
	sealing.answers("sealed", 201, byNew)
	do := func() {
		_, err := core.Do(d.Context(), engine, core.Call{Scope: caller, Key: "shared"}, func(ctx context.Context) (int, error) {
			return 1, recordRun(ctx, "Do")
		})
		testdb.Must(d, err)
	}
	do()

	for _, key := range []string{"purged", "purged half done"} {
		if d.old.commit == release.First { // which knows no purge
			old.answers(key, 422, "reused")
		} else {
			old.answers(key, 410, "")
		}
	}
	old.answers("sealed", 503, "unavailable")
	old.answers("shared", 201, byOld) // An HTTP key is apart from that of Do.
	do()
	sealing.answers("sealed", 201, byNew)
	sealing.answers("shared", 201, byOld)
	plain.answers("purged", 410, "")
	d.wantCount(store, 4, `SELECT count(*) FROM runs`)
	d.wantCount(store, 4, `SELECT count(DISTINCT key) FROM runs`)
}

func takesOver(d deploy) {
	store := d.db.Open(d)
	current, _ := d.startNew(core.Config{Store: store})
	dying, _ := d.startOld("-lease=1s")
	if status, body := dying.post("left by old", "die"); status != 0 {
		d.Fatalf("a dying server answered %d %s", status, body)
	}
	testdb.Eventually(d, "the old server's lease has ended", func() bool {
		status, _ := current.post("left by old", "")
		return status != 409
	})
	current.leaveHalfDone("left by new")

	old, _ := d.startOld()
	for _, s := range []server{old, current} {
		s.answers("left by old", 201, byNew)
		s.answers("left by new", 201, byOld)
	}
	d.wantCount(store, 2, `SELECT count(*) FROM runs`)
	if entry, err := store.Admin().Show(d.Context(), id("left by old")); err != nil || entry.Attempts != 2 {
		d.Errorf("the record that was taken over is %+v, %v", entry, err)
	}
}

func leavesNoSteps(d deploy) {
	testdb.Must(d, d.db.Open(d).Close())
	store := d.db.OpenAsOperator(d) // which does not sweep
	_, stop := d.startOld()         // for the app's table
	stop()
	current, _ := d.startNew(core.Config{Store: store})
	current.answers("done", 201, byNew)
	current.leaveHalfDone("half done")
	expiring := testdb.NewClaim("expiring")
	expiring.Lease, expiring.Retention = time.Hour, time.Millisecond
	testdb.Expect(d, store, expiring, core.Claimed)
	testdb.Must(d, store.SaveStep(d.Context(), expiring, "step", []byte("result")))
	testdb.Must(d, store.Save(d.Context(), expiring, nil))
	const steps = `SELECT count(*) FROM idemkit_steps WHERE length(name) > 0`
	d.wantCount(store, 3, steps)

	d.oldCommand("release", "--scope", caller, "done")
	d.oldCommand("release", "--scope", caller, "half done")
	d.wantCount(store, 1, steps)
	d.startOld()
	testdb.Eventually(d, "the old server has swept", func() bool {
		return testdb.Count(d, store.DB(), `SELECT count(*) FROM idemkit_records`) == 0
	})
	d.wantCount(store, 0, `SELECT count(*) FROM idemkit_steps`)
}

func operatorNeedsNoUpgrade(d deploy) {
	old, _ := d.startOld()
	old.answers("kept", 201, byOld)
	old.answers("released", 201, byOld)
	store := d.db.OpenAsOperator(d)
	ctx, admin, before := d.Context(), store.Admin(), d.schema(store)

	testdb.Must(d, admin.Release(ctx, id("released"), false))
	if stats, err := admin.Stats(ctx); stats.Done != 1 || err != nil {
		d.Errorf("stats = %+v, %v", stats, err)
	}
	var found []core.Entry
	for entry, err := range admin.Find(ctx, "kept") {
		testdb.Must(d, err)
		found = append(found, entry)
	}
	if len(found) != 1 || found[0].Status != 201 || found[0].FirstSeen.IsZero() != (d.old.commit == release.First) {
		d.Errorf("found %+v", found)
	}
	if _, err := admin.StepKey(ctx, id("kept"), "step"); d.old.commit == release.First && !errors.Is(err, core.ErrNoSteps) {
		d.Errorf("the key of a step: %v", err)
	}
	if n, err := admin.CopyTo(ctx, testdb.SQLite(d).Open(d)); n != 1 || err != nil {
		d.Errorf("copied %d, %v", n, err)
	}
	if n, err := admin.Purge(ctx, core.HashScope(caller)); n != 1 || err != nil {
		d.Errorf("purged %d, %v", n, err)
	}
	if after := d.schema(store); after != before {
		d.Errorf("the operator's store changed the schema from\n%s\nto\n%s", before, after)
	}

	current, _ := d.startNew(core.Config{Store: d.db.Open(d)})
	current.answers("kept", 410, "")
	current.answers("released", 201, byNew)
	if steps, err := admin.Steps(ctx, id("released")); len(steps) != 1 || err != nil {
		d.Errorf("after the upgrade the same Admin sees the steps %+v, %v", steps, err)
	}
}
