//go:build linux && (amd64 || arm64)

package powerloss

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/idemkit/idemkit/internal/testing/testdb"
)

var (
	images = flag.Int("images", 0, "how many images to check over all scenarios, in place of the short run")
	seed   = flag.Uint64("seed", 1, "decides the requests, the cuts and the fate of each page, but not the servers' timing")
)

const (
	// imagesPerTrace bounds the images from one trace, because a new trace finds more than a new cut.
	imagesPerTrace = 135
	// shortRunImages is how many images each scenario of the short run gives.
	shortRunImages = 20
)

var (
	defaultMode = []route{defaultOrder, defaultOrder, defaultCheckout}
	atomicMode  = []route{atomicOrder, atomicOrder, atomicCheckout}
	jobs        = []route{jobCheckout, jobCheckout, queuingOrder}
)

// A scenario that names no mode sends requests of both, and jobs.
var scenarios = []scenario{
	{name: "default mode", only: defaultMode},
	{name: "atomic mode", only: atomicMode},
	{name: "jobs", only: jobs, inShortRun: true},
	{name: "jobs in two processes that are killed", only: jobs, processes: 2, restart: afterKill},
	{name: "two processes", processes: 2, inShortRun: true},
	{name: "a long reader", role: role{Reader: true}},
	{name: "a kill", restart: afterKill},
	{name: "a shutdown", restart: afterShutdown},

	{name: "a WAL sync fails", fault: oneWALSync},
	{name: "a WAL sync fails beside a long reader", fault: oneWALSync, role: role{Reader: true}, inShortRun: true},
	{name: "a WAL sync fails in one of two processes", fault: oneWALSync, processes: 2},
	{name: "a WAL sync fails before a kill", fault: oneWALSync, restart: afterKill},
	{name: "a WAL sync fails before a shutdown", fault: oneWALSync, restart: afterShutdown},
	{name: "a WAL sync fails with a kill", fault: oneWALSync, restart: afterKillInSync, inShortRun: true},
	{name: "a WAL sync fails with a kill of one of two processes", fault: oneWALSync, restart: afterKillInSync, processes: 2},
	{name: "a WAL header sync fails", fault: walHeaderSync},
	{name: "a WAL header sync fails before a kill", fault: walHeaderSync, restart: afterKill},
	{name: "every WAL sync fails", fault: everyWALSync},

	{name: "a database sync fails", fault: oneDatabaseSync},
	{name: "a database sync fails in one of two processes", fault: oneDatabaseSync, processes: 2},
	{name: "a database sync fails before a kill", fault: oneDatabaseSync, restart: afterKill, inShortRun: true},
	{name: "a database sync fails before a shutdown", fault: oneDatabaseSync, restart: afterShutdown},
	{name: "a database sync fails with a kill", fault: oneDatabaseSync, restart: afterKillInSync},
	{name: "a database sync fails with a kill of one of two processes", fault: oneDatabaseSync, restart: afterKillInSync, processes: 2},
	{name: "a database sync fails in a shutdown", fault: oneDatabaseSync, restart: afterFailingShutdown},
}

// totals is what a run has checked.
type totals struct {
	traces, images, faulty, replays int
	tally
}

func (a *totals) add(b totals) {
	a.traces, a.images, a.faulty, a.replays = a.traces+b.traces, a.images+b.images, a.faulty+b.faulty, a.replays+b.replays
	a.checkpoints, a.walStarts, a.failedSyncs = a.checkpoints+b.checkpoints, a.walStarts+b.walStarts, a.failedSyncs+b.failedSyncs
	a.largestWAL = max(a.largestWAL, b.largestWAL)
	for kind, n := range b.notes {
		a.notes[kind] += n
	}
}

func (a *totals) String() string {
	return fmt.Sprintf("%d images, %d of them faulty, replayed %d responses. Their %d traces held %d acknowledged responses, "+
		"%d sent after a failed save, %d runs of handlers in the default mode, %d keys and results of steps, %d steps of queued jobs, %d writes through DB(), "+
		"%d sweeps, %d checkpoints, %d starts of the WAL and %d failed syncs. The largest WAL had %d MiB",
		a.images, a.faulty, a.replays, a.traces, a.notes[acknowledged], a.notes[unsaved], a.notes[ran], a.notes[stepSaw], a.notes[mailed],
		a.notes[committed], a.notes[swept], a.checkpoints, a.walStarts, a.failedSyncs, a.largestWAL>>20)
}

