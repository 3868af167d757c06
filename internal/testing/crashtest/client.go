//go:build unix

package crashtest

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// client sends new orders, and retries each until it has a receipt, or is told that its outcome is unknown.
type client struct {
	port
	name int
	// answered hears of each run that ends, if anyone is listening.
	answered chan<- struct{}

	receipts map[string]string
	unsure   []retry
	unknown  []string

	cut, stillRunning, reruns, replays, stuck, lost, forgotten int
}

type retry struct {
	key string
	due time.Time
}

func (c *client) orderUntil(stop *atomic.Bool) {
	for n := 0; !stop.Load(); n++ {
		next, now := retry{key: fmt.Sprint(c.name, "/", n)}, time.Now()
		if i := slices.IndexFunc(c.unsure, func(r retry) bool { return r.due.Before(now) }); i >= 0 {
			next = c.unsure[i]
			c.unsure = slices.Delete(c.unsure, i, i+1)
		}
		switch got := c.try(next.key); {
		case got.stillRunning():
			c.stillRunning++
			c.unsure = append(c.unsure, retry{next.key, time.Now().Add(shortLease)})
		case got.outcomeUnknown():
			c.unknown = append(c.unknown, next.key)
		case got.status != http.StatusCreated:
			c.unsure = append(c.unsure, next)
		}
	}
}

func (c *client) try(key string) answer {
	got := c.post(key)
	switch {
	case got.status == 0:
		c.cut++
	case got.replayed:
		c.replays++
	case !got.stillRunning() && !got.outcomeUnknown():
		select {
		case c.answered <- struct{}{}:
		default:
		}
	}
	if got.status == http.StatusCreated {
		if c.receipts[key] = got.body; strings.HasPrefix(got.body, rerunMark) {
			c.reruns++
		}
	}
	return got
}

// finish allows each open order no failure but the provider's, and then sends every order again.
func (c *client) finish() {
	for _, r := range c.unsure {
		got := c.try(r.key)
		for got.status == http.StatusBadGateway && !got.replayed {
			got = c.try(r.key)
		}
		if got.outcomeUnknown() {
			c.unknown = append(c.unknown, r.key)
		} else if got.status != http.StatusCreated {
			c.stuck++
		}
	}
	for _, key := range c.unknown {
		if got := c.post(key); !got.outcomeUnknown() && !got.replayed {
			c.forgotten++
		}
	}
	for key, receipt := range c.receipts {
		if c.post(key) != (answer{http.StatusCreated, receipt, true}) {
			c.lost++
		}
	}
}
