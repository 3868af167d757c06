//go:build unix

package crashtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"testing"
)

// provider stands in for a payment API that honours idempotency keys. It runs in
// the parent, so that it remembers what a killed child asked of it.
type provider struct {
	url string
	// failing is the share of calls that get 500 after the card has been charged.
	failing float64

	mu     sync.Mutex
	random *rand.Rand
	byKey  map[string]string
	// charges holds the receipts by order.
	charges         map[string][]string
	calls, failures int
}

func startProvider(t *testing.T, failing float64) *provider {
	p := &provider{failing: failing, random: rand.New(rand.NewPCG(3, 4)), byKey: map[string]string{}, charges: map[string][]string{}}
	server := httptest.NewServer(p)
	t.Cleanup(server.Close)
	p.url = server.URL
	return p
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	key, order := r.Header.Get("Idempotency-Key"), r.FormValue("order")
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byKey[key] == "" {
		p.byKey[key] = fmt.Sprintf("charge-%016x", p.random.Uint64())
		p.charges[order] = append(p.charges[order], p.byKey[key])
	}
	if p.calls++; p.random.Float64() < p.failing {
		p.failures++
		w.WriteHeader(http.StatusInternalServerError)
		return
	}
	_, _ = io.WriteString(w, p.byKey[key])
}

// chargesByOrder returns the receipts so far.
func (p *provider) chargesByOrder() map[string][]string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.charges)
}

func (p *provider) report(t *testing.T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	t.Logf("The provider failed %d of %d calls, and made %d charges", p.failures, p.calls, len(p.byKey))
}

var (
	errProvider    = errors.New("the provider failed")
	providerClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}}
)

// charge is a child's call to the provider at address.
func charge(ctx context.Context, address, key, order string) (receipt string, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address+"?order="+url.QueryEscape(order), nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Idempotency-Key", key)
	response, err := providerClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", errProvider
	}
	body, err := io.ReadAll(response.Body)
	return string(body), err
}
