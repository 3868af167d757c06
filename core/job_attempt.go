package core

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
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
//	    Finish or a retry |      | an error, a panic, a timeout or a dead owner
//	                      |      v
//	Queue --commit----> owed, abandoned --its deadline, Park or changed code--> parked
//	                           ^-------------------Admin.Retry--------------------'

// maxBackoff is where the doubling of [Config.FinishAfter] stops.
const maxBackoff = 10 * time.Minute

var (
	errNotOwed = errors.New("it is no longer owed")
	errNotDue  = errors.New("it is not past its deadline, and this engine has no job of its name")

	pastDeadline = parking{reason: "it did not finish within Config.FinishWithin"}
	interrupted  = parking{reason: "it was interrupted, and Config.RefuseAbandoned forbids another attempt"}
)

// jobAttempt is the part of an attempt that only a job has.
type jobAttempt struct {
	*job
	fn    jobFunc
	input []byte // JSON; after a takeover, the stored one
	// entered is when the attempt began, and deadline is the job's, by this process's clock.
	entered, deadline time.Time
	// ran says that fn was called, and committed that its result is stored.
	ran, committed bool
	// schedule is what was last read or saved. It is nil until the job is owed.
	schedule atomic.Pointer[Schedule]
}

func (j *jobAttempt) owed() bool { return j.schedule.Load() != nil }

func (j *job) newAttempt(ctx context.Context, input []byte, fn jobFunc) *attempt {
	now := time.Now()
	a := &attempt{job: &jobAttempt{job: j, fn: fn, input: input, entered: now, deadline: now.Add(j.engine.config.FinishWithin)}}
	a.enter(ctx, j.engine)
	return a
}

// owe saves the opening with the input, and the first schedule, in one write.
func (a *attempt) owe(opening payload.Opening) error {
	first := Schedule{Age: time.Since(a.job.entered), Left: time.Until(a.job.deadline), Backoff: a.engine.firstBackoff()}
	return a.saveSchedule(a.engine.encodeJobOpening(a.claim.ID, opening, a.job.input), a.beforeAttempt(first))
}

// firstBackoff is never so short that a store would round it to zero.
func (e *Engine) firstBackoff() time.Duration { return max(e.config.FinishAfter, time.Millisecond) }

// jitter moves a wait by up to a quarter either way, so that jobs which failed together do not return together.
func jitter(wait time.Duration) time.Duration { return wait - wait/4 + rand.N(wait/2+1) }

// beforeAttempt returns s as it must be on disk while an attempt runs, in case
// that attempt kills its process.
func (a *attempt) beforeAttempt(s Schedule) Schedule {
	s.Attempts++
	s.Crashes++
	s.DueIn = min(jitter(s.Backoff), s.Left) // At its deadline it is due to be parked.
	if a.engine.config.RefuseAbandoned {
		s.DueIn = 0
	}
	return s
}

func (a *attempt) saveSchedule(opening []byte, s Schedule) error {
	defer a.timeStore(time.Now())
	if err := a.engine.jobStore.SaveJob(a.detached, a.claim, opening, s); err != nil {
		return err
	}
	a.job.schedule.Store(&s)
	return nil
}

