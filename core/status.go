package core

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/idemkit/idemkit/internal/ownertoken"
	"github.com/idemkit/idemkit/internal/payload"
)

// KeyState is what became of a key, as its client needs to know it.
type KeyState string

const (
	// KeyUnknown means that there is no record of the key, or of a job that it ran: it
	// never came, or failed and was freed, or has expired. Its request may still be on its way.
	KeyUnknown KeyState = "unknown"
	// KeyRunning means that a request holds it.
	KeyRunning KeyState = "running"
	// KeyPending means that a job which it ran is owed, so the server will finish it.
	KeyPending KeyState = "pending"
	// KeyInterrupted means that it stopped on the way, and the same request resumes it.
	KeyInterrupted KeyState = "interrupted"
	// KeyParked means that a person must decide: the key or its job is parked, or its outcome is unknown.
	KeyParked KeyState = "parked"
	// KeyDone means that its response is stored, or that its job has finished and a retry gets the response.
	KeyDone KeyState = "done"
	// KeyCancelled means that it will not run.
	KeyCancelled KeyState = "cancelled"
)

// KeyStatus is what [Engine.Lookup] and [Engine.Withdraw] say of a key.
type KeyStatus struct {
	State KeyState `json:"state"`
	// Status and Location are those of the stored response, for a key that is done and has one.
	Status   int    `json:"status,omitempty"`
	Location string `json:"location,omitempty"`
}

// Lookup says what became of the key of an HTTP request. scope is what the adapter's
// Options.Scope returns for its caller. It runs nothing and writes nothing.
//
// It returns [ErrUnavailable] if the store fails, and [errors.ErrUnsupported] if the
// store is no [KeyStore].
func (e *Engine) Lookup(ctx context.Context, scope, key string) (KeyStatus, error) {
	id, snapshot, err := e.lookUp(ctx, scope, key)
	if err != nil {
		return KeyStatus{}, err
	}
	return e.statusOf(id, &snapshot)
}

// Withdraw makes sure that a key will not run, if it has not begun to: it is unknown,
// or was interrupted in atomic mode before any step. The state is then [KeyCancelled],
// on disk, and every request with the key gets 410 for the policy's Retention. In any
// other state it changes nothing, and returns that state. Its errors are [Engine.Lookup]'s.
//
// A withdrawn key has had no effect if the engine is atomic and the key is younger than
// the retention. Otherwise an attempt may have written and failed, or have expired.
func (e *Engine) Withdraw(ctx context.Context, scope, key string) (KeyStatus, error) {
	for {
		id, snapshot, err := e.lookUp(ctx, scope, key)
		if err != nil {
			return KeyStatus{}, err
		}
		status, err := e.statusOf(id, &snapshot)
		found := snapshot.find(id)
		rolledBack := status.State == KeyInterrupted && !found.HasSteps && len(snapshot.jobs()) == 0 &&
			(found.Recovery == RecoverAtomic || found.Recovery == "" && e.config.Atomic)
		if err != nil || status.State != KeyUnknown && !rolledBack {
			return status, err
		}
		claim := Claim{ID: id, Owner: ownertoken.New(), Replaces: found.Owner, Retention: e.config.Policy.Retention}
		err = e.keyStore.Withdraw(ctx, claim)
		ownertoken.Retire(claim.Owner)
		switch {
		case err == nil:
			return KeyStatus{State: KeyCancelled}, nil
		case !errors.Is(err, ErrClaimLost):
			return KeyStatus{}, storeError(err)
		case ctx.Err() != nil:
			return KeyStatus{}, storeError(ctx.Err())
		}
		// A request has come in between, so look again.
	}
}

