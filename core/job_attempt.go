package core

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/idemkit/idemkit/internal/payload"
	"github.com/idemkit/idemkit/internal/testhook"
)

// This file is what a job adds to an [attempt]: an input, and a [Schedule].
//
//	Run --first step--> owed, running --commit--> done
//	                      ^      |
//	    Finish or a retry |      | an error, a panic or a dead owner
//	                      |      v
//	Queue --commit----> owed, abandoned --past its deadline--> parked
//	                           ^-----------Admin.Retry-----------'

// maxBackoff is where the doubling of [Config.FinishAfter] stops.
const maxBackoff = 10 * time.Minute

var (
	errNotOwed = errors.New("it is no longer owed")
	errParked  = errors.New("it is parked, and waits for `idemkit retry` or `idemkit cancel`")
)

// jobAttempt is the part of an attempt that only a job has.
type jobAttempt struct {
	*job
	fn    jobFunc
	input []byte // JSON; after a takeover, the stored one
	// entered is when the attempt began, and deadline the job's by this process's clock.
	entered, deadline time.Time
	ran, committed    bool
	// schedule is what was last read or saved. It is nil until the job is owed.
	schedule atomic.Pointer[Schedule]
}

func (j *jobAttempt) owed() bool { return j.schedule.Load() != nil }

func (j *job) newAttempt(ctx context.Context, input []byte, fn jobFunc) *attempt {
	a := &attempt{job: &jobAttempt{job: j, fn: fn, input: input, entered: time.Now()}}
	a.enter(ctx, j.engine)
	return a
}

// owe saves the seed, the input and the first schedule in one write, before the
// first step runs. It stands in for the save of any other record's seed.
func (a *attempt) owe() error {
	config, age := &a.engine.config, time.Since(a.job.entered)
	a.job.deadline = a.job.entered.Add(config.FinishWithin)
	seed := a.engine.encodeJobSeed(a.claim.ID, a.steps.seed, a.job.input)
	return a.saveSchedule(seed, a.beforeAttempt(Schedule{Age: age, Left: config.FinishWithin - age, Backoff: a.engine.firstBackoff()}))
}

// firstBackoff is never so short that a store would round it to zero.
func (e *Engine) firstBackoff() time.Duration { return max(e.config.FinishAfter, time.Millisecond) }

// beforeAttempt returns s as it must be on disk while an attempt runs, in case
// that kills its process.
func (a *attempt) beforeAttempt(s Schedule) Schedule {
	s.Attempts++
	s.DueIn = min(s.Backoff, s.Left) // At its deadline it is due to be parked.
	if a.engine.config.RefuseAbandoned {
		s.DueIn = 0
	}
	return s
}

func (a *attempt) saveSchedule(seed []byte, s Schedule) error {
	defer a.timeStore(time.Now())
	if err := a.engine.jobStore.SaveJob(a.detached, a.claim, seed, s); err != nil {
		return err
	}
	a.job.schedule.Store(&s)
	return nil
}

// resumer is who has taken a job's record over.
type resumer uint8

const (
	byCaller resumer = iota
	byFinish
)

// resumeJob follows a takeover. It returns nil if an attempt may start: then the
// next wait is on disk, and the input is the stored one.
func (a *attempt) resumeJob(by resumer) error {
	config := &a.engine.config
	schedule, err := a.loadSchedule()
	switch {
	case err != nil:
		return a.refuseJob(a.cannotClaim(err))
	case schedule == nil && by == byFinish: // It was released after Finish had listed it.
		a.withdraw()
		return errNotOwed
	case schedule == nil && config.RefuseAbandoned:
		return a.refuseJob(verdictUnknown)
	case schedule == nil: // The earlier attempt died before any step.
		return a.loadInput()
	case schedule.Parked:
		return fmt.Errorf("%w: %w", a.refuseJob(verdictUnknown), errParked)
	case schedule.Left <= 0:
		return a.park("it did not finish within Config.FinishWithin")
	case schedule.Backoff > 0 && config.RefuseAbandoned:
		return a.park(whyRefused)
	}

	next := *schedule
	a.job.deadline = time.Now().Add(next.Left)
	if by == byFinish { // A client's quick retries must not put Finish off for minutes.
		next.Backoff = min(2*next.Backoff, maxBackoff)
	}
	next.Backoff = max(next.Backoff, a.engine.firstBackoff())
	a.event.Resumed = next.Attempts > 0
	if err := a.saveSchedule(nil, a.beforeAttempt(next)); err != nil {
		return a.refuseJob(a.cannotClaim(err))
	}
	if err := a.loadInput(); err != nil {
		return err
	}
	if by == byFinish && a.Err() != nil { // A shutdown must not cost a job an attempt that it never had.
		_ = a.saveSchedule(nil, *schedule)
		a.abort(true)
		a.event.Outcome = ""
		return a.Err()
	}
	return nil
}

