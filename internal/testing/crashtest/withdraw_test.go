//go:build unix

package crashtest

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/idemkit/idemkit/internal/testhook"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

func TestRandomKillsLetNoWithdrawnKeyRun(t *testing.T) {
	skipIfShort(t)
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		if got := killWithdrawals(t, role{DB: db}, *kills); got != (withdrawalFaults{}) {
			t.Errorf("%+v", got)
		}
	})
}

func TestRandomKillsLetKeysRunIfAWithdrawalOnlyLooks(t *testing.T) {
	skipIfShort(t)
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		got := killWithdrawals(t, role{DB: db, OnlyLooks: true}, 10)
		if want := (withdrawalFaults{tookEffect: max(1, got.tookEffect), notGone: max(1, got.notGone)}); got != want {
			t.Errorf("%+v, want cancelled keys that ran, and nothing else", got)
		}
	})
}

func TestAProcessThatStallsCannotGetPastAWithdrawal(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	for name, isJob := range map[string]bool{"an order": false, "a job": true} {
		t.Run(name, func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, db testdb.Database) {
				prepare(t, db)
				cards, stalling, other := startProvider(t, 0), listen(t), listen(t)
				r := role{DB: db, Atomic: true, AsJob: true, Provider: cards.url}
				start(t, r, other.file).ready()
				r.StallAt, r.Lease = testhook.AfterClaim, shortLease
				stalled := start(t, r, stalling.file).ready().cmd.Process
				defer stalled.Kill() //nolint:errcheck // It would not see its input end while it is stopped.

				c, answered := contest{key: "key", isJob: isJob}, make(chan answer, 1)
				go func() { answered <- c.request(stalling) }()
				testdb.Eventually(t, "the stalled process's lease has ended", func() bool {
					return strings.Contains(other.ask(http.MethodGet, statusPath+"?key=key", "").body, "interrupted")
				})
				if c.withdraw(other); !c.cancelled {
					t.Fatal("the key was not cancelled")
				}
				testdb.Must(t, stalled.Signal(syscall.SIGCONT))
				first, retry := <-answered, c.request(stalling)
				owed := awaitJobs(t, db, time.Minute)
				if left := readBooks(t, db, cards).of(c.key); first.status < 400 || retry.status != http.StatusGone || owed > 0 || !left.isEmpty() {
					t.Errorf("the request got %+v and its retry %+v. %d jobs are owed, and the effects are %q", first, retry, owed, left)
				}
			})
		})
	}
}

// contest is a request and its withdrawal.
type contest struct {
	key   string
	isJob bool
	// first is the answer to the first request, and last to one that came after the kills.
	first, last answer
	// cancelled says that a withdrawal reported it, and wasHeld that an earlier one found the key running.
	cancelled, wasHeld bool
}

func (c *contest) request(to port) answer {
	if c.isJob {
		return to.post(c.key)
	}
	return to.ask(http.MethodPost, plainPath, c.key)
}

func (c *contest) withdraw(at port) {
	if c.cancelled {
		return
	}
	got := at.ask(http.MethodDelete, statusPath+"?key="+c.key, "")
	c.cancelled = got.status == http.StatusOK && strings.TrimSpace(got.body) == cancelledBody
	c.wasHeld = c.wasHeld || strings.Contains(got.body, `"running"`)
}

// withdrawalFaults counts keys.
type withdrawalFaults struct {
	// tookEffect was reported cancelled, yet has a row or a charge, or got a 201.
	tookEffect int
	// notGone was reported cancelled, and a later request did not get 410.
	notGone int
	// broken was not cancelled, and did not end with each of its effects once.
	broken int
	// owed are the jobs that were left unfinished or parked.
	owed int
}

