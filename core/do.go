package core

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/idemkit/idemkit/internal/payload"
)

const maxCallKey = 255 // characters

// These come from [Do] in place of a result, as does [ErrRunning].
var (
	// ErrReused means that the key belongs to a call with another input.
	ErrReused = errors.New("idemkit: this key was used with a different input")
	// ErrOutcomeUnknown means that an earlier attempt may have taken effect, and that
	// going on could repeat it, so a person must decide. Its process died outside atomic
	// mode, or the code has changed since, or the work is parked.
	ErrOutcomeUnknown = errors.New("idemkit: an earlier attempt with this key was interrupted, and may have taken effect")
	// ErrUnavailable means that the store could not check the key, or could not
	// confirm the commit or a [Step]. It comes with the cause. Call again with the same key.
	ErrUnavailable = errors.New("idemkit: the store is unavailable")
	// ErrResultGone means that the work was done and will not run again, but its
	// result was purged, could not be stored, or no longer decodes. Work that
	// [Admin.Cancel] has ended gives it too, with [ErrCancelled].
	ErrResultGone = errors.New("idemkit: the work for this key was done, but its result is not kept")
	// ErrCancelled means that an operator has ended the work before it finished. It
	// will not run again. The error that is returned also matches [ErrResultGone].
	ErrCancelled error = cancelled{}
)

type cancelled struct{}

func (cancelled) Error() string {
	return "idemkit: the work for this key was cancelled before it finished"
}

func (cancelled) Unwrap() error { return ErrResultGone }

func storeError(cause error) error { return fmt.Errorf("%w: %w", ErrUnavailable, cause) }

// commitError is storeError, unless calling again would only meet the same refusal.
func commitError(cause error) error {
	if errors.Is(cause, ErrCommitRejected) {
		return cause
	}
	return storeError(cause)
}

// Call names one piece of work for [Do].
type Call struct {
	// Scope and Key are both required. The key has 1 to 255 characters.
	Scope, Key string
	// Input tells this call from another with the same key. It is compared by bytes.
	Input []byte
	// Retention is how long the result is kept, and so how long the key is safe to repeat.
	// It also applies to the jobs that the call runs or queues. The default is the policy's.
	Retention time.Duration
}

// ID returns the name of the call's record, for [Admin].
func (c Call) ID() ID { return ID{HashScope(c.Scope), callPrefix + c.Key} }

// Do runs fn once for a key: a message's id, a webhook's event, a job's date. Its
// result is stored as JSON for the call's Retention, and returned to every
// later call. An error from fn is returned as it is; then, or after a panic,
// nothing is stored and a later call runs fn again. If the process dies in fn, a later
// call runs it again only in atomic mode, after a step, or under [Config.RerunAbandoned].
//
// Inside fn, [Step], [Tx], [Key], [Rerun] and [Discard] work as in a request.
// Cancelling ctx reaches fn, but never the save. Do's keys are apart from those
// of HTTP requests, even under the same scope.
func Do[T any](ctx context.Context, engine *Engine, call Call, fn func(ctx context.Context) (T, error)) (T, error) {
	var zero T
	if err := call.validate(engine); err != nil {
		return zero, err
	}
	a := new(attempt)
	a.enter(ctx, engine)
	a.showToWatch()
	defer a.end()
	b := bid{id: call.ID(), fingerprint: sha256.Sum256(call.Input), retention: call.Retention, kind: payload.Result}
	switch v, stored := a.begin(b, func() bool { return false }); v {
	case verdictRun:
	case verdictReplay:
		result, err := decodeStored[T]("result", stored)
		if err != nil {
			return zero, fmt.Errorf("%w: %w", a.refuseCall(verdictGone), err)
		}
		return result, nil
	default:
		return zero, a.refuseCall(v)
	}

	defer a.abort(failed)
	var result T
	a.runApp(func() { result, a.event.HandlerErr = fn(&a.work) })
	if err := a.event.HandlerErr; err != nil {
		return zero, err
	}
	// The transaction is still open here, because a MarshalJSON method may read through it.
	decoded, encoded, unfit := roundTrip("result", result, engine.config.MaxResponseBytes)
	a.close()
	if unfit != nil && a.tx.used() && !a.discarded.Load() {
		a.abort(failed)
		a.notCommitted(unfit)
		return zero, fmt.Errorf("idemkit: core.Do was rolled back: %w", unfit)
	}
	// With no transaction the work cannot be undone, so even an unfit result makes the key done.
	switch committed, err := a.commitResult(encoded); {
	case err != nil:
		return zero, err
	case !committed, errors.Is(unfit, errTooLarge): // This caller alone gets it.
		return result, nil
	case unfit != nil:
		return zero, fmt.Errorf("%w: %w", ErrResultGone, unfit)
	}
	return decoded, nil
}

func (c Call) validate(engine *Engine) error {
	switch length := utf8.RuneCountInString(c.Key); {
	case engine == nil:
		return errors.New("idemkit: core.Do needs an engine, from core.New")
	case c.Scope == "":
		return errors.New("idemkit: Call.Scope is required: name the queue, sender or account that the key belongs to")
	case length == 0 || length > maxCallKey:
		return fmt.Errorf("idemkit: Call.Key must have 1 to %d characters, not %d", maxCallKey, length)
	case c.Retention != 0 && (c.Retention < time.Millisecond || c.Retention > maxRetention):
		return fmt.Errorf("idemkit: Call.Retention must be from 1ms to 100 years, not %v", c.Retention)
	}
	return nil
}

// commitResult ends a [Do] or a job whose function has succeeded. A nil result leaves
// nothing to replay. After [Discard] it commits nothing, and returns no error.
func (a *attempt) commitResult(result []byte) (committed bool, err error) {
	a.close()
	if err := a.haltError(); err != nil || a.discarded.Load() {
		return false, err
	}
	if err := a.checkMayEnd(); err != nil {
		return false, err
	}
	if result != nil {
		result = payload.Encode(payload.Result, result, a.claim.Fingerprint[:])
	}
	if err := a.commit(result); err != nil {
		a.abort(failed)
		a.notCommitted(err)
		a.event.Code = commitProblem(err).Code
		return false, commitError(err)
	}
	if a.job != nil && errors.Is(a.event.Err, ErrClaimLost) { // An operator may have cancelled it.
		return false, storeError(a.event.Err)
	}
	a.tx.runAfterCommit()
	return true, nil
}

func (a *attempt) refuseCall(v verdict) (err error) {
	e := &a.event
	switch v {
	case verdictRunning:
		e.Outcome, e.Code, err = StillRunning, CodeKeyInProgress, ErrRunning
	case verdictReused:
		e.Outcome, e.Code, err = Reused, CodeKeyReused, ErrReused
	case verdictUnknown:
		e.Outcome, e.Code, err = Refused, CodeOutcomeUnknown, ErrOutcomeUnknown
	case verdictGone:
		e.Outcome, e.Code, err = Refused, CodeResponseUnavailable, ErrResultGone
	case verdictCancelled:
		e.Outcome, e.Code, err = Refused, CodeResponseUnavailable, ErrCancelled
	default:
		e.Outcome, e.Code, err = Refused, CodeStoreUnavailable, storeError(e.Err)
	}
	return err
}
