package core

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/idemkit/idemkit/internal/ownertoken"
	"github.com/idemkit/idemkit/internal/payload"
	"github.com/idemkit/idemkit/internal/testhook"
)

// attempt is one try at a key: the state machine. A request (http.go), [Do] and
// a [Job] are its callers, and this file reads as the diagram does.
//
//	begin -> run | replay | still running | reused | outcome unknown | gone | unavailable
//	a run may save its steps, and ends in commit or abort
//
//	(none) --claim--> running --commit--> done --retention--> (none)
//	                     |--abort, and nothing had begun--> (none)
//	                     '--abort after a step began, or the owner died--> abandoned --retention--> (none)
//	                                                                          |--same request, if that is safe--> running
//	                                                                          '--park--> parked, until an operator decides
//
// An attempt that never begins has no key. It still has transactions and steps,
// and stores nothing.
type attempt struct {
	work     // its context, and its own transaction
	engine   *Engine
	detached context.Context // without cancellation, for the store
	request  *request        // nil for Do and jobs

	// job is set for an attempt at a [Job].
	job *jobAttempt

	keyed bool
	// fingerprint is the bid's, before any secret has keyed it.
	fingerprint [32]byte
	claim       Claim
	lease       lease
	held        bool // the key is ours, and the run has yet to commit or abort
	steps       steps
	// discarded forbids a commit; see [Discard].
	discarded atomic.Bool
	// halted is why the attempt may store no result, and parking why its record is to be parked.
	halted  atomic.Pointer[error]
	parking atomic.Pointer[parking]

	event     Event
	storeTime atomic.Int64
	ended     atomic.Bool
}

// verdict is what begin tells its caller to do.
type verdict uint8

const (
	verdictRun verdict = iota
	verdictReplay
	verdictRunning
	verdictReused
	verdictUnknown     // parked, or abandoned and not safe to run again
	verdictGone        // done, with nothing to replay
	verdictCancelled   // by an operator, or withdrawn
	verdictUnavailable // event.Err says why
)

// bid is what a caller asks begin for.
type bid struct {
	id          ID
	fingerprint [32]byte
	route       string
	retention   time.Duration // zero for the policy's
	// kind is that of the payload which this caller commits, and can replay.
	kind payload.Kind
	// listed is set by [Engine.Finish], which has no request to compare. It takes this
	// record over as it was listed, or not at all.
	listed *JobRecord
}

// begin claims the key, or says what stands in the way. For a replay it returns
// the stored content. left reports that the caller has stopped waiting.
func (a *attempt) begin(b bid, left func() bool) (v verdict, content []byte) {
	config := &a.engine.config
	a.keyed, a.fingerprint = true, b.fingerprint
	a.claim = Claim{
		ID: b.id, Fingerprint: a.engine.ring.Fingerprint(b.fingerprint, b.id.place()),
		Lease: config.Lease, Retention: cmp.Or(b.retention, config.Policy.Retention), Recovery: config.recovery(),
		// A claim may be lost with the power only if the handler's writes are lost with it.
		// The key that runs a job has its own claim on disk already.
		Durable: config.RefuseAbandoned || !config.Atomic && a.job == nil,
	}
	if a.engine.ring == nil {
		a.claim.Route = b.route
	}
	if b.listed != nil {
		a.claim.Replaces, a.claim.Fingerprint = b.listed.Owner, b.listed.Fingerprint
		return a.try(b)
	}

	// The wait polls, because the running attempt may be in another process.
	var deadline time.Time
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		if v, content = a.try(b); v != verdictRunning {
			return v, content
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(config.Wait)
		}
		if time.Until(deadline) <= 0 {
			return v, nil
		}
		select {
		case <-a.Done():
		case <-time.After(min(pause, time.Until(deadline))):
		}
		if a.Err() != nil || left() {
			return v, nil
		}
	}
}

