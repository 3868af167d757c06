package core

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/idemkit/idemkit/internal/testhook"
)

const (
	// attemptsAtOnce is for each name, so that one which fails or hangs starves no other.
	attemptsAtOnce = 32
	// inputBytesAtOnce bounds the inputs of those attempts, unless one alone is larger.
	inputBytesAtOnce = 32 << 20
	// dueAtOnce is how many jobs of a name Finish holds in memory.
	dueAtOnce = 4 * attemptsAtOnce
	// Finish asks for due jobs as often as Config.FinishAfter says, within these bounds.
	shortestPoll, longestPoll = 5 * time.Millisecond, 500 * time.Millisecond
)

// Finish runs this engine's unfinished jobs until ctx ends: those that were queued,
// and those that failed, panicked or lost their process, in any process. It also
// parks every job that is past its deadline, whatever its name. Start it once, as in
// go engine.Finish(ctx). Any number of processes may.
//
// It runs at most 32 jobs of each name at once, recovers their panics, and outlasts a
// store that is down. When ctx ends it starts nothing more, and gives the running
// attempts a third of [Config.Lease] before it ends their contexts. It returns nil once
// they have returned, so wait for it before closing the store. It returns an error if
// the store keeps no jobs, or is closed; then it ends the attempts' contexts at once.
func (e *Engine) Finish(ctx context.Context) error {
	if err := e.checkKeepsJobs(); err != nil {
		return fmt.Errorf("idemkit: %w", err)
	}
	e.finishHasRun.Store(true)
	if testhook.FinishesNow(ctx) {
		return e.finishNow(ctx)
	}

	f := &finisher{engine: e, poll: min(max(e.config.FinishAfter, shortestPoll), longestPoll)}
	f.starting, f.stopStarting = context.WithCancelCause(ctx)
	defer f.stopStarting(nil)
	f.running, f.endAttempts = context.WithCancel(context.WithoutCancel(ctx))
	var loops, watcher sync.WaitGroup
	watcher.Go(f.watch)
	loops.Go(f.finishSuspects)
	for served := 0; f.starting.Err() == nil; {
		jobs, grown := e.jobs.all()
		for _, j := range jobs[served:] {
			loops.Go(func() { f.finishDue(j) })
		}
		served = len(jobs)
		select {
		case <-grown:
		case <-f.starting.Done():
		}
	}

	grace := time.AfterFunc(e.config.Lease/3, f.endAttempts)
	defer grace.Stop()
	loops.Wait()
	f.endAttempts()
	watcher.Wait()
	if cause := context.Cause(f.starting); errors.Is(cause, ErrClosed) {
		return cause
	}
	return nil
}

// finisher is one call of [Engine.Finish].
type finisher struct {
	engine *Engine
	poll   time.Duration
	// starting ends when no more attempts may start. running is the context of those that have.
	starting, running context.Context
	stopStarting      context.CancelCauseFunc
	endAttempts       context.CancelFunc
	suspects          suspects
}

// listed deals with the error of a call that lists jobs.
func (f *finisher) listed(err error) {
	switch {
	case errors.Is(err, ErrClosed):
		f.stopStarting(err)
		f.endAttempts()
	case err != nil && f.starting.Err() == nil && f.engine.mayLogOutage():
		f.engine.config.Logger.Error("idemkit: the jobs that are due cannot be read, so none is finished for now", "fix", fixTheCause, "error", err)
	}
}

// watch parks the jobs that are overdue. No attempt can hold it up, so it is also what
// notices that the store has closed.
func (f *finisher) watch() {
	e := f.engine
	for {
		var overdue []JobRecord
		var err error
		if e.keyStore != nil {
			overdue, err = e.keyStore.OverdueJobs(f.running, dueAtOnce)
		} else {
			_, err = e.jobStore.DueJobs(f.running, "", 1) // No job has this name.
		}
		f.listed(err)
		var parks sync.WaitGroup
		var parked atomic.Int64
		for _, record := range overdue {
			parks.Go(func() {
				if nameless := (&job{engine: e, name: record.ID.Job()}); errors.Is(f.attempt(nameless, record), ErrOutcomeUnknown) {
					parked.Add(1)
				}
			})
		}
		parks.Wait()
		if parked.Load() == dueAtOnce {
			continue
		}
		select {
		case <-time.After(f.poll):
		case <-f.running.Done():
			return
		}
	}
}

// finishDue is Finish for one name. It returns once no more may start, and its attempts have returned.
func (f *finisher) finishDue(j *job) {
	var attempts sync.WaitGroup
	defer attempts.Wait()
	room := semaphore.NewWeighted(inputBytesAtOnce)
	poll := time.NewTicker(f.poll)
	defer poll.Stop()
	// advanced says that an attempt has reached the store since the last list, so the next will differ.
	var advanced atomic.Bool

	for f.starting.Err() == nil {
		due, err := f.engine.jobStore.DueJobs(f.starting, j.name, dueAtOnce)
		f.listed(err)
		for _, record := range due {
			if f.suspects.keep(j, record) {
				continue
			}
			share := min(max(record.SeedBytes, inputBytesAtOnce/attemptsAtOnce), inputBytesAtOnce)
			if room.Acquire(f.starting, share) != nil {
				return
			}
			attempts.Go(func() {
				defer room.Release(share)
				if err := f.attempt(j, record); !errors.Is(err, ErrUnavailable) {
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
		case <-f.starting.Done():
		}
	}
}

// attempt makes one attempt at a job, unless another has been made since record was read.
func (f *finisher) attempt(j *job, record JobRecord) (err error) {
	logger := f.engine.config.Logger
	defer func() {
		if cause := recover(); cause != nil {
			err = j.wrap(fmt.Errorf("it panicked: %v", cause))
			logger.Error("idemkit: a job panicked", "panic", cause, "stack", string(debug.Stack()), record.ID.attr())
		}
	}()
	if err := f.starting.Err(); err != nil {
		return err
	}
	a := j.newAttempt(f.running, nil, j.forFinish)
	defer a.end()
	if v, _ := a.begin(bid{id: record.ID, retention: record.Retention, listed: &record}, nil); v == verdictRunning {
		return j.wrap(ErrRunning)
	} else if v != verdictRun {
		return j.wrap(a.refuseCall(v))
	}
	defer a.abort(failed)
	if err := a.resumeJob(f); err != nil {
		return j.wrap(err)
	}
	if _, err = a.runJob(); a.event.HandlerErr != nil && f.running.Err() == nil {
		logger.Warn("idemkit: a job failed", "error", a.event.HandlerErr, "attempts", a.job.schedule.Load().Attempts, record.ID.attr())
	}
	return err
}

// finishNow is Finish for a user's test: it tries each job once, due or not, one
// after another, and then those that they have queued.
func (e *Engine) finishNow(ctx context.Context) (failures error) {
	f, tried := finisher{engine: e, starting: ctx, running: ctx}, map[ID]bool{}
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
					failures = errors.Join(failures, f.attempt(j, record))
				}
			}
		}
	}
	if missed := e.missedStop.Swap(nil); missed != nil {
		failures = errors.Join(failures, *missed)
	}
	return errors.Join(failures, testhook.MissedStop(ctx))
}

// checkFinishRuns follows whatever leaves a job unfinished.
func (e *Engine) checkFinishRuns() {
	if !e.finishHasRun.Load() {
		e.advise("a job is unfinished, and Engine.Finish has never run in this process; " +
			"unless another process runs it, start it with go engine.Finish(ctx)")
	}
}
