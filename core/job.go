package core

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	mathrand "math/rand/v2"
	"reflect"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/idemkit/idemkit/internal/payload"
	"github.com/idemkit/idemkit/internal/txctx"
)

// This file is a job as the app sees it. job_caller.go is what a request or Do
// knows of the jobs that it runs, job_attempt.go is one try at a job, and
// finish.go makes the tries that no caller asks for.

var (
	errNoJobStore       = errors.New("the store keeps no jobs: it lacks the methods of core.JobStore, which a wrapper must pass on")
	errNoJobTransaction = errors.New("the store's transaction lacks QueueJob, of core.JobTransaction")
	errQueueNotAtomic   = errors.New("it is queued in a transaction, so it needs an engine with Config.Atomic set")
	errQueueOutside     = errors.New("it is queued in the transaction of its context, which core.Outside leaves: pass the request's own context")
	errQueueOtherStore  = errors.New("its engine has another store than this request's transaction: give both engines the same one")
)

// Job is a function with a name and a stored input, so that the server can finish
// it when its caller has gone. It is safe for concurrent use.
type Job[I, O any] struct {
	job
	fn func(ctx context.Context, input I) (O, error)
}

// jobFunc runs the app's function, from JSON to JSON.
type jobFunc func(ctx context.Context, input []byte) (result []byte, err error)

// job is a [Job] without its types.
type job struct {
	engine    *Engine
	name      string
	forFinish jobFunc
	// queued wakes Finish.
	queued chan struct{}
}

// NewJob defines a job. Call it at start-up, in every process that is to finish
// jobs of this name, and run [Engine.Finish] there. It panics on a name that is
// empty, that the engine has already, or that could not be a step's.
//
// Inside fn, [Step], [Tx], a store's JoinedDB and [Job.Queue] work as in [Do], and
// fn's own writes commit with its result. After an error fn runs again, so return
// a final "no", such as a declined card, as a result.
//
// Only the input reaches a later attempt: put the account in it, not in the
// context. To change a job, keep its name, put a version in its input, and branch on
// that. A step may be added at the end; work that meets any other change is parked.
//
// Each attempt's context ends after [Config.JobTimeout]. fn can wrap its error in
// [Park] or [RetryAfter].
func NewJob[I, O any](engine *Engine, name string, fn func(ctx context.Context, input I) (O, error)) *Job[I, O] {
	switch {
	case engine == nil || fn == nil:
		panic("idemkit: core.NewJob needs a function, and an engine from core.New")
	case name == "" || utf8.RuneCountInString(name) > maxStepName || strings.Contains(name, payload.JobSeparator):
		panic(fmt.Sprintf("idemkit: core.NewJob needs a name of 1 to %d characters, none of them U+001F, not %.64q", maxStepName, name))
	}
	j := &Job[I, O]{job{engine: engine, name: name, queued: make(chan struct{}, 1)}, fn}
	j.forFinish = func(ctx context.Context, stored []byte) ([]byte, error) {
		input, err := j.decodeInput(stored)
		if err != nil {
			return nil, err
		}
		_, encoded, err := j.call(ctx, input)
		return encoded, err
	}
	if !engine.jobs.add(&j.job) {
		panic(fmt.Sprintf("idemkit: core.NewJob: this engine has a job named %q already", name))
	}
	return j
}

// Run runs the job now, for the request or [Do] that ctx belongs to. To that caller
// it is a [Step] named after the job, with a step's rules: a retry gets the stored
// result, whoever finished the job, and an error from fn is returned as it is.
//
// The input is stored as JSON before the job's first step runs, and every attempt
// gets that stored input. From then on the job is owed, even for a request with no
// key: [Engine.Finish] tries it until it succeeds or is parked. So a client that
// was told 503 may still get its order. While the job is owed, no response from
// status 400 up is stored. A Run that fails before any step leaves nothing behind.
//
// Put all that the request does into its one job. A job outlasts its caller's key,
// so a very late retry repeats the code before Run, and nothing finishes what
// comes after. The caller must be of the job's engine, and not itself a job.
//
// In place of a result it can return [ErrRunning] after [Config.Wait],
// [ErrCancelled], [ErrResultGone], [ErrReused] and [ErrUnavailable]. It returns
// [ErrOutcomeUnknown] if the job is parked, or if the key began another job or plain
// steps that this attempt has not come to. No response is stored after that.
func (j *Job[I, O]) Run(ctx context.Context, input I) (O, error) {
	var zero, result O
	input, encoded, err := j.encodeInput(input)
	if err != nil {
		return zero, err
	}
	ran := false
	stored, err := j.runAsStep(ctx, encoded, func(ctx context.Context, storedInput []byte) (encodedResult []byte, err error) {
		if !bytes.Equal(storedInput, encoded) {
			if input, err = j.decodeInput(storedInput); err != nil {
				return nil, workFrom(ctx).attempt.halt(err)
			}
		}
		ran = true
		result, encodedResult, err = j.call(ctx, input)
		return encodedResult, err
	})
	if err != nil {
		return zero, err
	}
	if !ran {
		if result, err = decodeStored[O]("result", stored); err != nil {
			return zero, workFrom(ctx).attempt.halt(j.wrap(err))
		}
	}
	return result, nil
}

// call runs fn, and returns its result as a retry will see it, and as it is stored.
func (j *Job[I, O]) call(ctx context.Context, input I) (result O, encoded []byte, err error) {
	if result, err = j.fn(ctx, input); err != nil {
		return result, nil, err
	}
	result, encoded, err = roundTrip("result", result, j.engine.config.MaxResponseBytes)
	return result, encoded, j.wrap(err)
}