// killWithdrawals kills one of two servers in each of as many bursts. In a burst each
// key's request goes to one server and its withdrawal to the other. Half of the requests run a job.
func killWithdrawals(t *testing.T, r role, kills int) (got withdrawalFaults) {
	began := time.Now()
	prepare(t, r.DB)
	cards := startProvider(t, 0.3)
	r.Atomic, r.AsJob, r.Provider = true, true, cards.url
	if r.DB.FollowsLease(t) {
		r.Lease = shortLease
	}
	const perBurst = clients / 2
	servers, random := startPair(t, r), rand.New(rand.NewPCG(7, 8))
	upTo := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }
	contests := make([]contest, kills*perBurst)
	var racing sync.WaitGroup
	defer racing.Wait()
	for n := range kills {
		servers.ready()
		answered := make(chan struct{}, 2*perBurst)
		for i := n * perBurst; i < (n+1)*perBurst; i++ {
			c, side := &contests[i], random.IntN(2)
			c.key, c.isJob = fmt.Sprint(i), i%2 == 0
			requestDelay, withdrawalDelay := upTo(time.Millisecond), upTo(4*time.Millisecond)
			racing.Go(func() {
				time.Sleep(requestDelay)
				c.first = c.request(servers.ports[side])
				answered <- struct{}{}
			})
			racing.Go(func() {
				time.Sleep(withdrawalDelay)
				c.withdraw(servers.ports[1-side])
				answered <- struct{}{}
			})
		}
		for range random.IntN(perBurst) {
			<-answered
		}
		time.Sleep(upTo(2 * time.Millisecond))
		servers.kill(random, random.IntN(2))
		racing.Wait()
		// A client whose request was cut off withdraws it again. Every other one races that with a retry.
		earlier := n
		if r.Lease > 0 { // By now the leases of a burst this old have ended, as a rule.
			earlier = max(0, n-30)
		}
		for i := earlier * perBurst; i < (earlier+1)*perBurst; i++ {
			if c := &contests[i]; c.first.status == 0 {
				racing.Go(func() { c.withdraw(servers.ports[0]) })
				if i%4 < 2 {
					racing.Go(func() { c.request(servers.ports[1]) })
				}
			}
		}
		racing.Wait()
	}
	servers.ready()
	time.Sleep(r.Lease) // Every claim of a dead process is now over.
	settle(contests, servers.ports)
	got.owed = awaitJobs(t, r.DB, 2*time.Minute)
	servers.end()

	books := readBooks(t, r.DB, cards)
	var cancelled, cancelledCut, cancelledHeld int
	for _, c := range contests {
		e := books.of(c.key)
		if !c.cancelled {
			// A kill can cut off the answer to a withdrawal that took effect.
			isGone := c.last.status == http.StatusGone && e.isEmpty()
			isDone := c.last.status == http.StatusCreated && slices.Equal(e.orders, []string{c.last.body}) && (!c.isJob || e.isWhole())
			if !isGone && !isDone {
				got.broken++
				t.Logf("%+v left %q", c, e)
			}
			continue
		}
		cancelled++
		if c.first.status == 0 {
			cancelledCut++
		}
		if c.wasHeld {
			cancelledHeld++
		}
		if !e.isEmpty() || c.first.status == http.StatusCreated {
			got.tookEffect++
		}
		if c.last.status != http.StatusGone {
			got.notGone++
		}
	}
	t.Logf("%s: %d kills in %v. Of %d keys, %d were reported cancelled. A kill cut off the request of %d of those, and %d had been seen running: %+v",
		t.Name(), kills, time.Since(began).Round(time.Second), len(contests), cancelled, cancelledCut, cancelledHeld, got)
	if !r.OnlyLooks && (cancelledCut == 0 || cancelled == cancelledCut || cancelled == len(contests)) {
		t.Error("too few withdrawals won, lost or met a kill for this to prove anything")
	}
	return got
}

// settle withdraws each key that is still open, and then sends every request until it has a lasting answer.
func settle(contests []contest, ports [2]port) {
	var group errgroup.Group
	group.SetLimit(clients)
	giveUp := time.Now().Add(2 * time.Minute)
	for i := range contests {
		group.Go(func() error {
			c := &contests[i]
			if c.first.status != http.StatusCreated {
				c.withdraw(ports[1-i%2])
			}
			for {
				c.last = c.request(ports[i%2])
				if c.last.status == http.StatusCreated || c.last.status == http.StatusGone || time.Now().After(giveUp) {
					return nil
				}
				time.Sleep(10 * time.Millisecond)
			}
		})
	}
	_ = group.Wait()
}

func (e effects) isEmpty() bool {
	return len(slices.Concat(e.reservations, e.charges, e.orders, e.receipts)) == 0
}