func TestAPowerCutLosesNothing(t *testing.T) {
	skipIfShort(t)
	var all totals
	var adding sync.Mutex
	start := time.Now()
	t.Cleanup(func() { t.Logf("In %v, %v", time.Since(start).Round(time.Second), &all) })
	each := cmp.Or((*images+len(scenarios)-1)/len(scenarios), shortRunImages)
	for i, s := range scenarios {
		if *images == 0 && !s.inShortRun {
			continue
		}
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(*seed, uint64(i)))
			var sum totals
			for left := each; left > 0; left -= imagesPerTrace {
				r, n := s.record(t, random), min(left, imagesPerTrace)
				s.checkTally(t, r.tally)
				faults, replays := r.checkImages(t, random, n)
				if len(faults) > 0 {
					t.Errorf("%d of %d images are faulty. The first is the %v", len(faults), n, faults[0])
				}
				r.tally.notes[swept] = min(1, r.tally.notes[swept]) // Each server that sees a sweep notes it.
				sum.add(totals{1, n, len(faults), replays, r.tally})
			}
			t.Log(&sum)
			adding.Lock()
			defer adding.Unlock()
			all.add(sum)
		})
	}
}

// checkTally covers what record does not wait for.
func (s scenario) checkTally(t *testing.T, so tally) {
	if so.notes[stepSaw] == 0 || so.notes[committed] == 0 {
		t.Errorf("the trace lacks steps or writes through DB(): %+v", so)
	}
	if slices.Contains(s.only, defaultOrder) && so.notes[ran] == 0 {
		t.Errorf("the trace lacks handlers of the default mode: %+v", so)
	}
	if slices.Contains(s.only, queuingOrder) && so.notes[mailed] == 0 {
		t.Errorf("the trace lacks queued jobs: %+v", so)
	}
	// Only a handler that was already running when a sync failed may answer without a saved response.
	if so.notes[unsaved] > 2*clients*min(1, so.failedSyncs) {
		t.Errorf("%d requests got 201 although their save failed", so.notes[unsaved])
	}
}

func TestAPowerCutLosesResponsesUnderSkipSync(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	random := rand.New(rand.NewPCG(*seed, 0))
	faults, _ := scenario{role: role{SkipSync: true}}.record(t, random).checkImages(t, random, 30)
	expectFaults(t, faults, 30, errLost, errStepLost, errWriteLost, errJobLost)
}

func TestAPowerCutRunsAHandlerTwiceIfItsClaimIsNotSynced(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	random := rand.New(rand.NewPCG(*seed, 0))
	faults, _ := scenario{role: role{UnsyncedClaims: true}, only: []route{defaultOrder}}.record(t, random).checkImages(t, random, 60)
	expectFaults(t, faults, 60, errClaimLost)
}

func TestAPowerCutDamagesADiskThatIgnoresSyncs(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	random := rand.New(rand.NewPCG(*seed, 0))
	// It has no jobs, because each damaged one would keep Finish trying for a minute.
	r := scenario{restart: afterKill, only: slices.Concat(defaultMode, atomicMode)}.record(t, random)
	r.trace = slices.DeleteFunc(r.trace, func(e event) bool { return e.kind == syncSucceeded })
	faults, _ := r.checkImages(t, random, 50)
	expectFaults(t, faults, 50, errLost, errDamaged)
}

func TestAnAtomicRowWithoutItsRecordIsAFault(t *testing.T) {
	t.Parallel()
	db := testdb.SQLite(t)
	prepare(t, string(db))
	testdb.Exec(t, db.Open(t).DB(), `INSERT INTO orders VALUES ('atomic-1', 'receipt')`)
	if err := checkImage(string(db), []note{{Kind: arrived, Key: "atomic-1"}}); !errors.Is(err, errRows) {
		t.Errorf("got %v, want %v", err, errRows)
	}
}

func expectFaults(t *testing.T, faults []error, images int, kinds ...error) {
	t.Logf("%d of %d images are faulty", len(faults), images)
	for _, kind := range kinds {
		if !errors.Is(errors.Join(faults...), kind) {
			t.Errorf("no image showed that %v", kind)
		}
	}
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("records real servers for several seconds")
	}
}
