//go:build unix

package deploytest

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	clientCount = 8
	// mostTries spreads an order's retries over several deploys, and past a lease.
	mostTries    = 8
	firstBackoff = 20 * time.Millisecond
)

func priceOf(key string) int { return 100 + int(crc32.ChecksumIEEE([]byte(key))%10000) }

// order is one key, as its client knows it.
type order struct {
	key       string
	sent, due time.Time
	tries     int
	// leaves says that the customer closes the tab after one try.
	leaves bool
	// payment is the body of the latest 201.
	payment string
}

// clients place orders, and retry after any answer but 201, even one that says not to.
type clients struct {
	t       *testing.T
	url     string
	each    [clientCount]client
	stopped atomic.Bool
	running sync.WaitGroup

	requests, cut, refused atomic.Int64
}

type client struct {
	// http is the client's own. A shared one dials spare connections, which hold up a shutdown.
	http   *http.Client
	orders []*order
}

func (s *site) startClients() *clients {
	c := &clients{t: s.t, url: s.url}
	for i := range c.each {
		c.each[i].http = &http.Client{Timeout: time.Minute, Transport: &http.Transport{}}
		c.running.Go(func() { c.keepOrdering(i) })
	}
	s.t.Cleanup(c.stop)
	return c
}

func (c *clients) stop() {
	c.stopped.Store(true)
	c.running.Wait()
}

func (c *clients) keepOrdering(number int) {
	own, random := &c.each[number], rand.New(rand.NewPCG(*seed, uint64(number)))
	var open []*order
	for !c.stopped.Load() {
		var next *order
		now := time.Now()
		if i := slices.IndexFunc(open, func(o *order) bool { return o.due.Before(now) }); i >= 0 {
			next = open[i]
			open = slices.Delete(open, i, i+1)
		} else {
			next = &order{key: fmt.Sprint(number, "-", len(own.orders)), sent: now, leaves: random.IntN(5) == 0}
			own.orders = append(own.orders, next)
		}
		if !c.try(c.t.Context(), own, next) && !next.leaves && next.tries < mostTries {
			next.due = time.Now().Add(firstBackoff << (next.tries - 1))
			open = append(open, next)
		}
	}
}

// try sends the order once, and reports whether the answer was 201.
func (c *clients) try(ctx context.Context, own *client, o *order) bool {
	o.tries++
	c.requests.Add(1)
	// A body that cannot be rewound keeps the transport from resending unseen.
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, fmt.Sprint(c.url, "/?cents=", priceOf(o.key)), io.MultiReader(strings.NewReader("tea")))
	request.Header.Set("Idempotency-Key", o.key)
	var body []byte
	response, err := own.http.Do(request)
	if err == nil {
		defer response.Body.Close()
		body, err = io.ReadAll(response.Body)
	}
	switch {
	case err != nil:
		c.cut.Add(1)
	case response.StatusCode == http.StatusCreated:
		o.payment = string(body)
		return true
	case strings.Contains(string(body), "idempotency_outcome_unknown"):
		c.refused.Add(1)
	case response.StatusCode != http.StatusConflict && response.StatusCode != http.StatusServiceUnavailable:
		c.t.Errorf("order %q got %s: %s", o.key, response.Status, body)
	}
	return false
}

// retryAll sends every order again until it gets 201, as if each answer had been lost. It follows stop.
func (c *clients) retryAll() {
	ctx, cancel := context.WithTimeout(c.t.Context(), 2*time.Minute)
	defer cancel()
	for i := range c.each {
		own := &c.each[i]
		c.running.Go(func() {
			for open := slices.Clone(own.orders); len(open) > 0; time.Sleep(firstBackoff) {
				if ctx.Err() != nil {
					c.t.Errorf("%d orders never got 201, such as %q", len(open), open[0].key)
					return
				}
				open = slices.DeleteFunc(open, func(o *order) bool { return c.try(ctx, own, o) })
			}
		})
	}
	c.running.Wait()
}

// orders follows stop.
func (c *clients) orders() (all []*order) {
	for _, own := range c.each {
		all = append(all, own.orders...)
	}
	return all
}

func (c *clients) report() {
	c.t.Helper()
	c.t.Logf("Clients sent %d requests for %d keys: %d were cut off, and %d told that the outcome is unknown",
		c.requests.Load(), len(c.orders()), c.cut.Load(), c.refused.Load())
}
