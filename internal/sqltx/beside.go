package sqltx

import (
	"bytes"
	"context"
	"database/sql/driver"
	"errors"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/idemkit/idemkit/internal/sqltext"
)

// This file is for a statement that runs beside an [InnerTx] other than its own,
// as when code that holds a *sql.Tx writes an audit row through the pool.
//
// A rollback to a savepoint undoes everything since, whoever wrote it. So a read
// goes ahead, but a write waits for that transaction to end. If it is the same
// goroutine that writes, the end never comes: once the transaction has stood idle
// for longestWait, the write goes ahead inside it.
//
// If the transaction then rolls back, we repeat the write. If the handler may have
// seen something that a repeat could change, such as a generated id, the whole
// request fails instead. A write never vanishes or changes under a success.
const longestWait = time.Second

var errBesideUndone = errors.New("idemkit: a transaction of JoinedDB() or pgxtx rolled back after another statement of the " +
	"same request had to write inside it, or a job was queued, so the request cannot commit; " +
	"make that write in that transaction, or before or after it, and queue a job after its commit")

// besideWrite is a write that may have to be repeated. It is also its own
// [driver.Result], so as to know whether its caller has seen the new row's id.
type besideWrite struct {
	in    *InnerTx
	query string
	args  []driver.NamedValue

	mu     sync.Mutex
	result driver.Result // nil for a command of ours
	// observed says that more is known of the write than a repeat can promise.
	observed bool
}

func (w *besideWrite) RowsAffected() (int64, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.result.RowsAffected()
}

func (w *besideWrite) LastInsertId() (int64, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.observed = true
	return w.result.LastInsertId()
}

// runBeside is given the session's lock, and releases it.
func (s *Session) runBeside(ctx context.Context, st Statement) (output, error) {
	st.direct = false // A failure of core.Tx's must not abort the other transaction either.
	if out, err := s.readBeside(ctx, st); st.ReadOnly || !refusedWrite(err) {
		return out, err
	}
	if err := s.lockForWrite(ctx, st.In); err != nil {
		return output{}, err
	}
	defer s.unlock()
	out, err := s.runLocked(ctx, st)
	if err != nil || !s.inner.openBesides(st.In) {
		return out, err
	}
	args, copied := copyArgs(st.Args)
	write := &besideWrite{query: st.SQL, args: args, result: out.result}
	write.observed = st.wantsRows || !copied || st.Text.Effect > sqltext.Writes
	s.inner.noteBeside(st.In, write)
	if !st.wantsRows {
		out.result = write
	}
	return out, nil
}

// readBeside runs a statement at once unless it turns out to write. It releases the lock.
func (s *Session) readBeside(ctx context.Context, st Statement) (out output, err error) {
	defer s.unlock()
	if !st.ReadOnly && st.Text.Effect == sqltext.MayWrite {
		if st.Text, err = s.dialect.Ask(s.limit, s.conn, st); err != nil {
			return output{}, s.NoteError(err)
		}
	}
	if !st.ReadOnly && st.Text.Effect >= sqltext.Joins {
		return output{}, ErrWouldWrite
	}
	st.ReadOnly = true
	out, err = s.runLocked(ctx, st)
	if !refusedWrite(err) {
		for _, open := range s.inner.open {
			open.markObserved()
		}
	}
	return out, err
}

// markObserved follows a read, which may have seen what was written beside t.
func (t *InnerTx) markObserved() {
	for _, write := range t.beside[t.observed:] {
		write.mu.Lock()
		write.observed = write.observed || write.result != nil
		write.mu.Unlock()
	}
	t.observed = len(t.beside)
}

// lockForWrite is lock for a write in own, which is nil outside any inner transaction.
func (s *Session) lockForWrite(ctx context.Context, own *InnerTx) error {
	for {
		if err := s.lock(ctx); err != nil || len(s.inner.open) == 0 {
			return err
		}
		newest := s.inner.open[len(s.inner.open)-1]
		if newest == own || s.inner.waited {
			return nil
		}
		left := min(longestWait, s.timeout/4) - time.Since(newest.lastUse)
		if left <= 0 {
			s.inner.waited = true
			return nil
		}
		if newest.closed == nil {
			newest.closed = make(chan struct{})
		}
		closed := newest.closed
		s.unlock()
		select {
		case <-closed:
		case <-time.After(left):
		case <-ctx.Done():
		case <-s.limit.Done():
		}
	}
}

// noteBeside tells every open transaction but own of a write.
func (i *innerTxs) noteBeside(own *InnerTx, write *besideWrite) {
	write.in = own
	for _, open := range i.open {
		if open != own {
			open.beside = append(open.beside, write)
		}
	}
}

// forgetWritesOf follows the rollback of undone, whose own writes must not be repeated.
func (i *innerTxs) forgetWritesOf(undone *InnerTx) {
	for _, open := range i.open {
		open.beside = slices.DeleteFunc(open.beside, func(w *besideWrite) bool { return w.in == undone })
		open.observed = 0
	}
}

// repeat makes again a write that a rollback took with it.
func (s *Session) repeat(w *besideWrite) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.observed {
		return errBesideUndone
	}
	again, err := s.conn.ExecContext(s.limit, w.query, w.args)
	if err != nil {
		return errors.Join(errBesideUndone, s.NoteError(err))
	}
	if w.result == nil {
		return nil
	}
	before, _ := w.result.RowsAffected()
	if now, _ := again.RowsAffected(); now != before {
		return errBesideUndone
	}
	w.result = again
	return nil
}

// copyArgs copies arguments, unless one is of a type that its caller could change later.
func copyArgs(args []driver.NamedValue) (_ []driver.NamedValue, copied bool) {
	args = slices.Clone(args)
	for i, arg := range args {
		switch v := arg.Value.(type) {
		case nil, time.Time:
		case []byte:
			args[i].Value = bytes.Clone(v)
		default:
			if kind := reflect.TypeOf(v).Kind(); kind > reflect.Float64 && kind != reflect.String {
				return nil, false
			}
		}
	}
	return args, true
}