// resumeJob follows the takeover of a job's record. It returns nil if an attempt may
// start: then the next wait is on disk, and the input is the stored one.
//
// by is the call of [Engine.Finish] that has taken it over, or nil for the job's caller.
func (a *attempt) resumeJob(by *finisher) error {
	config := &a.engine.config
	schedule, err := a.loadSchedule()
	switch {
	case err != nil:
		return a.refuseJob(a.cannotClaim(err))
	case schedule == nil && by != nil: // It was released after Finish had listed it.
		a.dropClaim()
		return errNotOwed
	case schedule == nil && config.RefuseAbandoned:
		return a.refuseJob(verdictUnknown)
	case schedule == nil: // The earlier attempt died before any step.
		return a.loadInput()
	case schedule.Parked:
		_ = a.refuseJob(verdictUnknown)
		return errParked
	case schedule.Left <= 0:
		return a.parkNow(pastDeadline)
	case schedule.Backoff > 0 && config.RefuseAbandoned:
		return a.parkNow(interrupted)
	case a.job.fn == nil: // An operator retried it after Finish had listed it as overdue.
		a.giveBack()
		return errNotDue
	}

	next := *schedule
	a.job.deadline = time.Now().Add(next.Left)
	if by != nil { // A client's quick retries must not put Finish off for minutes.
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
	if by != nil && by.starting.Err() != nil { // A shutdown must not cost a job an attempt that it never had.
		_ = a.saveSchedule(nil, *schedule)
		a.giveBack()
		return by.starting.Err()
	}
	return nil
}

// refuseJob leaves the record abandoned, as it was found, and returns the error for v.
func (a *attempt) refuseJob(v verdict) error {
	a.abort(inDoubt)
	return a.refuseCall(v)
}

// giveBack leaves the record abandoned, as it was found, with no event.
func (a *attempt) giveBack() {
	a.abort(inDoubt)
	a.event.Outcome = ""
}

// dropClaim removes a record that this attempt has claimed, and has no use for.
func (a *attempt) dropClaim() {
	a.held, a.event.Outcome = false, ""
	a.lease.free(a.detached)
}

// parkNow parks a job whose function has not been called, and returns what its caller is told.
func (a *attempt) parkNow(p parking) error {
	err := a.haltAndPark(p)
	if a.abort(inDoubt); a.event.Outcome != Parked {
		return a.refuseCall(verdictUnavailable)
	}
	return fmt.Errorf("%w: it is parked", err)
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

// loadInput reads the journal of a job that was taken over, and the input in it.
func (a *attempt) loadInput() error {
	if err := a.loadJournal(); err != nil {
		return a.refuseJob(a.cannotClaim(err))
	}
	opening := a.steps.journal.opening
	if opening == nil && !a.job.owed() {
		return nil
	} else if opening == nil {
		return a.refuseJob(a.unreadable(payload.ErrDamaged))
	}
	input, err := a.engine.openJobInput(a.claim.ID, a.claim.Fingerprint, *opening)
	if err != nil {
		return a.refuseJob(a.unreadable(err))
	}
	a.job.input, opening.Input = input, nil
	if a.job.owed() {
		return nil
	}
	// A copy to this store was cut short between the steps and the schedule.
	if err := a.owe(*opening); err != nil {
		return a.refuseJob(a.cannotClaim(err))
	}
	return nil
}

// runJob calls the app's function and commits. abort must follow.
func (a *attempt) runJob() (result []byte, err error) {
	limit := min(a.engine.config.JobTimeout, time.Until(a.job.deadline))
	ctx, cancel := context.WithTimeout(&a.work, limit)
	defer cancel()
	overrun := time.AfterFunc(max(limit, 0)+min(a.engine.config.JobTimeout/2, time.Second), func() {
		a.engine.fault("an attempt at a job is still running after its context has ended, so the job cannot be tried again, parked or cancelled",
			"pass the context to every call that can block", a.claim.ID, ctx.Err())
	})
	defer overrun.Stop()

	a.job.ran = true
	a.runApp(func() { result, a.event.HandlerErr = a.job.fn(ctx, a.job.input) })
	overrun.Stop()
	if a.steps.stopped() {
		return nil, testhook.ErrStopped
	}
	if err := a.event.HandlerErr; err != nil {
		a.heedPark(err)
		if halted := a.haltError(); halted != nil && !errors.Is(err, halted) { // The function has hidden why.
			return nil, fmt.Errorf("%w, after %w", err, halted)
		}
		return nil, err
	}
	if a.job.committed, err = a.commitResult(result); err != nil {
		return nil, a.job.wrap(err)
	}
	return result, nil
}

// scheduleNext follows a failed attempt at a job that is owed. The wait counts from now.
func (a *attempt) scheduleNext() {
	next := *a.job.schedule.Load()
	next.Crashes, next.DueIn = 0, jitter(next.Backoff)
	if asked, ok := errors.AsType[*waitRequest](a.event.HandlerErr); ok && asked.wait > next.DueIn {
		next.DueIn = asked.wait + rand.N(asked.wait/4+1)
	}
	// The margin keeps a job from falling due a moment before its deadline by the store's clock.
	next.DueIn = min(next.DueIn, time.Until(a.job.deadline)+10*time.Millisecond)
	_ = a.saveSchedule(nil, next) // Otherwise the wait that was saved before the attempt stands.
	a.engine.checkFinishRuns()
}

// parkJob is the write of [attempt.park] for a job. One that has begun no step becomes owed.
func (a *attempt) parkJob(reason string) error {
	if !a.job.owed() {
		a.steps.mu.Lock()
		defer a.steps.mu.Unlock()
		if j := &a.steps.journal; j.opening == nil {
			j.opening = &payload.Opening{Seed: a.chooseSeed()}
		}
		if err := a.saveOpening(); err != nil {
			return err
		}
	}
	parked := *a.job.schedule.Load()
	parked.Parked, parked.Reason, parked.Crashes = true, reason, 0
	return a.saveSchedule(nil, parked)
}

// encodeJobOpening returns the opening of a job's record, with this input.
func (e *Engine) encodeJobOpening(id ID, opening payload.Opening, input []byte) []byte {
	opening.Input = e.seal(id, payload.Input, input, opening.Seed.InputBinding())
	return opening.Encode(id.place())
}

func (e *Engine) openJobInput(id ID, fingerprint [32]byte, opening payload.Opening) ([]byte, error) {
	return e.ring.Open(opening.Input, payload.Input, payload.IsKeyed(fingerprint), id.place(), opening.Seed.InputBinding())
}