// try makes one claim, and a second to take over if the same work was abandoned.
func (a *attempt) try(b bid) (verdict, []byte) {
	claim := a.claim
	if ownertoken.InUse(claim.Replaces) { // Its lease has run out, but it is running here.
		return verdictRunning, nil
	}
	claim.Owner = ownertoken.New()
	defer func() {
		if !a.held {
			ownertoken.Retire(claim.Owner)
		}
	}()
	for {
		start := time.Now()
		record, err := a.engine.config.Store.Claim(a.detached, claim)
		a.timeStore(start)
		switch {
		case err != nil:
			return a.cannotClaim(err), nil
		case record.State == Claimed:
			return a.run(claim), nil
		case b.listed != nil: // Another attempt has come first.
			return verdictRunning, nil
		case record.State == Done:
			return a.replay(b, record)
		case record.State == Running, ownertoken.InUse(record.Owner), record.Owner == claim.Replaces:
			return verdictRunning, nil // even for different work: the first may yet free the key
		}
		if v, same := a.compare(b, record); !same {
			return v, nil
		}
		if a.job == nil { // A job is always taken over, if only to be parked.
			if v := a.judgeAbandoned(&claim, record.Owner); v != verdictRun {
				return v, nil
			}
		}
		// The fingerprint keeps its form, which says what secret the steps so far need.
		claim.Replaces, claim.Fingerprint = record.Owner, record.Fingerprint
	}
}

// run takes up a claim that was granted.
func (a *attempt) run(claim Claim) verdict {
	a.claim = claim
	a.lease.hold(a.engine, &a.claim)
	a.held = true
	v := verdictRun
	if err := a.engine.backlog.admit(); err != nil {
		v = a.cannotClaim(err)
	} else if claim.Replaces != 0 && a.job == nil { // A job has resumeJob.
		v = a.resumeKey()
	}
	if v != verdictRun {
		a.abort(failed)
		return v
	}
	a.event.Outcome, a.event.Resumed = Ran, claim.Replaces != 0
	testhook.Reach(testhook.AfterClaim)
	return verdictRun
}

// replay judges a done record.
func (a *attempt) replay(b bid, record Record) (v verdict, content []byte) {
	if record.Cancelled && record.Fingerprint == [32]byte{} { // withdrawn
		return verdictCancelled, nil
	}
	if len(record.Response) > 0 { // Opening comes first: it also vouches for the stored fingerprint.
		var err error
		if content, err = a.open(record.Response, b.kind, record.Fingerprint, record.Fingerprint[:]); err != nil {
			return a.unreadable(err), nil
		}
	} else if record.Fingerprint == [32]byte{} { // purged
		return verdictGone, nil
	}
	if v, same := a.compare(b, record); !same {
		return v, nil
	}
	if record.Cancelled {
		return verdictCancelled, nil
	}
	if len(record.Response) == 0 {
		return verdictGone, nil
	}
	a.event.Outcome = Replayed
	return verdictReplay, content
}

// compare reports whether record is of the same work as b, and otherwise the verdict.
func (a *attempt) compare(b bid, record Record) (v verdict, same bool) {
	if record.Fingerprint == a.claim.Fingerprint {
		return v, true
	}
	same, err := a.engine.ring.Matches(record.Fingerprint, b.fingerprint, b.id.place())
	if err != nil {
		return a.unreadable(err), false
	}
	return verdictReused, same
}

// saveStep stores a step's result, in one commit with the step's transaction.
func (a *attempt) saveStep(step *work, name string, result []byte) error {
	defer a.timeStore(time.Now())
	if !a.keyed {
		return step.tx.commitWithoutRecord()
	}
	stored := a.engine.seal(a.claim.ID, payload.Step, result, a.steps.seed().StepBinding(name))
	if !step.tx.used() {
		return a.engine.stepStore.SaveStep(a.detached, a.claim, name, stored)
	}
	return step.tx.commit(func(tx Transaction) error {
		withSteps, ok := tx.(StepTransaction)
		if !ok {
			return errors.Join(errNoStepTransaction, tx.Rollback())
		}
		return withSteps.CommitStep(a.claim, name, stored)
	})
}

