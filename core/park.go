package core

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/idemkit/idemkit/internal/payload"
)

// This file is how work stops for a person to decide, or asks for a longer wait.

// maxReasonBytes is how much of the text given to [Park] is kept.
const maxReasonBytes = 2048

// Park wraps an error of a [Job]'s, or of a [Step]'s, to say that trying again cannot
// help and a person must look now. The job is parked at once, and so is the key of a
// plain step. The result matches both err and [ErrOutcomeUnknown].
//
// The first 2,048 bytes of err's text are kept for the operator as the reason, sealed
// and purged as an input is. No other error's text is stored.
func Park(err error) error {
	if err == nil {
		err = errors.New("core.Park was given no reason")
	}
	return &parkRequest{err}
}

type parkRequest struct{ cause error }

func (p *parkRequest) Error() string   { return p.cause.Error() }
func (p *parkRequest) Unwrap() []error { return []error{p.cause, ErrOutcomeUnknown} }

// RetryAfter wraps an error of a [Job]'s, so that [Engine.Finish] tries that job no
// sooner than d from now, as when a provider asks for a pause. It moves no deadline,
// and a client's retry need not wait. The result matches err.
func RetryAfter(err error, d time.Duration) error {
	if err == nil {
		err = fmt.Errorf("idemkit: the job asked to be tried again after %v", d)
	}
	return &waitRequest{err, min(d, maxRetention)}
}

type waitRequest struct {
	error
	wait time.Duration
}

func (w *waitRequest) Unwrap() error { return w.error }

// parking is why a record is to be parked when its attempt ends.
type parking struct {
	reason string
	// fromApp says that the reason is the app's own text, which may hold a customer's data.
	fromApp bool
	// excuses says that an operator's retry accepts the changed code.
	excuses bool
}

var errParked = fmt.Errorf("%w: it is parked, and waits for `idemkit retry` or `idemkit cancel`", ErrOutcomeUnknown)

// halt keeps the attempt from starting any step or storing any result, whatever the app makes of err. It returns err.
func (a *attempt) halt(err error) error {
	a.halted.CompareAndSwap(nil, &err)
	a.discarded.Store(true)
	return err
}

// haltError returns the first error that was given to halt, if any.
func (a *attempt) haltError() error {
	if err := a.halted.Load(); err != nil {
		return *err
	}
	return nil
}

// haltAndPark is halt for an attempt whose record is also to be parked.
func (a *attempt) haltAndPark(p parking) error {
	a.parking.CompareAndSwap(nil, &p)
	return a.halt(fmt.Errorf("%w: %s", ErrOutcomeUnknown, p.reason))
}

// heedPark acts on an error of the app's that came from [Park].
func (a *attempt) heedPark(err error) {
	if request, asked := errors.AsType[*parkRequest](err); asked {
		text := request.Error()
		text = strings.ToValidUTF8(text[:min(len(text), maxReasonBytes)], "")
		a.parking.CompareAndSwap(nil, &parking{reason: text, fromApp: true})
		_ = a.halt(request)
	}
}

// park leaves the record for a person. The attempt holds it, and has no open transaction.
func (a *attempt) park(p parking) {
	e, id := a.engine, a.claim.ID
	reason, why := payload.Encode(payload.Reason, []byte(p.reason), []byte(payload.ReasonBinding)), p.reason
	if p.fromApp {
		reason, why = e.ring.Seal(reason, id.place(), []byte(payload.ReasonBinding)), "its code called core.Park"
	}
	var err error
	what, attrs := "a key", []any{id.attr()}
	switch {
	case a.job != nil:
		if err = a.parkJob(string(reason)); err == nil {
			what, attrs = "a job", append(attrs, "attempts", a.job.schedule.Load().Attempts)
		}
	case e.keyStore != nil:
		err = e.keyStore.ParkKey(a.detached, a.claim, string(reason))
	default: // Each retry meets the same refusal, so the key stays half done.
		e.config.Logger.Error("idemkit: a key cannot go on: "+why, "fix", "see what its steps did; only a core.KeyStore can park it", id.attr())
		return
	}
	if err != nil {
		a.event.Err = err
		e.outage("work that needs a person could not be parked, so it may be tried again", fixTheCause, id, err)
		return
	}
	if p.excuses {
		a.excuse()
	}
	a.event.Outcome, a.event.Code = Parked, CodeOutcomeUnknown
	e.config.Logger.Error("idemkit: "+what+" is parked: "+why,
		append(attrs, "fix", "see what its steps did with `idemkit show`, then `idemkit retry` or `idemkit cancel`")...)
}
