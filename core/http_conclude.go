package core

import (
	"errors"
	"net/http"

	"github.com/idemkit/idemkit/internal/payload"
	"github.com/idemkit/idemkit/internal/wire"
)

// This file decides what becomes of a handler's work: whether its writes commit,
// whether its response is stored, and whether its key may run again.

// conclude makes the handler's work final before the client sees a byte of it.
// A nil response is one that cannot be kept. It returns the answer to give
// instead, if the transaction failed.
func (r *request) conclude(out wire.Output, response *wire.Response) *Problem {
	if problem := r.haltProblem(out); problem != nil {
		return problem
	}
	keepsWrites := r.tx.used() && out.Status < 400 && !r.discarded.Load()
	if !keepsWrites {
		if err := r.rollBack(); err != nil {
			return r.fail(commitFailed, err)
		}
		if !r.stores(out) {
			r.abort(failed)
			return nil
		}
	}
	if r.checkMayEnd() != nil {
		return r.refuseAsUnknown()
	}
	var plain []byte
	if r.keyed && response != nil && out.Status >= 200 && out.Status <= 999 {
		plain = payload.EncodeResponseIn(out.Frame, *response, r.claim.Fingerprint[:])
	}
	if err := r.commit(plain); err != nil {
		return r.fail(commitProblem(err), err)
	}
	return nil
}

// haltProblem ends an attempt that was halted, if the client must not get the handler's
// answer. That can otherwise go out, unstored.
func (r *request) haltProblem(out wire.Output) *Problem {
	switch err := r.haltError(); {
	case errors.Is(err, ErrUnavailable): // A stored step could not be read.
		r.event.Err = err
		r.abort(inDoubt)
		return storeUnavailable
	case err != nil && out.Status < 400 && r.tx.used(): // It claims writes that roll back.
		return r.refuseAsUnknown()
	}
	return nil
}

func (r *request) refuseAsUnknown() *Problem {
	r.abort(failed)
	problem := *outcomeUnknown
	if r.event.Outcome == Parked {
		problem.outcome = Parked
	}
	return &problem
}

// stores reports whether out makes the key done.
func (r *request) stores(out wire.Output) bool {
	// A client follows these with the same key and body, and must be able to run at the new address.
	isRedirect := out.Status == http.StatusTemporaryRedirect || out.Status == http.StatusPermanentRedirect
	return r.keyed && !out.Miss && !isRedirect && !r.nested.Load() && !r.discarded.Load() &&
		(out.Status < 400 || r.mayStoreFailure(out.Status)) && r.policy.ShouldStore(out.Status)
}

// mayStoreFailure reports false if storing this status would hide work that has
// begun: the steps that remain could never run, and nobody would learn of a job's result.
func (r *request) mayStoreFailure(status int) bool {
	if status >= 500 && r.steps.began() || r.mayOweJob() {
		return false
	}
	if halfDone, reached := r.steps.progress(); halfDone && !reached || r.policy.ShouldStore(status) && r.missedJob() {
		r.engine.config.Logger.Error("idemkit: a retry failed before it reached the steps or the job that its key has begun, so its response is not stored",
			"fix", "move checks whose answer can change into a step; see what the key has done with `idemkit show`",
			"status", status, r.claim.ID.attr())
		return false
	}
	return true
}

var errResponseTooLarge = errors.New("the response is past Config.MaxResponseBytes, or its stream failed")

func (r *request) fail(problem *Problem, err error) *Problem {
	r.abort(r.afterFailure(failed))
	r.notCommitted(err)
	return problem
}

// settle follows every handler, and ends an attempt that has not committed. out is
// nil if the handler panicked.
func (r *request) settle(out *wire.Output) {
	// An error that outer middleware has yet to render may become a 5xx.
	if r.rollBack() != nil || out == nil || out.Ending == wire.Passed && out.Err != nil {
		r.abort(r.afterFailure(failed))
	} else {
		r.abort(failed)
	}
}

// gaveUp ends the attempt of a handler that stopped because its context had ended.
func (r *request) gaveUp() { r.abort(r.afterFailure(timedOut)) }

// afterFailure is for a failure with no response to store. A policy that stores a 5xx
// promises no second run after one, so under it the key is left as a crash would leave it.
func (r *request) afterFailure(otherwise failure) failure {
	if r.policy.storesFailures() {
		return inDoubt
	}
	return otherwise
}
