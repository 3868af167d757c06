package sqltx

import (
	"context"
	"errors"
	"time"

	"github.com/idemkit/idemkit/internal/sqltext"
	"github.com/idemkit/idemkit/internal/txctx"
)

// This file is for a statement that runs beside an [InnerTx] other than its own,
// as when code that holds a *sql.Tx writes an audit row through the pool.
//
// A rollback to a savepoint undoes everything since, whoever wrote it. So a read
// goes ahead, but a write waits for the InnerTx to end. It goes ahead inside the
// InnerTx if its own goroutine began that, or once that has stood idle for
// longestWait. If a rollback then takes the write along, the whole request fails.
const longestWait = time.Second

var errBesideUndone = errors.New("idemkit: a rollback of a BeginTx or savepoint also undid a write that was made outside it, " +
	"or had a job queued since it began, so the request cannot commit: " +
	"make that write in the transaction, or before or after it, and queue a job once the transaction or savepoint has ended")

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
	if err == nil {
		s.inner.noteWrite(st.In)
	}
	return out, err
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
	return s.runLocked(ctx, st)
}

// lockForWrite is lock for a write in own, which is nil outside any inner transaction.
func (s *Session) lockForWrite(ctx context.Context, own *InnerTx) error {
	for {
		if err := s.lock(ctx); err != nil || len(s.inner.open) == 0 {
			return err
		}
		newest := s.inner.open[len(s.inner.open)-1]
		if newest == own || newest.goroutine == txctx.GoroutineID() || s.inner.waited {
			return nil
		}
		left := min(longestWait, s.timeout/4) - time.Since(newest.lastUse)
		if left <= 0 {
			s.inner.waited = true
			return nil
		}
		s.unlock()
		select {
		case <-newest.closed:
		case <-time.After(left):
		case <-ctx.Done():
		case <-s.limit.Done():
		}
	}
}

// noteWrite tells every open transaction but own of a write.
func (i *innerTxs) noteWrite(own *InnerTx) {
	for _, open := range i.open {
		if open != own {
			open.beside = append(open.beside, own)
		}
	}
}

// savepoint is one that the app has made with SQL of its own.
type savepoint struct {
	name string
	// atRisk is what [innerTxs.atRisk] returned as it was made.
	atRisk int
}

// atRisk counts what a rollback in own, which may be nil, must not take along:
// the queued jobs, and the writes that others have made inside own.
func (i *innerTxs) atRisk(own *InnerTx) int {
	if own == nil {
		return i.jobs
	}
	return len(own.beside)
}

// trackSavepoints forbids the commit if st rolls back past something at risk.
func (i *innerTxs) trackSavepoints(st Statement) {
	for _, use := range st.Text.Savepoints {
		at := len(i.savepoints) - 1
		for at >= 0 && i.savepoints[at].name != use.Name {
			at--
		}
		switch {
		case use.Verb == "savepoint":
			i.savepoints = append(i.savepoints, savepoint{use.Name, i.atRisk(st.In)})
		case at < 0: // The database will refuse it.
		case use.Verb == "release":
			i.savepoints = i.savepoints[:at]
		case i.savepoints[at].atRisk != i.atRisk(st.In):
			i.forbidCommit(errBesideUndone)
		default:
			i.savepoints = i.savepoints[:at+1]
		}
	}
}
