// Package groupcommit gathers the writes that reach a SQL store together, so that
// they share one commit.
//
// Callers add writes with [Queue.Do]. One goroutine of the store's, the writer,
// repeats Wait, Take, its commit, and Finish. Whatever arrives during one commit
// is the next batch, so there is no timer and a lone write goes at once.
package groupcommit

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/idemkit/idemkit/core"
)

const (
	// MaxWaiting bounds the claims, and the transactions, that wait for a store.
	MaxWaiting = 4096
	// A batch ends at either bound, so that one commit stays short.
	maxBatch      = 256
	maxBatchBytes = 8 << 20
	// readClaimAfter is how long a claim waits for the writer before it looks its key
	// up without it. Looking first would cost every new key a read that finds nothing.
	readClaimAfter = 5 * time.Millisecond
	// After quietAfter batches in a row of one write each, [Queue.Pass] lets the next
	// directWrites skip the queue.
	quietAfter, directWrites = 8, 32
)

// ErrOverloaded refuses work past [MaxWaiting].
var ErrOverloaded = errors.New("too many requests are waiting for the store")

// Op is a [Write] in the queue. The writer fills in its Result.
type Op struct {
	Write
	Result
	done  chan struct{}
	timer *time.Timer
}

// Queue gathers writes for one writer. It is safe for concurrent use.
type Queue struct {
	read func(Write) (Result, bool) // see NewQueue
	ops  sync.Pool

	// mu guards the rest.
	mu      sync.Mutex
	arrived sync.Cond
	waiting []*Op
	taken   []*Op // the batch that the writer is committing
	// loneBatches counts the latest batches in a row that had at most one write.
	loneBatches int
	// directLeft is how many more calls of Pass will report true.
	directLeft int
	closed     bool
}

// NewQueue returns an empty queue. read may be nil. Otherwise it looks a claim's key
// up without the writer, and reports whether a record there refuses the claim. That
// lets replays be answered while a handler's transaction holds the writer.
func NewQueue(read func(Write) (Result, bool)) *Queue {
	q := &Queue{read: read}
	q.arrived.L = &q.mu
	q.ops.New = func() any { return &Op{done: make(chan struct{}, 1), timer: time.NewTimer(readClaimAfter)} }
	return q
}

// Do queues w and waits for its result. When the queue is full only a claim is
// refused: every other kind belongs to work that has already begun.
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
		op.timer.Reset(readClaimAfter)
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

// answerEarly takes a waiting claim out of the queue if it is sure to be refused:
// its key has a record, or another claim on that key is ahead of it. It looks at
// the queue before the database, so a claim that commits in between is not missed.
func (q *Queue) answerEarly(op *Op) (Result, bool) {
	isSameClaim := func(o *Op) bool {
		return o.Digest == op.Digest && o.Kind == Claim && o.Claim.Replaces == op.Claim.Replaces
	}
	q.mu.Lock()
	at := slices.Index(q.waiting, op)
	behindAnother := at >= 0 && (slices.ContainsFunc(q.waiting[:at], isSameClaim) || slices.ContainsFunc(q.taken, isSameClaim))
	q.mu.Unlock()
	if at < 0 {
		return Result{}, false
	}
	result, found := q.read(op.Write)
	if !found {
		if !behindAnother {
			return Result{}, false
		}
		result = Result{Record: core.Record{State: core.Running}}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	at = slices.Index(q.waiting, op) // The writer may have taken it during the read.
	if at >= 0 {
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

// Pass reports whether the caller may commit one write itself, which spares a lone
// client two goroutine switches. It may while the latest batches had one write each.
// After directWrites such writes the queue is used again, to see whether the load
// has grown: on one processor, writes that skip it never meet each other.
func (q *Queue) Pass() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed || q.directLeft == 0 || len(q.waiting) > 0 {
		return false
	}
	q.directLeft--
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
	q.loneBatches++
	if len(q.taken) > 1 {
		q.loneBatches, q.directLeft = 0, 0
	} else if q.loneBatches >= quietAfter {
		q.directLeft = directWrites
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

// FinishSynced is Finish for the results that need no sync. It returns the other
// ops, which the caller must pass to [Answer] once it has synced.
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
