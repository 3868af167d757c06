//go:build linux && (amd64 || arm64)

package powerloss

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/sqlitestore"
)

const (
	clients = 8
	// expiredRecords are in the database at the start, for the sweep.
	expiredRecords = 100
)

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

// restart says how the first server is replaced, with no reboot: the page cache
// then still holds what a failed sync dropped.
type restart int

const (
	noRestart restart = iota
	afterKill
	afterShutdown
	// afterKillInSync gives the server no time to act on the failure.
	afterKillInSync
)

// recording is a trace, and the database as it was before.
type recording struct {
	initial []byte
	trace   []event
	tally   tally
}

// record runs the scenario until its trace holds all that it is meant to.
func (s scenario) record(t *testing.T, random *rand.Rand) recording {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	testdb.Must(t, err)
	s.role.Path = filepath.Join(dir, "test.db")
	initial := prepare(t, s.role.Path)
	disk := &recorder{path: s.role.Path, untold: map[descriptor]bool{}}
	var armed atomic.Bool
	disk.fails = func(pid int, file fileID) bool {
		fails := armed.Load() && s.fault.strikes(file, disk.lastWrite[file], disk.tally.failedSyncs)
		if fails && s.restart == afterKillInSync {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
		return fails
	}
	now := func() (so tally) {
		disk.locked(func() { so = disk.tally })
		return so
	}
	until := func(what string, holds func(tally) bool) {
		t.Helper()
		testdb.Eventually(t, what, func() bool { return t.Failed() || holds(now()) })
	}
	// reuse waits for the store, at its own pace, to copy the WAL and start it again.
	reuse := func() {
		t.Helper()
		from := now()
		until("a checkpoint ends", func(so tally) bool {
			from.walStarts = so.walStarts
			return so.checkpoints > from.checkpoints && so.notes[acknowledged] > from.notes[acknowledged]+20
		})
		until("the WAL is reused", func(so tally) bool { return so.walStarts > from.walStarts })
		from = now()
		until("the new WAL holds answers", func(so tally) bool { return so.notes[acknowledged] > from.notes[acknowledged]+20 })
	}

	l := load{only: s.only}
	var servers []*server
	var listeners []*os.File
	for range max(1, s.processes) {
		listeners = append(listeners, l.listen(t))
		servers = append(servers, startServer(t, s.role, listeners[len(servers)], disk))
	}
	stop := l.start(random.Uint64())
	defer stop()
	if s.fault == noFault {
		reuse()
		until("the sweep has run", func(so tally) bool { return so.notes[swept] > 0 })
	} else {
		if random.IntN(2) == 0 { // Under a hole there are then old frames, and not zeros.
			reuse()
		}
		enough := now().notes[acknowledged] + 20 + random.IntN(60)
		until("there are answers to lose", func(so tally) bool { return so.notes[acknowledged] > enough })
		armed.Store(true)
		until("a sync fails", func(so tally) bool { return so.failedSyncs > 0 })
	}
	if s.fault != noFault && s.restart != afterKillInSync {
		// The store may repair itself or refuse, so this waits for either.
		from, refusals, soon := now(), l.refusals.Load(), 1+random.IntN(60)
		until("the load has gone on", func(so tally) bool {
			acknowledgements, refused := so.notes[acknowledged]-from.notes[acknowledged], int(l.refusals.Load()-refusals)
			if s.restart != noRestart {
				return acknowledgements+refused > soon
			}
			return refused > 200 || acknowledgements > 100 && so.walStarts >= from.walStarts+2
		})
	}
	if s.restart != noRestart {
		if s.restart == afterShutdown {
			servers[0].shutDown()
		}
		for i := range servers {
			servers[i].kill()
		}
		for i := range servers {
			servers[i] = startServer(t, s.role, listeners[i], disk)
		}
		reuse()
	}
	stop()
	for _, server := range servers {
		server.kill()
	}
	testdb.Must(t, disk.finish(initial))
	return recording{initial, disk.trace, disk.tally}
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
	store, err := sqlitestore.Open(path, sqlitestore.Options{SkipSync: true})
	testdb.Must(t, err)
	testdb.Exec(t, store.DB(), createTables)
	for i := range expiredRecords {
		testdb.Finish(t, store, testdb.NewClaim(fmt.Sprint("expired-", i)), make([]byte, 200))
	}
	testdb.Exec(t, store.DB(), `UPDATE idemkit_records SET expires = 1, id = -id`)
	testdb.Must(t, store.Close())
	content, err := os.ReadFile(path)
	testdb.Must(t, err)
	return content
}

// load is the clients of one scenario.
type load struct {
	only     []route
	urls     []string
	client   http.Client
	refusals atomic.Int64
	// newest is the latest key, which other clients repeat while its save is on the way to the disk.
	newest atomic.Pointer[string]
}

// listen returns a listener that outlives its servers, so that connections wait for the next.
func (l *load) listen(t *testing.T) *os.File {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	testdb.Must(t, err)
	defer listener.Close()
	file, err := listener.File()
	testdb.Must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	l.urls = append(l.urls, "http://"+listener.Addr().String())
	return file
}

func (l *load) start(seed uint64) (stop func()) {
	l.client.Transport = &http.Transport{MaxIdleConnsPerHost: clients}
	routes := append([]route{plainWrite, ballast}, l.only...)
	if l.only == nil {
		routes = append(routes, defaultOrder, defaultOrder, atomicOrder, atomicOrder, defaultCheckout, atomicCheckout)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	for client := range uint64(clients) {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(seed, client))
			for n := 0; ctx.Err() == nil; n++ {
				key := fmt.Sprintf("%s-%d-%d", routes[random.IntN(len(routes))], client, n)
				if newest := l.newest.Load(); newest != nil && random.IntN(5) == 0 {
					key = *newest
				} else if routeOf(key).keyed() {
					l.newest.Store(&key)
				}
				l.send(ctx, key, random)
				time.Sleep(time.Duration(random.IntN(20_000)) * time.Microsecond) // Fewer keys make an image quicker to check.
			}
		})
	}
	return func() {
		cancel()
		wg.Wait()
		l.client.CloseIdleConnections()
	}
}

// send makes a few tries at one request, each on any server.
func (l *load) send(ctx context.Context, key string, random *rand.Rand) {
	for range 8 {
		request, _ := http.NewRequestWithContext(ctx, http.MethodPost, l.urls[random.IntN(len(l.urls))], nil)
		request.Header.Set("Idempotency-Key", key)
		failing := routeOf(key).hasSteps() && random.IntN(3) == 0
		if failing {
			request.Header.Set(failHeader, "yes")
		}
		response, err := l.client.Do(request)
		if err != nil {
			return
		}
		_, _ = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
		if response.StatusCode != http.StatusConflict && !failing {
			if response.StatusCode != http.StatusCreated {
				l.refusals.Add(1)
			}
			return
		}
		time.Sleep(500 * time.Microsecond)
	}
}
