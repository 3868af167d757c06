// Package groupcommit gathers the writes that reach a SQL store together, so that
// they share one commit.
package groupcommit

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/sqlstore"
)

const (
	// MaxWaiting bounds the claims, and the transactions, that wait for a store.
	MaxWaiting = 4096
	// A batch ends at either bound, so that one commit stays short.
	maxBatch      = 256
	maxBatchBytes = 8 << 20
	// patience is how long a claim waits for the writer before it asks a reader.
	// Asking first would cost every new key a read that finds nothing.
	patience = 5 * time.Millisecond
	// After quietAfter batches of one write, quietFor writes may go around the
	// queue; see [Queue.Pass].
	quietAfter, quietFor = 8, 32
)

// ErrOverloaded refuses work past [MaxWaiting].
var ErrOverloaded = errors.New("too many requests are waiting for the store")

// ErrStepTaken is the result of a [CommitStep] whose name has a payload already.
var ErrStepTaken = errors.New("idemkit: the record already has a step of this name")

// Kind is a method of [core.Store].
type Kind string

// The kinds. PostgreSQL's function knows them by these names.
const (
	Claim Kind = "claim"
	Renew Kind = "renew"
	Save  Kind = "save"
	Free  Kind = "free"
	// SaveStep and CommitStep differ on a name that is taken: see [ErrStepTaken].
	SaveStep   Kind = "save_step"
	CommitStep Kind = "commit_step"
	// SaveJob and QueueJob are those of [core.JobStore] and [core.JobTransaction].
	SaveJob  Kind = "save_job"
	QueueJob Kind = "queue_job"
	// LoadStep is only for SQLite's reader. Its payload is the Response of the result's Record.
	LoadStep Kind = "load_step"
)

// Write is one call to a [core.Store].
type Write struct {
	Kind     Kind
	Claim    core.Claim
	Digest   sqlstore.Digest
	Response []byte         // or a step's payload, or a job's seed
	Name     string         // of a step
	Schedule *core.Schedule // of a job
}

// NewWrite fills in the digest.
func NewWrite(kind Kind, c core.Claim, response []byte) Write {
	return Write{Kind: kind, Claim: c, Digest: sqlstore.DigestOf(c.ID), Response: response}
}

// NewJobWrite is NewWrite for the kinds SaveJob and QueueJob.
func NewJobWrite(kind Kind, c core.Claim, seed []byte, schedule core.Schedule) Write {
	write := NewWrite(kind, c, seed)
	write.Schedule = &schedule
	return write
}

// Result is the answer to a [Write].
type Result struct {
	Record core.Record
	// NeedsSync says that the answer rests on a commit that may not be on disk yet.
	NeedsSync bool
	Err       error
}

// Op is a [Write] in the queue. The writer fills in its Result.
type Op struct {
	Write
	Result
	done  chan struct{}
	timer *time.Timer
}

// Queue gathers writes for one writer, which commits as many at once as have
// arrived. It has no timer: a lone write goes at once.
type Queue struct {
	read func(Write) (Result, bool)
	ops  sync.Pool

	mu             sync.Mutex
	arrived        sync.Cond
	waiting, taken []*Op
	singles        int // batches of one, in a row
	passes         int // writes that may yet go around the queue
	closed         bool
}

// NewQueue returns an empty queue. If the writer can be held up, read answers a
// claim from the record that stands in its way, or reports that there is none.
func NewQueue(read func(Write) (Result, bool)) *Queue {
	q := &Queue{read: read}
	q.arrived.L = &q.mu
	q.ops.New = func() any { return &Op{done: make(chan struct{}, 1), timer: time.NewTimer(patience)} }
	return q
}

// Do queues w and waits for its result. Only a claim is refused for want of
// room: the other kinds end work that was admitted.
func (q *Queue) Do(w Write) Result {
	op := q.ops.Get().(*Op)
	defer func() {
		op.Write, op.Result = Write{}, Result{}
		q.ops.Put(op)
	}()
	op.Write = w
	canRead := w.Kind == Claim && q.read != nil
	if err := q.add(op); err != nil {
		if canRead && errors.Is(err, ErrOverloaded) {
			if result, found := q.read(w); found {
				return result
			}
		}
		return Result{Err: err}
	}
	if canRead {
		op.timer.Reset(patience)
		select {
		case <-op.done:
			op.timer.Stop()
			return op.Result
		case <-op.timer.C:
			if result, ok := q.answerEarly(op); ok {
				return result
			}
		}
	}
	<-op.done
	return op.Result
}

func (q *Queue) add(op *Op) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.closed:
		return core.ErrClosed
	case op.Kind == Claim && len(q.waiting) >= MaxWaiting:
		return ErrOverloaded
	}
	q.waiting = append(q.waiting, op)
	q.arrived.Signal()
	return nil
}

