package sqlitestore

import (
	"errors"

	"github.com/idemkit/idemkit/internal/groupcommit"
)

// commit makes one write, and returns once it is as durable as it must be.
func (s *Store) commit(write groupcommit.Write) groupcommit.Result {
	result, committed := s.commitInline(&write)
	if !committed {
		return s.queue.Do(write)
	}
	if result.NeedsSync {
		if err := s.wal.Sync(); err != nil {
			return groupcommit.Result{Err: err}
		}
	}
	return result
}

// commitInline commits on the caller's goroutine, which spares a lone client the
// wake-ups of the queue. It never waits, and leaves any trouble to the queue.
func (s *Store) commitInline(write *groupcommit.Write) (result groupcommit.Result, committed bool) {
	w := s.writer
	if !w.inUse.TryLock() {
		return result, false
	}
	defer w.inUse.Unlock()
	if !s.queue.Pass() || !w.gate.tryEnter() {
		return result, false
	}
	defer w.gate.leave()
	err := w.begin(false)
	if err == nil {
		result, err = w.apply(write)
	}
	return result, w.end(err) == nil
}

// commitQueued is the goroutine that commits the queue, a batch at a time. It
// does not wait for a batch's sync before it starts on the next.
func (s *Store) commitQueued() {
	w := s.writer
	for s.queue.Wait() {
		// The batch is taken only once the lock is ours: until then a claim
		// can leave the queue with an answer from a reader.
		var batch []*groupcommit.Op
		err := w.transact(false, func() error {
			batch = s.queue.Take()
			return w.applyAll(batch)
		})
		if errors.Is(err, groupcommit.ErrUnreachable) {
			s.queue.FailWaiting(err)
			continue
		}
		if err != nil {
			groupcommit.RetryEach(batch, err, func(one []*groupcommit.Op) error {
				return w.transact(false, func() error { return w.applyAll(one) })
			})
		}
		if unsynced := s.queue.FinishSynced(); len(unsynced) > 0 {
			s.working.Go(func() {
				s.syncFor(unsynced)
				groupcommit.Answer(unsynced)
			})
		}
	}
}

// syncFor syncs the log, or else fails ops and reports false.
func (s *Store) syncFor(ops []*groupcommit.Op) bool {
	err := s.wal.Sync()
	if err != nil {
		groupcommit.Fail(ops, err)
	}
	return err == nil
}
