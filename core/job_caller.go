package core

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/idemkit/idemkit/internal/payload"
	"github.com/idemkit/idemkit/internal/testhook"
)

// This file is [Job.Run] from its caller's side.
//
// A job has a record of its own, whose key is its name and its caller's key. So a
// retry finds the job even if the caller's record has expired.

// jobNote is what an attempt has learned of a job that it runs.
type jobNote struct {
	id ID
	// exists says that the job is owed, or has ended.
	exists bool
	// mayBeOwed is cleared once Run knows that nothing is left to do.
	mayBeOwed bool
	// running is set until Run returns, since the handler may answer without waiting for it.
	running bool
	result  []byte
}

// noRequest is the fingerprint of a job that was queued, or run by a request with no key.
var noRequest = sha256.Sum256([]byte("job"))

var (
	errJobExpired = errors.New("it ended longer ago than the policy's Retention")
	// The outer job never expires, so it could outlast the inner one's record and run that again.
	errRunInJob = errors.New("it cannot run inside another job: queue it there, or call its steps there")
	// Only an engine that has jobs looks for them before it stores a failed response.
	errRunOtherEngine = errors.New("this request or core.Do has another engine: define the job on that one too, with core.NewJob")
)

// runAsStep returns the job's result, as JSON.
func (j *job) runAsStep(ctx context.Context, input []byte, fn jobFunc) (result []byte, err error) {
	caller, err := admitStep(ctx, j.name)
	if err != nil {
		return nil, j.wrap(err)
	}
	defer func() { caller.leaveStep(j.name, result != nil) }()
	switch {
	case caller.job != nil:
		return nil, j.wrap(errRunInJob)
	case caller.engine != j.engine:
		return nil, j.wrap(errRunOtherEngine)
	}
	stopsAfter := testhook.ReachStep(caller.detached, j.name)
	b, note, err := caller.findJob(j.name)
	if err != nil {
		return nil, j.wrap(err)
	}
	note.mayBeOwed = len(note.result) == 0
	note.running = true
	caller.steps.setNote(j.name, note)
	defer func() {
		note.running = false
		caller.steps.setNote(j.name, note)
	}()
	if note.mayBeOwed {
		a := j.newAttempt(ctx, input, fn)
		a.steps.journal.snapshot = caller.steps.snapshot()
		err = j.runOrReplay(a, b, &note)
		if a.haltError() != nil || errors.Is(err, errParked) {
			return nil, caller.halt(err)
		}
	}
	switch {
	case errors.Is(err, testhook.ErrStopped), err == nil && stopsAfter:
		return nil, j.wrap(caller.stop())
	case err != nil:
		return nil, err
	case note.mayBeOwed: // The job called Discard, which reaches its caller as that of a step does.
		caller.discarded.Store(true)
	}
	return note.result, nil
}

// findJob returns the bid for the record of a's job of this name, and what earlier
// attempts have noted of it. For a key it also writes the job into the journal.
func (a *attempt) findJob(name string) (b bid, note jobNote, err error) {
	b = bid{id: a.claim.ID, fingerprint: a.fingerprint, retention: a.claim.Retention, kind: payload.Result}
	if !a.keyed {
		b.id.Key, b.fingerprint = a.steps.seed().Key(payload.SeedName), noRequest // random, and the same for each Run
		b.id.Key = payload.JobKey(name, b.id.Key)
		b.id.Scope, err = a.scope()
		return b, jobNote{id: b.id}, err
	}
	b.id.Key = payload.JobKey(name, b.id.Key)
	note.id = b.id
	if err := a.reach(landmark{payload.RanJob, name}, false); err != nil {
		return b, note, err
	}
	if a.claim.Replaces != 0 {
		note.result, err = a.loadStep(name, payload.JobNote, []byte(b.id.Key))
	}
	found := a.steps.snapshot().find(b.id)
	note.exists = note.result != nil || a.steps.notes()[name].exists || found.Owed || found.State == Done
	return b, note, err
}

func (s *steps) snapshot() *Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.journal.snapshot
}

