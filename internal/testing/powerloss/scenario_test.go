//go:build linux && (amd64 || arm64)

package powerloss

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/sqlitestore"
)

// expiredRecords are in the database at the start, for the sweep.
const expiredRecords = 100

// scenario is what happens while a trace is recorded.
type scenario struct {
	name      string
	processes int
	role      role
	// only, if set, keeps the keyed requests to these routes.
	only    []route
	fault   fault
	restart restart
	// inShortRun puts it among the ordinary tests.
	inShortRun bool
}

// fault says which sync the disk fails.
type fault int

const (
	noFault fault = iota
	oneWALSync
	// walHeaderSync is the sync with which SQLite starts to reuse the WAL.
	walHeaderSync
	oneDatabaseSync
	everyWALSync
)

// restart says how the servers are replaced, with no reboot: the page cache
// then still holds what a failed sync dropped.
type restart int

const (
	noRestart restart = iota
	afterKill
	afterShutdown
	// afterKillInSync gives the server no time to act on the failure. If there
	// is a second server, the first is at once replaced beside it.
	afterKillInSync
	// afterFailingShutdown arms the fault as the shutdown begins.
	afterFailingShutdown
)

// recording is a trace, and the database as it was before.
type recording struct {
	initial []byte
	trace   []event
	tally   tally
}

// take is one run of a scenario.
type take struct {
	scenario
	t         *testing.T
	random    *rand.Rand
	disk      *recorder
	load      load
	listeners []*os.File
	servers   []*server
	// armed lets the fault strike, and struck is the process that it struck.
	armed  atomic.Bool
	struck atomic.Int64
}

// record runs the scenario until its trace holds all that it is meant to.
func (s scenario) record(t *testing.T, random *rand.Rand) recording {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	testdb.Must(t, err)
	defer os.RemoveAll(dir)
	s.role.Path = filepath.Join(dir, "test.db")
	initial := prepare(t, s.role.Path)
	k := &take{scenario: s, t: t, random: random, load: load{only: s.only}}
	k.disk = &recorder{path: s.role.Path, fails: k.fails, untold: map[descriptor]bool{}}
	for range max(1, s.processes) {
		k.listeners = append(k.listeners, k.load.listen(t))
	}
	k.startServers()
	stop := k.load.start(random.Uint64())
	defer stop()
	if s.fault == noFault {
		k.awaitReuse()
		k.await("the sweep has run", func(so tally) bool { return so.notes[swept] > 0 })
	} else {
		k.strike()
		k.goOn()
	}
	if s.restart != noRestart {
		if s.restart == afterShutdown {
			k.servers[0].shutDown()
		}
		k.killServers()
		k.startServers()
		k.awaitReuse()
	}
	stop()
	k.killServers()
	testdb.Must(t, k.disk.finish(initial))
	if logged := k.servers[0].stderr.String(); s.fault != noFault && s.restart == noRestart && !strings.Contains(logged, "fix=") {
		t.Errorf("the failed sync was not logged with its fix: %q", logged)
	}
	return recording{initial, k.disk.trace, k.disk.tally}
}

func (k *take) startServers() {
	k.servers = nil
	for _, listener := range k.listeners {
		k.servers = append(k.servers, startServer(k.t, k.role, listener, k.disk))
	}
}

func (k *take) killServers() {
	for _, s := range k.servers {
		s.kill()
	}
}

func (k *take) tally() (so tally) {
	k.disk.locked(func() { so = k.disk.tally })
	return so
}

func (k *take) await(what string, holds func(tally) bool) {
	k.t.Helper()
	testdb.Eventually(k.t, what, func() bool { return slices.ContainsFunc(k.servers, (*server).hasFailed) || holds(k.tally()) })
}

func (k *take) awaitAcknowledgements(n int) {
	n += k.tally().notes[acknowledged]
	k.await("requests are acknowledged", func(so tally) bool { return so.notes[acknowledged] >= n })
}

// awaitReuse waits for the store, at its own pace, to copy the WAL and start it again.
func (k *take) awaitReuse() {
	k.awaitAcknowledgements(20)
	from := k.tally()
	k.await("a checkpoint ends and the WAL is reused", func(so tally) bool {
		return so.checkpoints > from.checkpoints && so.walStarts > from.walStarts
	})
	k.awaitAcknowledgements(20)
}

// strike returns once a sync has failed.
func (k *take) strike() {
	if k.random.IntN(2) == 0 { // Under a hole there are then old frames, and not zeros.
		k.awaitReuse()
	}
	k.awaitAcknowledgements(20 + k.random.IntN(60))
	k.armed.Store(true)
	if k.restart == afterFailingShutdown {
		k.servers[0].shutDown()
	}
	k.await("a sync fails", func(so tally) bool { return so.failedSyncs > 0 })
}

func (k *take) fails(pid int, file fileID) bool {
	if !k.armed.Load() || !k.fault.strikes(file, k.disk.lastWrite[file], k.disk.tally.failedSyncs) {
		return false
	}
	if k.struck.Store(int64(pid)); k.restart == afterKillInSync {
		_ = unix.Kill(pid, unix.SIGKILL)
	}
	return true
}

// goOn keeps up the load after a failed sync. The store may repair itself or refuse.
func (k *take) goOn() {
	from, refusals := k.tally(), k.load.refusals.Load()
	refused := func() int { return int(k.load.refusals.Load() - refusals) }
	switch {
	case k.restart == afterKill || k.restart == afterShutdown:
		soon := 1 + k.random.IntN(60)
		k.await("some requests are answered", func(so tally) bool { return so.notes[acknowledged]-from.notes[acknowledged]+refused() > soon })
		return
	case k.restart != noRestart && len(k.servers) == 1:
		return
	case k.restart == afterKillInSync: // The new server's descriptors never hear of the failure.
		i, r := slices.IndexFunc(k.servers, func(s *server) bool { return s.cmd.Process.Pid == int(k.struck.Load()) }), k.role
		k.servers[i].wait()
		r.MayNotOpen = true
		k.servers[i] = startServer(k.t, r, k.listeners[i], k.disk)
	}
	const many = 200
	k.await("the store has refused many requests, or reused the WAL", func(so tally) bool {
		return refused() > many || so.notes[acknowledged] > from.notes[acknowledged]+100 && so.walStarts >= from.walStarts+2
	})
	if refused() > many && k.load.ready(k.t) {
		k.t.Error("a store that refuses requests says that it is ready")
	}
}

// strikes reports whether a sync of file fails. last is its latest write since the sync before.
func (f fault) strikes(file fileID, last *event, failedBefore int) bool {
	first := failedBefore == 0 && last != nil
	switch f {
	case oneWALSync:
		return first && file == wal && !last.startsWAL()
	case walHeaderSync:
		return first && last.startsWAL()
	case oneDatabaseSync:
		return first && file == database
	default:
		return f == everyWALSync && file == wal
	}
}

// prepare returns the content of a new database with the app's tables.
func prepare(t *testing.T, path string) []byte {
	store, err := testdb.OpenSQLite(path, sqlitestore.Options{SkipSync: true})
	testdb.Must(t, err)
	testdb.Exec(t, store.DB(), createTables)
	for i := range expiredRecords {
		testdb.Finish(t, store, testdb.NewClaim(fmt.Sprint("expired-", i)), make([]byte, 200))
	}
	testdb.Exec(t, store.DB(), `UPDATE idemkit_records SET kept_until = 1, id = -id`)
	testdb.Must(t, store.Close())
	content, err := os.ReadFile(path)
	testdb.Must(t, err)
	return content
}