// commit makes the key done, in one commit with the attempt's transaction. An
// empty payload leaves nothing to replay. After an error the caller must abort.
//
// With no transaction a failed save is no error: the work is done, and the
// lease keeps the key while the save is retried.
func (a *attempt) commit(plain []byte) error {
	a.close()
	defer a.timeStore(time.Now())
	stored := a.engine.ring.Seal(plain, a.claim.ID.place(), a.claim.Fingerprint[:])
	testhook.Reach(testhook.BeforeCommit)
	switch {
	case !a.keyed:
		return a.tx.commitWithoutRecord()
	case a.tx.used():
		if err := a.tx.commit(func(tx Transaction) error { return tx.Commit(&a.claim, stored) }); err != nil {
			return err
		}
		a.lease.stop()
	default:
		if err := a.lease.save(a.detached, stored); err != nil {
			a.event.Outcome, a.event.Err = SaveFailed, err
		}
	}
	a.held = false
	testhook.Reach(testhook.AfterCommit)
	if a.event.Outcome == Ran && a.event.Resumed {
		a.event.Outcome = TakenOver
	}
	return nil
}

// failure is how an attempt ended without a commit.
type failure uint8

const (
	// failed is an ending after which the policy lets the key run again.
	failed failure = iota
	// timedOut is also one, but the handler may have had an effect, so [Rerun] tells the next.
	timedOut
	// inDoubt leaves the key as a crash would.
	inDoubt
)

// abort rolls back and stores nothing. It frees the key, unless this run or an
// earlier one may have had an effect: then the key is abandoned, or parked. It does
// nothing after a commit, and is safe even if a commit landed unseen, because it
// touches only a running record.
func (a *attempt) abort(how failure) {
	a.close()
	_ = a.rollBack() // On SQLite the writes below would wait behind it.
	if !a.held {
		return
	}
	a.held, a.event.Outcome = false, Freed
	parking := a.parking.Load()
	switch owed := a.job != nil && a.job.ran && a.job.owed(); {
	case parking != nil:
		a.park(*parking)
	case owed && a.engine.config.RefuseAbandoned:
		a.park(interrupted)
	case owed:
		a.scheduleNext()
	}

	recovery := a.claim.Recovery
	if how != inDoubt && recovery == RecoverByHand && !a.engine.config.RefuseAbandoned {
		recovery = RecoverByRerun
	}
	keep := parking != nil || a.claim.Replaces != 0 || a.steps.began() || how == inDoubt
	if recovery != a.claim.Recovery && !a.steps.began() && (keep || how == timedOut) {
		keep = a.markRerunnable() || keep
	} else if how == timedOut {
		keep = true
	}
	if keep {
		a.event.HalfDone, _ = a.steps.progress()
		a.saveJobNotes()
		defer a.timeStore(time.Now())
		a.lease.abandon(a.detached, recovery)
	} else {
		defer a.timeStore(time.Now())
		a.lease.free(a.detached)
	}
}

// detach gives up on a run that is still going, and so may yet take effect. The
// key stays held until its lease runs out.
func (a *attempt) detach() {
	if a.held {
		a.held, a.event.Outcome = false, Freed
		a.lease.stop()
	}
}

// rollBack undoes the attempt's own transaction. An error means that it was
// lost on the way or never began, so the run's answer cannot be trusted.
func (a *attempt) rollBack() error {
	if !a.tx.used() {
		return nil
	}
	defer a.timeStore(time.Now())
	return a.tx.rollBack()
}

// close refuses the run any further step or use of its transaction.
func (a *attempt) close() {
	a.steps.close(errStepLate)
	a.tx.close()
}

// seal returns a payload for the record id, encrypted if the engine has secrets.
func (e *Engine) seal(id ID, kind payload.Kind, content, binding []byte) []byte {
	return e.ring.Seal(payload.Encode(kind, content, binding), id.place(), binding)
}

// open checks a stored payload of a record with this fingerprint, and returns its content.
func (a *attempt) open(stored []byte, want payload.Kind, fingerprint [32]byte, binding []byte) ([]byte, error) {
	return a.engine.ring.Open(stored, want, payload.IsKeyed(fingerprint), a.claim.ID.place(), binding)
}
