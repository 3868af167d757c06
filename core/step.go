package core

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/idemkit/idemkit/internal/payload"
	"github.com/idemkit/idemkit/internal/testhook"
)

const (
	maxStepName = 255 // characters
	maxSteps    = 1000
)

var (
	errStepName   = fmt.Errorf("give it a name of 1 to %d characters, which does not start with %q", maxStepName, payload.EntryPrefix)
	errStepCount  = fmt.Errorf("an attempt has at most %d steps: do more in each, or give each item a core.Do", maxSteps)
	errStepUsed   = errors.New("this attempt has used the name already: give each step a name of its own, such as one with its item's id")
	errStepNested = errors.New("it is inside another step: call it before or after that one")
	errStepInTx   = errors.New("the request's own transaction is open: " +
		"call core.Step before core.Tx and before any joined write, or move that write into a step")
	errStepLate = errors.New("its request or core.Do has ended: wait for every step before you return")

	errNoStepStore       = errors.New("the store keeps no steps: it lacks SaveStep and LoadStep, of core.StepStore")
	errNoStepTransaction = errors.New("the store's transaction lacks CommitStep, of core.StepTransaction")
)

// Step runs fn once for the request or [Do] that ctx belongs to. Its result is
// stored as JSON before Step returns, and a later attempt gets that without
// running fn. An error from fn is returned as it is and never stored, so return
// a final "no", such as a declined card, as a result.
//
// A crash can come between fn's effect and the save, and fn then runs again with
// the same key: send that to the provider as its idempotency key. In atomic mode
// [Tx] inside fn is the step's own transaction, which commits with the result.
//
// Each step of an attempt needs a name of its own, of 1 to 255 characters, and
// there may be 1,000. One that failed may be called again under its name, and gets
// the same key. Steps may run side by side, but not inside one another nor
// once the request's own transaction is open.
//
// Step returns [ErrOutcomeUnknown], and does not call fn, where that could repeat an
// effect: the code has changed since an earlier attempt, or the step was cut short
// longer ago than [Config.FinishWithin]. The attempt then stores no result.
func Step[T any](ctx context.Context, name string, fn func(ctx context.Context, key string) (T, error)) (T, error) {
	var zero T
	a, err := admitStep(ctx, name)
	if err != nil {
		return zero, stepError(name, err)
	}
	finished := false
	defer func() { a.leaveStep(name, finished) }()
	stopsAfter := testhook.ReachStep(a.detached, name)
	stored, err := a.enterStep(name)
	if err != nil {
		return zero, stepError(name, err)
	}
	if stored != nil {
		finished = true
		result, err := decodeStored[T]("result", stored)
		if err != nil {
			return zero, a.halt(stepError(name, err))
		}
		return result, nil
	}

	step := &work{Context: ctx, attempt: a, outer: &a.work}
	defer func() { _ = step.tx.rollBack() }()
	var result T
	step.runApp(func() { result, err = fn(step, a.steps.seed().Key(name)) })
	if err != nil {
		a.heedPark(err)
		return zero, err
	}
	// The transaction is still open here, because a MarshalJSON method may read through it.
	result, stored, err = roundTrip("result", result, a.engine.config.MaxResponseBytes)
	if err != nil {
		return zero, stepError(name, err)
	}
	step.tx.close()
	if err := a.saveStep(step, name, stored); err != nil {
		return zero, stepError(name, commitError(err))
	}
	finished = true
	testhook.Reach(testhook.AfterStep)
	if stopsAfter {
		return zero, stepError(name, a.stop())
	}
	step.tx.runAfterCommit()
	return result, nil
}

func stepError(name string, err error) error { return fmt.Errorf("idemkit: step %.64q: %w", name, err) }

// steps is what an attempt knows of its steps.
type steps struct {
	mu sync.Mutex
	// names has each step that was reached: true while it runs and once it has
	// finished, false after it has failed.
	names map[string]bool
	// jobs has those of them that are a [Job.Run].
	jobs   map[string]jobNote
	closed error // why no more may start
	// journal is empty for an attempt with no key, but for its seed.
	journal journal
}