// Queue adds a job to the transaction of ctx, which it begins as [Tx] does: the
// job is owed if that commits, and otherwise never runs. [Engine.Finish] starts it
// within a second, or at once on this engine. Each call queues another job, and
// they run in no particular order. It needs [Config.Atomic].
//
// One transaction queues at most 10,000 jobs, with 64 MiB of input. If a savepoint or a
// transaction of JoinedDB is open during Queue and then rolls back, the whole of ctx's
// work fails to commit: Queue cannot tell whether the job belonged to it.
func (j *Job[I, O]) Queue(ctx context.Context, input I) error {
	_, encoded, err := j.encodeInput(input)
	if err != nil {
		return err
	}
	return j.wrap(j.queue(ctx, encoded))
}

func (j *job) queue(ctx context.Context, input []byte) error {
	e, w := j.engine, workFrom(ctx)
	switch {
	case w == nil:
		return ErrNoRequest
	case !w.isAtomic():
		return errQueueNotAtomic
	case txctx.IsOutside(ctx):
		return errQueueOutside
	case !e.sharesStoreWith(w.attempt.engine):
		return errQueueOtherStore
	}
	scope, err := w.attempt.scope()
	if err != nil {
		return err
	}
	tx, err := w.jobTransaction(ctx)
	if err != nil {
		return err
	}
	id := ID{scope, payload.JobKey(j.name, rand.Text())}
	claim := Claim{
		ID: id, Fingerprint: e.ring.Fingerprint(noRequest, id.place()),
		Owner: mathrand.Int64() | 1, Retention: e.config.Policy.Retention,
	}
	if caller := w.attempt; caller.request == nil { // A Do or a job passes its own on.
		claim.Retention = caller.claim.Retention
	}
	if err := tx.QueueJob(claim, e.encodeJobOpening(id, payload.Opening{Seed: payload.NewSeed()}, input), Schedule{Left: e.config.FinishWithin}); err != nil {
		return err
	}
	AfterCommit(ctx, func(context.Context) {
		e.checkFinishRuns()
		select {
		case j.queued <- struct{}{}:
		default:
		}
	})
	return nil
}

func (e *Engine) sharesStoreWith(other *Engine) bool {
	return e == other || reflect.ValueOf(e.config.Store).Comparable() && e.config.Store == other.config.Store
}

// jobTransaction begins the work's transaction. If a user's store has wrapped
// that in a type that knows no jobs, it returns what our store has behind it.
func (w *work) jobTransaction(ctx context.Context) (JobTransaction, error) {
	open, err := w.tx.begin(ctx, w.attempt)
	if err != nil {
		return nil, err
	}
	if tx, ok := open.(JobTransaction); ok {
		return tx, nil
	}
	_, session := w.Transaction(ctx)
	if tx, ok := session.(JobTransaction); ok {
		return tx, nil
	}
	return nil, errNoJobTransaction
}

// UnfinishedJob is a job that is owed, as [Job.Unfinished] yields it.
type UnfinishedJob[I any] struct {
	// ID is what [Admin.Retry] and [Admin.Cancel] take.
	ID    ID
	Input I
	// Parked says that it waits for a person, and Reason says why.
	Parked bool
	Reason string
	// No attempt starts after Deadline.
	Started, Deadline time.Time
	Attempts          int
}

// Unfinished yields the jobs of this name that are owed, the parked ones too, in
// any order. One whose input cannot be read comes with an error, and the rest follow.
func (j *Job[I, O]) Unfinished(ctx context.Context) iter.Seq2[UnfinishedJob[I], error] {
	return func(yield func(UnfinishedJob[I], error) bool) {
		if err := j.engine.checkKeepsJobs(); err != nil {
			yield(UnfinishedJob[I]{}, j.wrap(err))
			return
		}
		for record, err := range j.engine.jobStore.OwedJobs(ctx, j.name) {
			if err != nil {
				yield(UnfinishedJob[I]{}, j.wrap(storeError(err)))
				return
			}
			if !yield(j.describe(record)) {
				return
			}
		}
	}
}

func (j *Job[I, O]) describe(record JobRecord) (UnfinishedJob[I], error) {
	now, schedule := time.Now(), record.Schedule
	described := UnfinishedJob[I]{
		ID: record.ID, Parked: schedule.Parked, Attempts: schedule.Attempts,
		Started: now.Add(-schedule.Age), Deadline: now.Add(schedule.Left),
	}
	if schedule.Parked { // A reason that cannot be read must not hide the input.
		reason, _ := j.engine.ring.Open([]byte(schedule.Reason), payload.Reason, false, record.ID.place(), []byte(payload.ReasonBinding))
		described.Reason = string(reason)
	}
	opening, err := payload.DecodeOpening(record.Seed, record.ID.place())
	if err != nil {
		return described, j.wrap(err)
	}
	input, err := j.engine.openJobInput(record.ID, record.Fingerprint, opening)
	if err != nil {
		return described, j.wrap(err)
	}
	described.Input, err = j.decodeInput(input)
	return described, err
}

// encodeInput returns input as every attempt will see it, and as it is stored.
func (j *Job[I, O]) encodeInput(input I) (decoded I, encoded []byte, err error) {
	if err = j.engine.checkKeepsJobs(); err == nil {
		decoded, encoded, err = roundTrip("input", input, j.engine.config.MaxResponseBytes)
	}
	return decoded, encoded, j.wrap(err)
}

func (j *Job[I, O]) decodeInput(stored []byte) (I, error) {
	input, err := decodeStored[I]("input", stored)
	return input, j.wrap(err)
}

func (e *Engine) checkKeepsJobs() error {
	if e.jobStore == nil {
		return fmt.Errorf("%T: %w", e.config.Store, errNoJobStore)
	}
	return nil
}

// wrap names the job in an error of ours. It returns nil for nil.
func (j *job) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("idemkit: job %.64q: %w", j.name, err)
}
