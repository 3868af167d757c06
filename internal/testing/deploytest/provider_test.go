//go:build unix

package deploytest

import (
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// failingShare of the provider's calls get 500 after the card has been charged.
const failingShare = 0.3

// provider stands in for a payment API that honours idempotency keys. It runs in the
// test's process, so it remembers what a killed server asked, and what a restore lost.
type provider struct {
	t   *testing.T
	url string

	mu              sync.Mutex
	random          *rand.Rand
	byKey           map[string]charge
	byOrder         map[string][]charge
	calls, failures int
}

type charge struct {
	row
	at time.Time
}

func startProvider(t *testing.T) *provider {
	p := &provider{t: t, random: rand.New(rand.NewPCG(*seed, 0)), byKey: map[string]charge{}, byOrder: map[string][]charge{}}
	server := httptest.NewServer(p)
	t.Cleanup(server.Close)
	p.url = server.URL
	return p
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	key, order := r.Header.Get("Idempotency-Key"), r.FormValue("order")
	cents, _ := strconv.Atoi(r.FormValue("cents"))
	if cents != priceOf(order) { // A call that repeats a key counts too, though it charges nothing.
		p.t.Errorf("order %q costs %d cents, and the provider was asked for %d", order, priceOf(order), cents)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, known := p.byKey[key]; !known {
		p.byKey[key] = charge{row{fmt.Sprint("payment-", len(p.byKey)), cents}, time.Now()}
		p.byOrder[order] = append(p.byOrder[order], p.byKey[key])
	}
	p.calls++
	if p.random.Float64() < failingShare {
		p.failures++
		w.WriteHeader(http.StatusInternalServerError)
		return
	}
	_, _ = io.WriteString(w, p.byKey[key].payment)
}

// charges returns those so far, by order.
func (p *provider) charges() map[string][]charge {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.byOrder)
}

func (p *provider) chargeCount() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.byKey)
}

// awaitCharges waits for n more. It is the tests' clock, so a slow machine does the same work.
func (p *provider) awaitCharges(n int) {
	p.t.Helper()
	want := p.chargeCount() + n
	testdb.Eventually(p.t, "the shop has charged more cards", func() bool { return p.chargeCount() >= want })
}

func (p *provider) report() {
	p.t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.t.Logf("The provider failed %d of %d calls, and made %d charges for %d keys", p.failures, p.calls, len(p.byKey), len(p.byOrder))
}