// scope returns the hash of a's caller, under which a purge finds that caller's
// jobs. A request with no key has not been asked for its scope before.
func (a *attempt) scope() (ScopeHash, error) {
	if a.keyed || a.request == nil {
		return a.claim.ID.Scope, nil
	}
	a.steps.mu.Lock() // keeps the request from ending, and the router from reusing it
	defer a.steps.mu.Unlock()
	if a.steps.closed != nil {
		return ScopeHash{}, a.steps.closed
	}
	return HashScope(a.request.x.Scope()), nil
}

// runOrReplay makes an attempt at the job unless it has ended, and brings note up to date.
func (j *job) runOrReplay(a *attempt, b bid, note *jobNote) (err error) {
	defer a.end()
	v, stored := a.begin(b, func() bool { return false })
	switch v {
	case verdictRun:
	case verdictReplay:
		note.exists, note.mayBeOwed, note.result = true, false, stored
		return nil
	case verdictGone, verdictCancelled:
		note.exists, note.mayBeOwed = true, false
		return j.wrap(a.refuseCall(v))
	case verdictReused: // The job is another request's, which this key must not keep from coming back.
		note.exists = false
		return j.wrap(a.refuseCall(v))
	default:
		return j.wrap(a.refuseCall(v))
	}

	defer func() { // also after a panic
		a.abort(failed) // If that parks the job, it is owed even though it has begun no step.
		note.exists = note.exists || a.job.owed() || a.job.committed
		if a.job.ran {
			note.mayBeOwed = a.job.owed() && !a.job.committed
		}
	}()
	if a.claim.Replaces != 0 {
		if err := a.resumeJob(nil); err != nil {
			return j.wrap(err)
		}
	}
	if note.exists && !a.job.owed() { // Retries have kept the caller's record for longer than the job's.
		a.dropClaim()
		note.mayBeOwed = false
		return j.wrap(fmt.Errorf("%w: %w", a.refuseCall(verdictGone), errJobExpired))
	}
	note.result, err = a.runJob()
	return err
}

func (s *steps) setNote(name string, note jobNote) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.jobs == nil {
		s.jobs = map[string]jobNote{}
	}
	s.jobs[name] = note
}

func (s *steps) notes() map[string]jobNote {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.jobs)
}

// saveJobNotes records under an abandoned key that its jobs ran, with the results that
// it has. Each retry keeps the key for longer, so the key may outlast a job's record,
// and a late retry must not run that job again.
func (a *attempt) saveJobNotes() {
	for name, note := range a.steps.notes() {
		if !note.exists {
			continue
		}
		if note.mayBeOwed {
			note.result = nil // It was discarded.
		}
		stored := a.engine.seal(a.claim.ID, payload.JobNote, note.result, []byte(note.id.Key))
		if err := a.saveAmongSteps(name, stored); !isFinal(err) {
			a.engine.outage("a key could not note the job that it ran", fixTheCause, a.claim.ID, err)
		}
	}
}

// mayOweJob reports whether a job that this attempt ran may be unfinished.
func (a *attempt) mayOweJob() bool {
	for _, note := range a.steps.notes() {
		if note.mayBeOwed {
			return true
		}
	}
	return false
}

// missedJob reports whether an earlier attempt with this key may have run a job
// that this one has not reached. That can be so for a new record too: a job that
// is owed outlasts the record of its caller.
func (a *attempt) missedJob() bool {
	if !a.engine.jobs.inUse.Load() && a.claim.Replaces == 0 {
		return false
	}
	a.steps.mu.Lock()
	defer a.steps.mu.Unlock()
	if err := a.loadSnapshot(); err != nil {
		a.engine.outage("the jobs of a key could not be read, so its failed response is not stored", fixTheCause, a.claim.ID, err)
		return true
	}
	return slices.ContainsFunc(a.steps.journal.snapshot.jobs(), func(job Found) bool {
		return !a.steps.journal.reached[landmark{payload.RanJob, job.ID.Job()}]
	})
}
