package sqlitestore

import (
	"errors"

	"github.com/idemkit/idemkit/internal/sqlstore"
)

// lane is group commit: a queue, and what follows each commit before its writes
// are answered.
type lane struct {
	queue  *sqlstore.Queue
	writer *writer
	sync   func() error
}

func (l lane) do(write sqlstore.Write) sqlstore.Result {
	result, committed := l.tryAlone(&write)
	if !committed {
		return l.queue.Do(write)
	}
	if err := l.sync(); err != nil {
		return sqlstore.Result{Err: err}
	}
	return result
}

// tryAlone spares a lone client the wake-ups of the queue. It never waits, and
// leaves any trouble to the queue.
func (l lane) tryAlone(write *sqlstore.Write) (result sqlstore.Result, committed bool) {
	w := l.writer
	if !w.inUse.TryLock() {
		return result, false
	}
	defer w.inUse.Unlock()
	if !l.queue.Pass() || !w.gate.tryEnter() {
		return result, false
	}
	defer w.gate.leave()
	err := w.begin(false)
	if err == nil {
		result, err = w.apply(write)
	}
	return result, w.end(err) == nil
}

// commitQueued is the lane's goroutine.
func (l lane) commitQueued() {
	w := l.writer
	for l.queue.Wait() {
		// The batch is taken only once the lock is ours: until then a claim
		// can leave the queue with an answer from a reader.
		var batch []*sqlstore.Op
		err := w.transact(false, func() error {
			batch = l.queue.Take()
			return w.applyAll(batch)
		})
		if errors.Is(err, sqlstore.ErrUnreachable) {
			l.queue.FailWaiting(err)
			continue
		}
		if err != nil {
			sqlstore.Isolate(batch, err, func(one []*sqlstore.Op) error {
				return w.transact(false, func() error { return w.applyAll(one) })
			})
		}
		if err := l.sync(); err != nil {
			sqlstore.Fail(batch, err)
		}
		l.queue.Finish()
	}
}
