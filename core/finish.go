package core

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idemkit/idemkit/internal/testhook"
)

const (
	// attemptsAtOnce is for each name, so that one which fails or hangs starves no other.
	attemptsAtOnce = 32
	// dueAtOnce is how many jobs of a name Finish holds in memory.
	dueAtOnce = 4 * attemptsAtOnce
	// Finish asks for due jobs as often as Config.FinishAfter says, within these bounds.
	shortestPoll, longestPoll = 5 * time.Millisecond, 500 * time.Millisecond
)

// Finish runs this engine's unfinished jobs until ctx ends: those that were queued,
// and those that failed, panicked or lost their process, in any process. Start it
// once, as in go engine.Finish(ctx). Any number of processes may.
//
// It runs at most 32 jobs of each name at once, under contexts that end with ctx.
// It recovers their panics, and outlasts a store that is down. It returns nil once
// ctx has ended and its attempts have returned, so wait for it before closing the
// store. It returns an error if the store keeps no jobs, or is closed.
func (e *Engine) Finish(ctx context.Context) error {
	if err := e.checkKeepsJobs(); err != nil {
		return fmt.Errorf("idemkit: %w", err)
	}
	e.finishHasRun.Store(true)
	if testhook.FinishesNow(ctx) {
		return e.finishNow(ctx)
	}

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var loops sync.WaitGroup
	for served := 0; ctx.Err() == nil; {
		jobs, grown := e.jobs.all()
		for _, j := range jobs[served:] {
			loops.Go(func() { stop(j.finishDue(ctx)) })
		}
		served = len(jobs)
		select {
		case <-grown:
		case <-ctx.Done():
		}
	}
	loops.Wait()
	if cause := context.Cause(ctx); errors.Is(cause, ErrClosed) {
		return cause
	}
	return nil
}

// finishDue is Finish for one name. It returns once ctx has ended or the store is closed.
func (j *job) finishDue(ctx context.Context) error {
	e := j.engine
	var attempts sync.WaitGroup
	defer attempts.Wait()
	running := make(chan struct{}, attemptsAtOnce) // has an element for each attempt
	poll := time.NewTicker(min(max(e.config.FinishAfter, shortestPoll), longestPoll))
	defer poll.Stop()
	// advanced says that an attempt has reached the store since the last list, so the next will differ.
	var advanced atomic.Bool

	for {
		due, err := e.jobStore.DueJobs(ctx, j.name, dueAtOnce)
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, ErrClosed):
			return err
		case err != nil && e.mayLogOutage():
			e.config.Logger.Error("idemkit: the jobs that are due cannot be read, so none is finished for now",
				"fix", fixTheCause, "error", err, "job", j.name)
		}
		for _, record := range due {
			select {
			case running <- struct{}{}:
			case <-ctx.Done():
				return nil
			}
			attempts.Go(func() {
				defer func() { <-running }()
				if err := j.finish(ctx, record); !errors.Is(err, ErrUnavailable) {
					advanced.Store(true)
				}
			})
		}
		if advanced.Swap(false) && len(due) == dueAtOnce {
			continue
		}
		select {
		case <-j.queued:
		case <-poll.C:
		case <-ctx.Done():
			return nil
		}
	}
}

// finish makes one attempt at a job, unless another has been made since record was read.
func (j *job) finish(ctx context.Context, record JobRecord) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = j.wrap(fmt.Errorf("it panicked: %v", cause))
			j.engine.config.Logger.Error("idemkit: a job panicked", "panic", cause, "stack", string(debug.Stack()), record.ID.attr())
		}
	}()
	if err := ctx.Err(); err != nil {
		return err
	}
	a := j.newAttempt(ctx, nil, j.forFinish)
	defer a.end()
	if v, _ := a.begin(bid{id: record.ID, listed: &record}, nil); v == verdictRunning {
		return j.wrap(ErrRunning)
	} else if v != verdictRun {
		return j.wrap(a.refuseCall(v))
	}
	defer a.abort(false)
	if err := a.resumeJob(byFinish); err != nil {
		return j.wrap(err)
	}
	if _, err = a.runJob(); a.event.HandlerErr != nil && ctx.Err() == nil {
		j.engine.config.Logger.Warn("idemkit: a job failed", "error", a.event.HandlerErr,
			"attempts", a.job.schedule.Load().Attempts, record.ID.attr())
	}
	return err
}

// finishNow is Finish for a user's test: it tries each job once, due or not, one
// after another, and then those that they have queued.
func (e *Engine) finishNow(ctx context.Context) (failures error) {
	tried := map[ID]bool{}
	for before := -1; before < len(tried); {
		before = len(tried)
		jobs, _ := e.jobs.all()
		for _, j := range jobs {
			for record, err := range e.jobStore.OwedJobs(ctx, j.name) {
				if err != nil {
					return errors.Join(failures, j.wrap(storeError(err)))
				}
				if !tried[record.ID] && !record.Schedule.Parked {
					tried[record.ID] = true
					failures = errors.Join(failures, j.finish(ctx, record))
				}
			}
		}
	}
	return failures
}

// checkFinishRuns follows whatever leaves a job unfinished.
func (e *Engine) checkFinishRuns() {
	if !e.finishHasRun.Load() {
		e.advise("a job is unfinished, and Engine.Finish has never run in this process; " +
			"unless another process runs it, start it with go engine.Finish(ctx)")
	}
}

// jobList is the jobs of an engine. It only grows.
type jobList struct {
	mu    sync.Mutex
	jobs  []*job
	grown chan struct{} // closed by the next add
	// inUse is set once there is a job. Requests read it without the lock.
	inUse atomic.Bool
}

// add reports false if the name is taken.
func (l *jobList) add(j *job) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if slices.ContainsFunc(l.jobs, func(other *job) bool { return other.name == j.name }) {
		return false
	}
	l.jobs = append(l.jobs, j)
	l.inUse.Store(true)
	if l.grown != nil {
		close(l.grown)
		l.grown = nil
	}
	return true
}

func (l *jobList) all() (jobs []*job, grown <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.grown == nil {
		l.grown = make(chan struct{})
	}
	return l.jobs, l.grown
}
