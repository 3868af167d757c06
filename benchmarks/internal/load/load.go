// Package load keeps a server busy, and checks every response.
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
const patience = 5 * time.Minute

// Plan describes one run.
type Plan struct {
	Connections int
	// Warmup comes before Duration. It is checked, but not measured.
	Warmup, Duration time.Duration
	// Stored, if set, makes that many requests first, and then only retries them.
	Stored int
	// Once retries each stored key exactly once, in random order, however long
	// that takes. Storing them is the warm-up.
	Once bool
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
	stored        []answered
	from          time.Time
	keys, retried atomic.Int64
}

type answered struct {
	request Request
	answer  []byte
}

// Run carries out plan against the server at addr. It fails at the first wrong response.
func Run(ctx context.Context, addr string, plan Plan) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, plan.Warmup+plan.Duration+patience)
	defer cancel()
	clients := make([]Client, plan.Connections)
	for i := range clients {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err != nil {
			return Result{}, err
		}
		context.AfterFunc(ctx, func() { conn.Close() })
		clients[i] = (&connection{conn: conn}).exchange
	}
	return (&run{Plan: plan}).on(ctx, clients)
}

func (r *run) on(ctx context.Context, clients []Client) (Result, error) {
	if err := r.store(ctx, clients); err != nil {
		return Result{}, err
	}
	if r.from = time.Now(); !r.Once {
		r.from = r.from.Add(r.Warmup)
	}
	group, ctx := errgroup.WithContext(ctx)
	timings, ends := make([][]time.Duration, len(clients)), make([]time.Time, len(clients))
	for i, c := range clients {
		group.Go(func() (err error) {
			timings[i], ends[i], err = r.drive(ctx, c)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return Result{}, err
	}
	return summarize(slices.Concat(timings...), slices.MaxFunc(ends, time.Time.Compare).Sub(r.from), r.keys.Load()), nil
}

func summarize(timings []time.Duration, elapsed time.Duration, keys int64) Result {
	slices.Sort(timings)
	n := len(timings)
	return Result{float64(n) / elapsed.Seconds(), timings[n/2], timings[n*99/100], keys}
}

// store makes the requests that will be retried.
func (r *run) store(ctx context.Context, clients []Client) error {
	r.stored = make([]answered, r.Stored)
	group, ctx := errgroup.WithContext(ctx)
	for first, c := range clients {
		group.Go(func() error {
			for i := first; i < r.Stored && ctx.Err() == nil; i += len(clients) {
				request := NewRequest()
				answer, err := c.first(request)
				if err != nil {
					return err
				}
				r.keys.Add(1)
				r.stored[i] = answered{request, bytes.Clone(answer)}
			}
			return ctx.Err()
		})
	}
	err := group.Wait()
	rand.Shuffle(r.Stored, func(i, j int) { r.stored[i], r.stored[j] = r.stored[j], r.stored[i] })
	return err
}

// drive returns the latency of each request that ended after the warm-up. The
// last one ends past the planned time, and counts, so no stall is left out.
func (r *run) drive(ctx context.Context, c Client) (timings []time.Duration, end time.Time, err error) {
	last, until := answered{request: NewRequest()}, r.from.Add(r.Duration)
	for sent := time.Now(); r.Once || end.Before(until); sent = end {
		switch {
		case ctx.Err() != nil:
			err = ctx.Err()
		case r.Once:
			next := int(r.retried.Add(1)) - 1
			if next >= r.Stored {
				return timings, end, nil
			}
			err = c.retry(r.stored[next].request, r.stored[next].answer)
		case r.Stored > 0:
			old := r.stored[rand.IntN(r.Stored)]
			err = c.retry(old.request, old.answer)
		default:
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
