package sqlitestore

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/groupcommit"
	"github.com/idemkit/idemkit/internal/sqltx"
)

const (
	// Requests that wait for their turn join one commit, until it is this old.
	shareFor = 4 * time.Millisecond
	// After one request has cost others their commit, none is shared for this long.
	aloneFor = time.Minute
)

// Begin implements [core.AtomicStore]. Transactions take turns, and those that
// wait together share a commit, each behind its own savepoint.
func (s *Store) Begin(ctx context.Context, timeout time.Duration) (core.Transaction, error) {
	if s.gate.heldFor(ctx) {
		return nil, errInsideTransaction
	}
	session, err := s.lender.NewSession(ctx, timeout)
	if err != nil {
		return nil, err
	}
	if err := s.turns.add(session); err != nil {
		session.Finish(err)
	}
	return session.Await(ctx)
}

// turns are the sessions that wait for the writer.
type turns struct {
	mu      sync.RWMutex // keeps a send from meeting the close
	waiting chan *sqltx.Session
	closed  atomic.Bool
}

func (t *turns) add(s *sqltx.Session) error {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.closed.Load() {
		return core.ErrClosed
	}
	select {
	case t.waiting <- s:
		return nil
	default:
		return groupcommit.ErrOverloaded
	}
}

// any reports whether a session is waiting, or was only waiting for a processor.
func (t *turns) any() bool {
	if len(t.waiting) == 0 {
		runtime.Gosched()
	}
	return len(t.waiting) > 0
}

// next returns a session if one is waiting.
func (t *turns) next() *sqltx.Session {
	select {
	case s := <-t.waiting:
		return s
	default:
		return nil
	}
}

func (t *turns) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed.Store(true)
	close(t.waiting)
}

// member is a session that has had its turn, and waits for the commit. One that
// rolled back waits too: its answer may rest on what another member wrote.
type member struct {
	session *sqltx.Session
	err     error
}

// lendInTurn is the goroutine that runs the app's transactions.
func (s *Store) lendInTurn() {
	var aloneUntil time.Time
	for first := range s.turns.waiting {
		if s.turns.closed.Load() {
			first.Finish(core.ErrClosed)
			continue
		}
		group := []member{{session: first}}
		err := s.writer.transact(true, func() error {
			for start := time.Now(); ; {
				if err := s.writer.lend(&group[len(group)-1]); err != nil {
					return err
				}
				if time.Since(start) > shareFor || start.Before(aloneUntil) || !s.turns.any() {
					return nil
				}
				if deferred, err := s.writer.defersForeignKeys(); deferred || err != nil {
					return err
				}
				group = append(group, member{session: s.turns.next()})
			}
		})
		if err != nil && len(group) > 1 {
			aloneUntil = time.Now().Add(aloneFor)
			if errors.Is(err, core.ErrCommitRejected) { // Nobody knows whose write it was, so each may retry.
				err = errors.New("a commit shared by several requests failed: " + err.Error())
			}
		}
		if errors.Is(err, groupcommit.ErrUnreachable) { // Those behind have waited as long, so they fail too.
			for next := s.turns.next(); next != nil; next = s.turns.next() {
				next.Finish(err)
			}
		}
		for _, m := range group {
			m.session.Finish(cmp.Or(m.err, err))
		}
	}
}

// lend gives m its turn. An error means that the whole transaction is lost.
func (w *writer) lend(m *member) error {
	if _, err := w.exec("SAVEPOINT idemkit_request"); err != nil {
		return err
	}
	state, used := connState{conn: w.conn}, false
	w.gate.lentTo.Store(m.session)
	decision := m.session.Host(w.conn, func(st sqltx.Statement) error {
		if used { // Only an earlier statement of this request can have lost the transaction.
			if err := w.checkNotLost(); err != nil {
				return err
			}
		}
		used = true
		if !st.Text.ChangesConnection {
			return nil
		}
		return state.save(st.Text)
	})
	w.gate.lentTo.Store(nil)
	m.err = decision.Err
	if errors.Is(m.err, core.ErrTxTimeout) {
		w.gate.refuseWaiting()
	}
	if err := errors.Join(w.checkNotLost(), state.restore()); err != nil {
		return err
	}
	for i := 0; i < len(decision.Writes) && m.err == nil; i++ {
		result, err := w.apply(&decision.Writes[i])
		if err != nil {
			return err
		}
		m.err = result.Err
	}
	if !decision.Commit || m.err != nil {
		if _, err := w.exec("ROLLBACK TO idemkit_request"); err != nil {
			return err
		}
	}
	_, err := w.exec("RELEASE idemkit_request")
	return err
}
