//go:build unix

package crashtest

import (
	"flag"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemkit/idemkit/internal/testing/testdb"
)

var kills = flag.Int("kills", 20, "how many times each test of random kills kills the server")

const (
	clients = 16
	// shortLease is for where a dead process holds its keys that long. On
	// SQLite under Linux it holds none, so there the lease is the default.
	shortLease = 900 * time.Millisecond
)

// Workload is what each request of [KillAtRandom] does.
type Workload int

const (
	// Orders writes one row.
	Orders Workload = iota
	// Checkouts reserves stock in one step, charges a card in another, and writes
	// the order. The provider fails 30% of calls after it has charged.
	Checkouts
)

// KillAtRandom sends SIGKILL to an atomic server under load, as often as the flag
// -kills says, on each SQL store. Every key must end with each of its effects once.
func KillAtRandom(t *testing.T, w Workload) {
	if w == Checkouts {
		skipIfShort(t)
	}
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		if got := w.run(t, role{DB: db, Atomic: true}, *kills); got != (faults{}) {
			t.Errorf("%+v", got)
		}
	})
}

// KillUnjoined is the control of [KillAtRandom]. The data layer gets a pool that joins
// no request, so the kills must leave some key with two rows.
func KillUnjoined(t *testing.T) { wantExtraOrders(t, role{Atomic: true, Unjoined: true}) }

func wantExtraOrders(t *testing.T, r role) {
	skipIfShort(t)
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		r := r
		r.DB = db
		if got := Orders.run(t, r, 25); got.extraOrders == 0 || got != (faults{extraOrders: got.extraOrders}) {
			t.Errorf("%+v, want extra orders and nothing else", got)
		}
	})
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("runs real processes for several seconds")
	}
}

// faults counts what went wrong.
type faults struct {
	extraOrders, extraReservations, extraCharges int
	// lost are the receipts that a retry no longer gets, or that have no row or charge.
	lost int
	// stuck are the keys that got no receipt even when the kills were over. On
	// default settings "outcome unknown" will do, and forgotten are the keys that lost that answer.
	stuck, forgotten int
	// heldByTheDead are the answers "still running" where no lease is waited for. A client
	// retries a key only once its last try has ended, so no live process can be running it.
	heldByTheDead int
}

func (w Workload) run(t *testing.T, r role, kills int) (got faults) {
	began := time.Now()
	prepare(t, r.DB)
	followsLease := r.DB.FollowsLease(t)
	if followsLease {
		r.Lease = shortLease
	}
	cards := startProvider(t, 0.3)
	if w == Checkouts {
		r.Provider = cards.url
	}
	p, answered := listen(t), make(chan struct{})
	var stop atomic.Bool
	defer stop.Store(true)
	var wg sync.WaitGroup
	all := make([]client, clients)
	for i := range all {
		all[i] = client{port: p, name: i, answered: answered, receipts: map[string]string{}}
		wg.Go(func() { all[i].orderUntil(&stop) })
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range kills {
		server := start(t, r, p.file)
		server.letLive(random, answered)
		testdb.Must(t, server.cmd.Process.Kill())
		server.killed()
		removeLargeWAL(t, r.DB)
	}
	stop.Store(true)
	lease := r.Lease
	r.Lease = 0 // the default, so that no transaction times out on a loaded machine
	start(t, r, p.file).ready()
	wg.Wait()
	p.client.CloseIdleConnections() // Some may lead to a dead server.
	time.Sleep(lease)               // Every claim of a dead process is now over.
	for i := range all {
		wg.Go(all[i].finish)
	}
	wg.Wait()

	ordered, reserved, charged := rowsOf(t, r.DB, orders), rowsOf(t, r.DB, reservations), cards.chargesByOrder()
	refuses := !r.Atomic && !r.RerunAbandoned
	var keys, cut, reruns, replays, unknown, unknownWithRow int
	for _, c := range all {
		keys, cut, reruns, replays = keys+len(c.receipts), cut+c.cut, reruns+c.reruns, replays+c.replays
		got.lost, got.stuck, got.forgotten = got.lost+c.lost, got.stuck+c.stuck, got.forgotten+c.forgotten
		if !refuses {
			got.stuck += len(c.unknown)
		}
		for _, key := range c.unknown {
			keys, unknown, unknownWithRow = keys+1, unknown+1, unknownWithRow+min(1, len(ordered[key]))
			got.extraOrders += max(0, len(ordered[key])-1)
		}
		if !followsLease {
			got.heldByTheDead += c.stillRunning
		}
		for key, body := range c.receipts {
			extra := func(effects []string) int {
				if !slices.ContainsFunc(effects, func(receipt string) bool { return strings.Contains(body, receipt) }) {
					got.lost++
				}
				return max(0, len(effects)-1)
			}
			if got.extraOrders += extra(ordered[key]); w == Checkouts {
				got.extraReservations += extra(reserved[key])
				got.extraCharges += extra(charged[key])
			}
		}
	}
	t.Logf("%s: %d kills in %v cut off %d requests. Of %d keys, %d were taken over and %d were first answered by a replay: %+v",
		t.Name(), kills, time.Since(began).Round(time.Second), cut, keys, reruns, replays, got)
	if w == Checkouts {
		cards.report(t)
	}
	if refuses {
		t.Logf("%d keys were told that their outcome is unknown, and %d of those have a row", unknown, unknownWithRow)
	}
	if cut < kills || reruns+unknownWithRow == 0 {
		t.Error("too few kills met a request for this to prove anything")
	}
	return got
}

// removeLargeWAL opens and closes the store if its -wal file is past the size at
// which it checkpoints. That file never shrinks among servers that are all
// killed, and each of their starts takes longer as it grows.
func removeLargeWAL(t *testing.T, db testdb.Database) {
	if info, err := os.Stat(string(db) + "-wal"); err == nil && info.Size() > 5<<20 {
		store, err := db.Connect()
		testdb.Must(t, err)
		testdb.Must(t, store.Close())
	}
}

// letLive returns when it is time to kill the server. Most lives are counted in
// answers, so that a kill is cheap and yet meets a working server on any machine.
func (c *child) letLive(random *rand.Rand, answered <-chan struct{}) {
	upTo := func(d time.Duration) { time.Sleep(time.Duration(random.Int64N(int64(d)))) }
	lot := random.IntN(100)
	if lot < 10 { // as it starts, while it recovers the file
		upTo(15 * time.Millisecond)
		return
	}
	c.ready()
	if lot == 10 { // long enough to meet background work, such as a checkpoint
		upTo(400 * time.Millisecond)
	}
	patience := time.After(time.Minute)
	for range 1 + random.IntN(2*clients) {
		select {
		case <-answered:
		case <-patience:
			_ = c.cmd.Process.Kill()
			c.t.Fatalf("the child does not answer: %v\n%s", c.end(), &c.stderr)
		}
	}
	upTo(time.Millisecond)
}