// seed is for an attempt that has entered a step, and from then on never changes. It
// takes no lock: a step's commit must not wait for another step, which waits for its writer.
func (s *steps) seed() payload.StepSeed { return s.journal.opening.Seed }

// admitStep takes the name for a step or a [Job.Run], and returns the attempt that
// ctx belongs to. Unless it fails, the caller must call leaveStep.
func admitStep(ctx context.Context, name string) (*attempt, error) {
	w := workFrom(ctx)
	switch {
	case w == nil:
		return nil, ErrNoRequest
	case w.isStep():
		return nil, errStepNested
	case name == "" || utf8.RuneCountInString(name) > maxStepName || payload.IsEntryName(name):
		return nil, errStepName
	case hasBegun(w.tx.holdOff()):
		return nil, errStepInTx
	}
	if err := w.attempt.takeName(name); err != nil {
		w.tx.endHoldOff()
		return nil, err
	}
	return w.attempt, nil
}

func (a *attempt) takeName(name string) error {
	s := &a.steps
	s.mu.Lock()
	defer s.mu.Unlock()
	switch taken, reached := s.names[name]; {
	case s.closed != nil:
		return s.closed
	case a.haltError() != nil: // The app may be trying something else in place of what was refused.
		return a.haltError()
	case taken:
		return errStepUsed
	case !reached && len(s.names) >= maxSteps:
		return errStepCount
	case a.keyed && a.engine.stepStore == nil:
		return fmt.Errorf("%T: %w", a.engine.config.Store, errNoStepStore)
	}
	if s.names == nil {
		s.names = map[string]bool{}
		if !a.keyed {
			s.journal.opening = &payload.Opening{Seed: payload.NewSeed()}
		}
	}
	s.names[name] = true
	return nil
}

// leaveStep undoes admitStep. A step that has not finished may run again.
func (a *attempt) leaveStep(name string, finished bool) {
	a.tx.endHoldOff()
	if !finished {
		a.steps.mu.Lock()
		defer a.steps.mu.Unlock()
		a.steps.names[name] = false
	}
}

// enterStep returns the step's stored result, or nil if its function may be called.
// Either way the store has confirmed that the attempt still holds its key.
func (a *attempt) enterStep(name string) (result []byte, err error) {
	if !a.keyed {
		return nil, nil
	}
	if a.steps.mayHaveResult(name) {
		if result, err = a.loadStep(name, payload.Step, a.steps.seed().StepBinding(name)); err != nil {
			return nil, err
		}
	}
	return result, a.reach(landmark{payload.BeganStep, name}, result != nil)
}

// loadStep returns what is stored under a step's name, or nil.
func (a *attempt) loadStep(name string, kind payload.Kind, binding []byte) ([]byte, error) {
	defer a.timeStore(time.Now())
	stored, err := a.engine.stepStore.LoadStep(a.detached, a.claim, name)
	if err != nil {
		return nil, storeError(err)
	} else if stored == nil {
		return nil, nil
	}
	result, err := a.open(stored, kind, a.claim.Fingerprint, binding)
	if err != nil {
		a.engine.unreadable(a.claim.ID, err)
		return nil, a.halt(storeError(err))
	}
	return result, nil
}

// began reports whether a step or a job of this key has begun, as far as the attempt knows.
func (s *steps) began() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, note := range s.jobs {
		if note.exists || note.running {
			return true
		}
	}
	return s.journal.opened
}

// progress reports whether a step of the key's own has begun, in this attempt or
// an earlier one, and whether this attempt has come to any.
func (s *steps) progress() (halfDone, reached bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.journal.opened, len(s.names) > 0
}

// stop ends the attempt as a user's test has asked.
func (a *attempt) stop() error {
	a.discarded.Store(true)
	a.steps.close(testhook.ErrStopped)
	return testhook.ErrStopped
}

func (s *steps) stopped() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return errors.Is(s.closed, testhook.ErrStopped)
}

func (s *steps) close(why error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed == nil {
		s.closed = why
	}
}
