package core

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/idemkit/idemkit/internal/crashpoint"
	"github.com/idemkit/idemkit/internal/payload"
	"github.com/idemkit/idemkit/internal/txctx"
)

const (
	maxStepName = 255 // characters
	maxSteps    = 1000
)

var (
	errStepName   = fmt.Errorf("give it a name of 1 to %d characters", maxStepName)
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
// there may be 1,000. Steps may run side by side, but not inside one another nor
// once the request's own transaction is open.
func Step[T any](ctx context.Context, name string, fn func(ctx context.Context, key string) (T, error)) (T, error) {
	var zero T
	step, stored, err := startStep(ctx, name)
	if err != nil {
		return zero, stepError(name, err)
	}
	a := step.attempt
	defer a.tx.endHoldOff()
	if stored != nil {
		result, err := decode[T](stored)
		if err != nil {
			return zero, stepError(name, fmt.Errorf("its stored result no longer decodes; keep its type able to read what it wrote: %w", err))
		}
		return result, nil
	}

	defer func() { _ = step.tx.rollBack() }()
	var result T
	step.runApp(func() { result, err = fn(step, a.steps.seed.Key(name)) })
	if err != nil {
		return zero, err
	}
	// The transaction is still open here, because a MarshalJSON method may read through it.
	result, stored, err = roundTrip(result, a.engine.config.MaxResponseBytes)
	if err != nil {
		return zero, stepError(name, err)
	}
	step.tx.close()
	if err := a.saveStep(step, name, stored); err != nil {
		return zero, stepError(name, commitError(err))
	}
	crashpoint.Reach(crashpoint.AfterStep)
	if txctx.StopsAfter(a.detached, name) {
		a.discarded.Store(true)
		a.steps.close(txctx.ErrStopped)
		return zero, stepError(name, txctx.ErrStopped)
	}
	step.tx.runAfterCommit()
	return result, nil
}

func stepError(name string, err error) error { return fmt.Errorf("idemkit: step %.64q: %w", name, err) }

// steps is what an attempt knows of its steps.
type steps struct {
	mu     sync.Mutex
	names  map[string]struct{}
	closed error // why no more may start
	// seed is fixed once seeded is set, which means that a step has begun: in
	// this attempt or an earlier one.
	seed   payload.StepSeed
	seeded bool
	// notOpened is why a stored result could not be read. The attempt then cannot commit.
	notOpened atomic.Pointer[error]
}

// startStep returns the step's work, and its result if an earlier attempt stored
// one. Unless it fails, the caller must call endHoldOff.
func startStep(ctx context.Context, name string) (step *work, stored []byte, err error) {
	w := workFrom(ctx)
	switch {
	case w == nil:
		return nil, nil, ErrNoRequest
	case w.isStep():
		return nil, nil, errStepNested
	case name == "" || utf8.RuneCountInString(name) > maxStepName:
		return nil, nil, errStepName
	case hasBegun(w.tx.holdOff()):
		return nil, nil, errStepInTx
	}
	a := w.attempt
	if err = a.admitStep(name); err == nil && a.keyed {
		stored, err = a.loadStep(name)
	}
	if err != nil {
		w.tx.endHoldOff()
		return nil, nil, err
	}
	return &work{Context: ctx, attempt: a, outer: w}, stored, nil
}

// admitStep notes the name, and sees that the seed is on disk.
func (a *attempt) admitStep(name string) error {
	s := &a.steps
	s.mu.Lock()
	defer s.mu.Unlock()
	switch _, used := s.names[name]; {
	case s.closed != nil:
		return s.closed
	case used:
		return errStepUsed
	case len(s.names) >= maxSteps:
		return errStepCount
	case a.keyed && a.engine.stepStore == nil:
		return fmt.Errorf("%T: %w", a.engine.config.Store, errNoStepStore)
	}
	if s.names == nil {
		// A save that fails may yet have landed, so every try sends the same seed.
		if s.names = map[string]struct{}{}; !s.seeded {
			s.seed = payload.NewSeed()
		}
	}
	if a.keyed && !s.seeded {
		defer a.timeStore(time.Now())
		seed := s.seed.Encode(a.claim.ID.Scope, a.claim.ID.Key)
		if err := a.engine.stepStore.SaveStep(a.detached, a.claim, payload.SeedName, seed); err != nil {
			return storeError(err)
		}
	}
	s.names[name], s.seeded = struct{}{}, true
	return nil
}

// loadSeed learns whether an earlier attempt began a step.
func (a *attempt) loadSeed() (err error) {
	if a.engine.stepStore == nil {
		return nil
	}
	defer a.timeStore(time.Now())
	stored, err := a.engine.stepStore.LoadStep(a.detached, a.claim, payload.SeedName)
	if stored != nil && err == nil {
		a.steps.seed, err = payload.DecodeSeed(stored, a.claim.ID.Scope, a.claim.ID.Key)
		a.steps.seeded = true
	}
	return err
}

// loadStep returns an earlier attempt's result, or nil. It also fails for an
// owner that has lost its claim, which is why even a first attempt asks.
func (a *attempt) loadStep(name string) ([]byte, error) {
	defer a.timeStore(time.Now())
	stored, err := a.engine.stepStore.LoadStep(a.detached, a.claim, name)
	if err != nil {
		return nil, storeError(err)
	} else if stored == nil {
		return nil, nil
	}
	result, err := a.open(stored, payload.Step, a.claim.Fingerprint, a.steps.seed.StepBinding(name))
	if err != nil {
		a.engine.unreadable(a.claim.ID, err)
		a.steps.notOpened.Store(&err)
		return nil, storeError(err)
	}
	return result, nil
}

func (s *steps) unreadable() error {
	if err := s.notOpened.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *steps) began() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.seeded
}

func (s *steps) close(why error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed == nil {
		s.closed = why
	}
}

var errResultTooLarge = errors.New("the result is past Config.MaxResponseBytes: return less, such as an id")

// roundTrip returns a result as a later attempt will see it, and as it is stored.
func roundTrip[T any](result T, limit int64) (decoded T, encoded []byte, err error) {
	if encoded, err = json.Marshal(&result); err != nil {
		return decoded, nil, fmt.Errorf("the result does not encode as JSON: %w", err)
	}
	if int64(len(encoded)) > limit {
		return decoded, nil, errResultTooLarge
	}
	if decoded, err = decode[T](encoded); err != nil {
		return decoded, nil, fmt.Errorf("the result does not decode from its own JSON: %w", err)
	}
	return decoded, encoded, nil
}

func decode[T any](encoded []byte) (result T, err error) {
	err = json.Unmarshal(encoded, &result)
	return result, err
}
