//go:build unix

package crashtest

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemkit/idemkit/internal/testing/testdb"
)

var kills = flag.Int("kills", 25, "how many times TestRandomKills kills the server")

// tally is what went wrong.
type tally struct{ duplicated, lost, stuck int }

func TestRandomKills(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		if got := killAtRandom(t, role{DB: db, Atomic: true}, *kills); got != (tally{}) {
			t.Errorf("%+v", got)
		}
	})
}

func TestRandomKillsDuplicateRowsWithoutAtomicMode(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		if got := killAtRandom(t, role{DB: db}, 25); got.duplicated == 0 || got.lost+got.stuck > 0 {
			t.Errorf("%+v, want duplicates and nothing else", got)
		}
	})
}

func killAtRandom(t *testing.T, r role, kills int) (got tally) {
	prepare(t, r.DB)
	r.Lease = 900 * time.Millisecond
	p := listen(t)
	var stop atomic.Bool
	var wg sync.WaitGroup
	clients := make([]client, 16)
	for i := range clients {
		clients[i] = client{port: p, name: i, receipts: map[string]string{}}
		wg.Go(func() { clients[i].orderUntil(&stop) })
	}
	defer stop.Store(true)
	random := rand.New(rand.NewPCG(1, 2))
	for range kills {
		server := start(t, r, p.file)
		if random.IntN(10) > 0 { // One in ten dies as it starts, while it recovers the file.
			server.ready()
			time.Sleep(time.Duration(random.IntN(80_000)) * time.Microsecond)
		}
		time.Sleep(time.Duration(random.IntN(20_000)) * time.Microsecond)
		testdb.Must(t, server.cmd.Process.Kill())
		server.killed()
	}
	stop.Store(true)
	lease := r.Lease
	r.Lease = time.Minute
	start(t, r, p.file).ready()
	wg.Wait()
	time.Sleep(lease) // Every claim of a dead process is now over.

	var stuck, lost atomic.Int64
	for i := range clients {
		wg.Go(func() {
			stuck.Add(clients[i].finish())
			lost.Add(clients[i].replayAll())
		})
	}
	wg.Wait()
	got = tally{stuck: int(stuck.Load()), lost: int(lost.Load())}
	rows, keys, cut := receipts(t, r.DB), 0, 0
	for _, c := range clients {
		keys, cut = keys+len(c.receipts), cut+c.cut
		for key, receipt := range c.receipts {
			if !slices.Contains(rows[key], receipt) {
				got.lost++
			}
			got.duplicated += max(0, len(rows[key])-1)
		}
	}
	t.Logf("%d kills, %d keys, %d requests cut off: %+v", kills, keys, cut, got)
	if cut < kills {
		t.Error("too few kills met a request for this to prove anything")
	}
	return got
}

// client sends new orders, and retries each until it has a receipt.
type client struct {
	port
	name     int
	receipts map[string]string
	unsure   []string
	cut      int
}

func (c *client) orderUntil(stop *atomic.Bool) {
	for n := 0; !stop.Load(); n++ {
		key := fmt.Sprint(c.name, "/", n)
		if n%2 == 0 && len(c.unsure) > 0 {
			key, c.unsure = c.unsure[0], c.unsure[1:]
		}
		if !c.try(key) {
			c.unsure = append(c.unsure, key)
		}
	}
}

func (c *client) try(key string) bool {
	got := c.post(key)
	switch got.status {
	case 0:
		c.cut++
	case 201:
		c.receipts[key] = got.body
	}
	return got.status == 201
}

// finish gives each open order one more try, and counts those that still fail.
func (c *client) finish() (stuck int64) {
	for _, key := range c.unsure {
		if !c.try(key) {
			stuck++
		}
	}
	return stuck
}

// replayAll counts the receipts that a retry no longer gets.
func (c *client) replayAll() (lost int64) {
	for key, receipt := range c.receipts {
		if c.post(key) != (answer{201, receipt, true}) {
			lost++
		}
	}
	return lost
}