// refuseJob gives the record back as it was.
func (a *attempt) refuseJob(v verdict) error {
	a.abort(true)
	return a.refuseCall(v)
}

func (a *attempt) loadSchedule() (*Schedule, error) {
	defer a.timeStore(time.Now())
	records, err := a.engine.jobStore.JobsOf(a.detached, a.claim.ID)
	own := slices.IndexFunc(records, func(r JobRecord) bool { return r.ID == a.claim.ID })
	if err != nil || own < 0 {
		return nil, err
	}
	a.job.schedule.Store(records[own].Schedule)
	return records[own].Schedule, nil
}

// loadInput reads the seed and the input of a job that is owed.
func (a *attempt) loadInput() error {
	start := time.Now()
	stored, err := a.engine.stepStore.LoadStep(a.detached, a.claim, payload.SeedName)
	a.timeStore(start)
	switch {
	case err != nil:
		return a.refuseJob(a.cannotClaim(err))
	case stored == nil && !a.job.owed():
		return nil
	}
	seed, input, err := a.engine.decodeJobSeed(a.claim.ID, a.claim.Fingerprint, stored)
	if err != nil {
		return a.refuseJob(a.unreadable(err))
	}
	a.steps.seed, a.steps.seeded, a.job.input = seed, true, input
	if a.job.owed() {
		return nil
	}
	// A copy to this store was cut short between the steps and the schedule.
	if err := a.owe(); err != nil {
		return a.refuseJob(a.cannotClaim(err))
	}
	return nil
}

// runJob calls the app's function and commits. abort must follow.
func (a *attempt) runJob() (result []byte, err error) {
	a.job.ran = true
	a.runApp(func() { result, a.event.HandlerErr = a.job.fn(&a.work, a.job.input) })
	a.close()
	switch {
	case a.steps.stopped():
		return nil, testhook.ErrStopped
	case a.event.HandlerErr != nil:
		return nil, a.event.HandlerErr
	}
	if a.job.committed, err = a.commitResult(result); err != nil {
		return nil, a.job.wrap(err)
	}
	return result, nil
}

const whyRefused = "it was interrupted, and Config.RefuseAbandoned forbids another attempt"

// scheduleNext follows a failed attempt at a job that is owed. The wait counts from now.
func (a *attempt) scheduleNext() {
	a.job.ran = false
	if a.engine.config.RefuseAbandoned {
		_ = a.park(whyRefused)
		return
	}
	next := *a.job.schedule.Load()
	next.DueIn = min(next.Backoff, time.Until(a.job.deadline))
	_ = a.saveSchedule(nil, next) // Otherwise the wait that was saved before the attempt stands.
	a.engine.checkFinishRuns()
}

// park leaves the job for a person, and returns what its caller is told.
func (a *attempt) park(why string) error {
	parked := *a.job.schedule.Load()
	parked.Parked = true
	if err := a.saveSchedule(nil, parked); err != nil {
		return a.refuseJob(a.cannotClaim(err))
	}
	a.engine.config.Logger.Error("idemkit: a job is parked: "+why,
		"fix", "see what its steps did with `idemkit show`, then `idemkit retry` or `idemkit cancel`",
		"attempts", parked.Attempts, a.claim.ID.attr())
	err := a.refuseJob(verdictUnknown)
	a.event.Outcome = Parked
	return fmt.Errorf("%w: %w", err, errParked)
}

// withdraw removes a record that this attempt has claimed, and has no use for.
func (a *attempt) withdraw() {
	a.held, a.event.Outcome = false, ""
	a.lease.free(a.detached)
}

// encodeJobSeed returns what a job's record keeps in place of a plain seed.
func (e *Engine) encodeJobSeed(id ID, seed payload.StepSeed, input []byte) []byte {
	return payload.Opening{Seed: seed, Input: e.seal(id, payload.Input, input, seed.InputBinding())}.Encode(id.place())
}

func (e *Engine) decodeJobSeed(id ID, fingerprint [32]byte, stored []byte) (seed payload.StepSeed, input []byte, err error) {
	opening, err := payload.DecodeOpening(stored, id.place())
	if err != nil {
		return seed, nil, err
	}
	seed, input = opening.Seed, opening.Input
	input, err = e.ring.Open(input, payload.Input, payload.IsKeyed(fingerprint), id.place(), seed.InputBinding())
	return seed, input, err
}
