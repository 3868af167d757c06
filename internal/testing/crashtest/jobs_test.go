//go:build unix

package crashtest

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/idemkit/idemkit/internal/testhook"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

func TestRandomKillsLeaveEachJobWholeThoughNobodyRetries(t *testing.T) {
	skipIfShort(t)
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		if got := killJobs(t, role{DB: db}, *kills); got != (jobFaults{}) {
			t.Errorf("%+v", got)
		}
	})
}

func TestRandomKillsLeaveJobsHalfDoneWithoutFinish(t *testing.T) {
	skipIfShort(t)
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		got := killJobs(t, role{DB: db, WithoutFinish: true}, 10)
		if want := (jobFaults{noOrder: max(1, got.noOrder), noReceipt: max(1, got.noReceipt), owed: max(1, got.owed)}); got != want {
			t.Errorf("%+v, want checkouts with no order, orders with no receipt, jobs still owed, and nothing else", got)
		}
	})
}

func TestTheNextProcessFinishesAJobAfterAKillAtEachPoint(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	for _, point := range []testhook.Point{testhook.InWritingStep, testhook.AfterStep, testhook.InCallingStep, testhook.InHandler} {
		t.Run(string(point), func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, db testdb.Database) {
				prepare(t, db)
				cards, p := startProvider(t, 0), listen(t)
				r := role{DB: db, Atomic: true, AsJob: true, Provider: cards.url, DieAt: point, WithoutFinish: true}
				if db.FollowsLease(t) {
					r.Lease = 3 * time.Second
				}
				dying := start(t, r, p.file).ready()
				if got := p.post("key"); got.status != 0 {
					t.Fatalf("a dying process answered %+v", got)
				}
				dying.killed()

				r.DieAt, r.Lease, r.WithoutFinish = "", 0, false
				start(t, r, p.file).ready()
				owed := awaitJobs(t, db, time.Minute)
				if got := readBooks(t, db, cards).of("key"); owed > 0 || !got.isWhole() {
					t.Errorf("%d jobs are owed, and the effects are %q", owed, got)
				}
			})
		})
	}
}

// jobFaults counts the checkouts that ended with neither one of each effect nor none.
type jobFaults struct {
	// noOrder has a reservation or a charge, and noReceipt an order.
	noOrder, noReceipt int
	// wrong has an effect twice, or effects that do not name each other.
	wrong int
	// lost was answered 201, with what is not its order.
	lost int
	// owed are the jobs that were left unfinished or parked.
	owed int
}

// killJobs kills one of two servers, and now and then both, in each of as many
// bursts of checkouts. No request is sent twice, and one in four has no key.
func killJobs(t *testing.T, r role, kills int) (got jobFaults) {
	began := time.Now()
	prepare(t, r.DB)
	cards := startProvider(t, 0.3)
	r.Atomic, r.AsJob, r.Provider = true, true, cards.url
	if r.DB.FollowsLease(t) {
		r.Lease = shortLease
	}
	servers := startPair(t, r)
	ports := servers.ports
	random := rand.New(rand.NewPCG(5, 6))
	answers := make([]answer, kills*clients) // by the order's number
	var burst sync.WaitGroup
	defer burst.Wait()
	for n := range kills {
		servers.ready()
		burst.Wait()
		victim, answered := random.IntN(2), make(chan struct{}, clients)
		for i := range clients {
			order, to := n*clients+i, ports[victim]
			if i%3 == 0 {
				to = ports[1-victim]
			}
			key := fmt.Sprint(order)
			if i%4 == 0 {
				key = ""
			}
			burst.Go(func() {
				answers[order] = to.send(fmt.Sprint(order), key)
				answered <- struct{}{}
			})
		}
		for range random.IntN(clients * 2 / 3) {
			<-answered
		}
		time.Sleep(time.Duration(random.Int64N(int64(3 * time.Millisecond))))
		servers.kill(random, victim)
	}
	burst.Wait()
	patience := 2 * time.Minute
	if r.WithoutFinish {
		patience = time.Second
	}
	got.owed = awaitJobs(t, r.DB, patience)
	servers.end()

	books := readBooks(t, r.DB, cards)
	var answeredWhole, cutWhole, failedWhole, untouched int
	for order, a := range answers {
		e := books.of(fmt.Sprint(order))
		switch all := slices.Concat(e.reservations, e.charges, e.orders, e.receipts); {
		case a.status == http.StatusCreated && !slices.Contains(e.orders, a.body):
			got.lost++
		case len(all) == 0:
			untouched++
		case e.isWhole() && a.status == http.StatusCreated:
			answeredWhole++
		case e.isWhole() && a.status == 0:
			cutWhole++
		case e.isWhole():
			failedWhole++
		case max(len(e.reservations), len(e.charges), len(e.orders)) > 1 || len(e.receipts) > 0:
			got.wrong++
			t.Logf("checkout %d got %+v, and left %q", order, a, e)
		case len(e.orders) == 0:
			got.noOrder++
		default:
			got.noReceipt++
		}
	}
	t.Logf("%s: %d kills in %v. Of %d checkouts, %d left nothing. Whole are %d that were answered 201, %d that a kill cut off and %d that got an error: %+v",
		t.Name(), kills, time.Since(began).Round(time.Second), len(answers), untouched, answeredWhole, cutWhole, failedWhole, got)
	cards.report(t)
	if !r.WithoutFinish && (cutWhole < kills/2 || failedWhole == 0) {
		t.Error("too few kills and failures met a job for this to prove anything")
	}
	return got
}

// awaitJobs waits until no job is owed, and returns how many are if it gives up.
func awaitJobs(t *testing.T, db testdb.Database, patience time.Duration) (owed int) {
	store := db.OpenAsOperator(t)
	defer store.Close()
	for start := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		owed = 0
		for _, err := range store.Admin().Jobs(t.Context()) {
			testdb.Must(t, err)
			owed++
		}
		if owed == 0 || time.Since(start) > patience {
			return owed
		}
	}
}

// books holds the receipt of every effect, by order.
type books struct{ reservations, charges, orders, receipts map[string][]string }

func readBooks(t *testing.T, db testdb.Database, cards *provider) books {
	return books{rowsOf(t, db, reservations), cards.chargesByOrder(), rowsOf(t, db, orders), rowsOf(t, db, receipts)}
}

// effects are those of one checkout.
type effects struct{ reservations, charges, orders, receipts []string }

func (b books) of(order string) effects {
	return effects{b.reservations[order], b.charges[order], b.orders[order], b.receipts[order]}
}

// isWhole wants one of each, an order that names the reservation and the charge, and that order's receipt.
func (e effects) isWhole() bool {
	return len(e.reservations) == 1 && len(e.charges) == 1 && len(e.orders) == 1 && slices.Equal(e.receipts, e.orders) &&
		strings.HasSuffix(e.orders[0], " "+e.reservations[0]+" "+e.charges[0])
}
