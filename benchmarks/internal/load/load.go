// Package load keeps a server busy for a set time, and checks every response.
//
// Each connection sends its next request when it has the last one's answer, so
// a stall shows in the latency of only the requests that were in flight.
package load

import (
	"bytes"
	"context"
	"math/rand/v2"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// patience is how long past its plan a run may last before the server counts as hung.
const patience = time.Minute

// Plan describes one run.
type Plan struct {
	// Addr is the server's.
	Addr        string
	Connections int
	// Warmup comes before Duration. It is checked, but not measured.
	Warmup, Duration time.Duration
	// ReplayKeys, if set, makes that many requests first, and then only retries them.
	ReplayKeys int
	// Idempotent ends a run of new keys with a retry on each connection, which
	// shows that the middleware was at work.
	Idempotent bool
}

// Result is what a run measured.
type Result struct {
	PerSecond float64
	P50, P99  time.Duration
	// Keys is how many were sent, warm-up included, and so how often the
	// handler should have run.
	Keys int64
}

type run struct {
	Plan
	answered    []answered
	from, until time.Time
	keys        atomic.Int64
}

type answered struct {
	request Request
	answer  []byte
}

// Run carries out plan. It fails at the first wrong response.
func Run(ctx context.Context, plan Plan) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, plan.Warmup+plan.Duration+patience)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	clients := make([]*client, plan.Connections)
	for i := range clients {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", plan.Addr)
		if err != nil {
			return Result{}, err
		}
		context.AfterFunc(ctx, func() { conn.Close() })
		clients[i] = &client{conn: conn}
	}
	r := &run{Plan: plan}
	if err := r.prime(clients[0]); err != nil {
		return Result{}, err
	}

	r.from = time.Now().Add(plan.Warmup)
	r.until = r.from.Add(plan.Duration)
	timings, ends := make([][]time.Duration, len(clients)), make([]time.Time, len(clients))
	for i, c := range clients {
		group.Go(func() (err error) {
			timings[i], ends[i], err = r.drive(c)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return Result{}, err
	}
	all := slices.Concat(timings...)
	slices.Sort(all)
	elapsed := slices.MaxFunc(ends, time.Time.Compare).Sub(r.from)
	return Result{float64(len(all)) / elapsed.Seconds(), all[len(all)/2], all[len(all)*99/100], r.keys.Load()}, nil
}

func (r *run) prime(c *client) error {
	for range r.ReplayKeys {
		request := NewRequest()
		answer, err := c.first(request)
		if err != nil {
			return err
		}
		r.keys.Add(1)
		r.answered = append(r.answered, answered{request, bytes.Clone(answer)})
	}
	return nil
}

// drive returns the latency of each request that ended after the warm-up. The
// last one ends past the planned time, and counts, so no stall is left out.
func (r *run) drive(c *client) (timings []time.Duration, end time.Time, err error) {
	last := answered{request: NewRequest()}
	for sent := time.Now(); end.Before(r.until); sent = end {
		if r.ReplayKeys > 0 {
			old := r.answered[rand.IntN(r.ReplayKeys)]
			err = c.retry(old.request, old.answer)
		} else {
			r.keys.Add(1)
			last.request.Rekey()
			last.answer, err = c.first(last.request)
		}
		if err != nil {
			return nil, end, err
		}
		if end = time.Now(); end.After(r.from) {
			timings = append(timings, end.Sub(sent))
		}
	}
	if r.Idempotent && last.answer != nil {
		err = c.retry(last.request, bytes.Clone(last.answer))
	}
	return timings, end, err
}