// Result returns the result of this job for the key of the HTTP request that ran it,
// as [Engine.Lookup] takes that. It runs nothing. It returns [ErrNotFound] if the key
// has no such job, [ErrRunning] while the job is owed, and otherwise [Job.Run]'s errors.
func (j *Job[I, O]) Result(ctx context.Context, scope, key string) (O, error) {
	var zero O
	id, snapshot, err := j.engine.lookUp(ctx, scope, key)
	if err != nil {
		return zero, err
	}
	found := snapshot.find(ID{id.Scope, payload.JobKey(j.name, id.Key)})
	switch {
	case found.Cancelled, found.State != Done && snapshot.find(id).Cancelled:
		return zero, j.wrap(ErrCancelled)
	case found.Parked:
		return zero, j.wrap(errParked)
	case found.Owed, found.State == Running:
		return zero, j.wrap(ErrRunning)
	case found.State != Done:
		return zero, j.wrap(ErrNotFound)
	case len(found.Response) == 0:
		return zero, j.wrap(ErrResultGone)
	}
	stored, err := j.engine.openFound(found, payload.Result)
	if err != nil {
		return zero, j.wrap(err)
	}
	result, err := decodeStored[O]("result", stored)
	if err != nil {
		return zero, j.wrap(fmt.Errorf("%w: %w", ErrResultGone, err))
	}
	return result, nil
}

func (e *Engine) lookUp(ctx context.Context, scope, key string) (id ID, snapshot Snapshot, err error) {
	switch most := e.config.Policy.MaxKeyLength; {
	case e.keyStore == nil:
		return id, snapshot, fmt.Errorf("idemkit: %T lacks the methods of core.KeyStore, which a wrapper must pass on: %w", e.config.Store, errors.ErrUnsupported)
	case scope == "":
		return id, snapshot, errors.New("idemkit: the scope is empty: give what Options.Scope returns for the key's caller")
	case key == "" || utf8.RuneCountInString(key) > most || strings.ContainsFunc(key, unicode.IsControl): // Those of Do and jobs have one.
		return id, snapshot, fmt.Errorf("idemkit: a key has 1 to %d characters, none of them a control character", most)
	}
	id = ID{HashScope(scope), key}
	if snapshot, err = e.keyStore.LookUp(ctx, id); err != nil {
		return id, snapshot, storeError(err)
	}
	for i, found := range snapshot.Records {
		if found.State == Abandoned && ownertoken.InUse(found.Owner) {
			snapshot.Records[i].State = Running
		}
	}
	return id, snapshot, nil
}

func (e *Engine) statusOf(id ID, snapshot *Snapshot) (KeyStatus, error) {
	key := snapshot.find(id)
	status := KeyStatus{State: e.stateOf(key, snapshot.jobs())}
	if status.State != KeyDone || len(key.Response) == 0 {
		return status, nil
	}
	content, err := e.openFound(key, payload.Response)
	if err != nil {
		return KeyStatus{}, err
	}
	response, err := payload.ParseResponse(content)
	if err != nil {
		return KeyStatus{}, storeError(err)
	}
	status.Status = response.Status
	for _, field := range response.Header {
		if field.Name == "Location" && len(field.Values) > 0 {
			status.Location = field.Values[0]
		}
	}
	return status, nil
}

func (e *Engine) stateOf(key Found, jobs []Found) KeyState {
	anyJob := func(is func(Found) bool) bool { return slices.ContainsFunc(jobs, is) }
	switch {
	case key.State == Running:
		return KeyRunning
	case key.Parked, anyJob(func(job Found) bool { return job.Parked }):
		return KeyParked
	case anyJob(func(job Found) bool { return job.Owed || job.State == Running }):
		return KeyPending
	case key.Cancelled, anyJob(func(job Found) bool { return job.Cancelled }):
		return KeyCancelled
	case key.State == Abandoned && !e.config.resumes(key, len(jobs) > 0):
		return KeyParked
	case key.State == Done, anyJob(func(job Found) bool { return job.State == Done }):
		return KeyDone
	case key.State == Abandoned:
		return KeyInterrupted
	}
	return KeyUnknown
}

// openFound returns the content of a done record's payload.
func (e *Engine) openFound(found Found, kind payload.Kind) ([]byte, error) {
	content, err := e.ring.Open(found.Response, kind, payload.IsKeyed(found.Fingerprint), found.ID.place(), found.Fingerprint[:])
	if err != nil {
		e.unreadable(found.ID, err)
		return nil, storeError(err)
	}
	return content, nil
}
