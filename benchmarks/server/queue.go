package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/idemkit/idemkit/benchmarks/internal/load"
	"github.com/idemkit/idemkit/core"
)

// workOnQueue serves nothing. It prints what it measured, in place of an address.
func (c *contender) workOnQueue() error {
	job := core.NewJob(c.engine, "contact", func(ctx context.Context, body string) (uint64, error) {
		return c.runs.Add(1), insertContactInTx(ctx, []byte(body))
	})
	if err := c.createContacts(); err != nil {
		return err
	}
	work := c.drainJobs
	if c.queue > 0 {
		work = c.queueJobs
	}
	result, err := work(job)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}

func (c *contender) queueJobs(job *core.Job[string, uint64]) (_ load.Result, err error) {
	const perCommit = 100
	for first := 0; first < c.queue && err == nil; first += perCommit {
		call := core.Call{Scope: load.Authorization, Key: fmt.Sprint(first)}
		_, err = core.Do(context.Background(), c.engine, call, func(ctx context.Context) (n int, err error) {
			for ; n < min(perCommit, c.queue-first) && err == nil; n++ {
				err = job.Queue(ctx, string(load.NewRequest().Body()))
			}
			return n, err
		})
	}
	return load.Result{}, err
}

func (c *contender) drainJobs(job *core.Job[string, uint64]) (load.Result, error) {
	const patience = 5 * time.Minute
	start, stop := time.Now(), c.startFinish()
	for c.runs.Load() < uint64(c.drain) && time.Since(start) < patience {
		time.Sleep(time.Millisecond)
	}
	unfinished, err := anyUnfinished(job) // The last have run, but may not have committed.
	for unfinished && time.Since(start) < patience {
		time.Sleep(time.Millisecond)
		unfinished, err = anyUnfinished(job)
	}
	result := load.Result{PerSecond: float64(c.drain) / time.Since(start).Seconds(), Keys: int64(c.drain)}
	return result, errors.Join(err, stop())
}

func anyUnfinished(job *core.Job[string, uint64]) (bool, error) {
	for _, err := range job.Unfinished(context.Background()) {
		return err == nil, err
	}
	return false, nil
}

func (c *contender) startFinish() (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- c.engine.Finish(ctx) }()
	return func() error {
		cancel()
		return <-ended
	}
}