// answerEarly takes a waiting claim out of the queue if it cannot win: a record
// stands in its way, or a rival, an earlier claim on the same key, is ahead of it.
// It looks for the rival before it reads, so that a rival which commits in
// between is seen by the read.
func (q *Queue) answerEarly(op *Op) (Result, bool) {
	isRival := func(o *Op) bool {
		return o.Digest == op.Digest && o.Kind == Claim && o.Claim.Replaces == op.Claim.Replaces
	}
	q.mu.Lock()
	at := slices.Index(q.waiting, op)
	rival := at >= 0 && (slices.ContainsFunc(q.waiting[:at], isRival) || slices.ContainsFunc(q.taken, isRival))
	q.mu.Unlock()
	if at < 0 {
		return Result{}, false
	}
	result, found := q.read(op.Write)
	if !found {
		if !rival {
			return Result{}, false
		}
		result = Result{Record: core.Record{State: core.Running}}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if at = slices.Index(q.waiting, op); at >= 0 {
		q.waiting = slices.Delete(q.waiting, at, at+1)
	}
	return result, at >= 0
}

// Wait blocks until there is work. It reports false once the queue is closed and empty.
func (q *Queue) Wait() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.waiting) == 0 && !q.closed {
		q.arrived.Wait()
	}
	// Yielding lets the goroutines that are ready to run add their writes to this
	// batch, for as long as more arrive. On an idle machine it takes no time.
	for seen := 0; seen < len(q.waiting) && len(q.waiting) < maxBatch; {
		seen = len(q.waiting)
		q.mu.Unlock()
		runtime.Gosched()
		q.mu.Lock()
	}
	return len(q.waiting) > 0 || !q.closed // answerEarly may have emptied the queue meanwhile.
}

// Pass reports whether the caller may commit one write itself, because the latest
// batches each held a single write. That leave runs out, and must be earned
// again: on one processor, writes that go around the queue never overlap, so
// only the queue can show that the load has grown.
func (q *Queue) Pass() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed || q.passes == 0 || len(q.waiting) > 0 {
		return false
	}
	q.passes--
	return true
}

// Take returns the next batch. It is empty if every waiting claim was answered early.
func (q *Queue) Take() []*Op {
	q.mu.Lock()
	defer q.mu.Unlock()
	for size := 0; len(q.taken) < min(len(q.waiting), maxBatch) && size < maxBatchBytes; {
		op := q.waiting[len(q.taken)]
		q.taken, size = append(q.taken, op), size+len(op.Response)
	}
	q.waiting = slices.Delete(q.waiting, 0, len(q.taken))
	if q.singles++; len(q.taken) > 1 {
		q.singles, q.passes = 0, 0
	} else if q.singles >= quietAfter {
		q.passes = quietFor
	}
	return q.taken
}

// Finish hands the batch's results to their callers.
func (q *Queue) Finish() {
	q.mu.Lock()
	defer q.mu.Unlock()
	Answer(q.taken)
	q.taken = q.taken[:0]
}

// FinishSynced is Finish for the results that need no sync. It returns the
// other ops, which the caller must pass to [Answer].
func (q *Queue) FinishSynced() (unsynced []*Op) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, op := range q.taken {
		if op.NeedsSync {
			unsynced = append(unsynced, op)
		} else {
			op.done <- struct{}{}
		}
	}
	q.taken = q.taken[:0]
	return unsynced
}

// FailWaiting answers all that waits with err, when the database is out of reach.
func (q *Queue) FailWaiting(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	Fail(q.waiting, err)
	Answer(q.waiting)
	q.waiting = q.waiting[:0]
}

// Close refuses new writes. The writer still gets those that wait.
func (q *Queue) Close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.arrived.Signal()
}

// Answer hands the results of ops to their callers.
func Answer(ops []*Op) {
	for _, op := range ops {
		op.done <- struct{}{}
	}
}

// Fail makes err the result of each of ops.
func Fail(ops []*Op, err error) {
	for _, op := range ops {
		op.Result = Result{Err: err}
	}
}

// ErrUnreachable marks a fault that no member of a batch can have caused.
var ErrUnreachable = errors.New("the database cannot be written")

// RetryEach follows a batch that failed with err. It commits each member alone,
// so that only the one at fault fails.
func RetryEach(batch []*Op, err error, commit func([]*Op) error) {
	for i := range batch {
		if errors.Is(err, ErrUnreachable) {
			Fail(batch[i:], err)
			return
		}
		if err = commit(batch[i : i+1]); err != nil {
			Fail(batch[i:i+1], err)
		}
	}
}
