package sqltx

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/idemkit/idemkit/internal/sqltext"
)

// Savepoint is a BeginTx of JoinedDB, or a Begin of pgxtx, inside a session.
//
// A rollback to a savepoint undoes everything since, whoever wrote it. So while one
// is open, other reads go ahead, but other writes and savepoints wait for its end.
// The writer may be the savepoint's own goroutine, though, and then the end would
// never come: guest.go says what happens once the savepoint has stood idle.
type Savepoint struct {
	s    *Session
	name string
	// failure is the error of a statement that, on a pool, would have aborted the transaction.
	failure error

	lastUse time.Time
	closed  chan struct{} // made by the first to wait
	guests  guests
}

// savepoints is a session's stack of open savepoints.
type savepoints struct {
	dialect *Dialect
	open    []*Savepoint
	named   atomic.Int64
	// spoilt says why the transaction no longer holds what its handler was told, and must not commit.
	spoilt error
}

func (p *savepoints) spoil(err error) { p.spoilt = cmp.Or(p.spoilt, err) }

func (p *savepoints) openBesides(own *Savepoint) bool {
	return len(p.open) > 1 || len(p.open) == 1 && p.open[0] != own
}

// Isolate gives the session's transaction at least this level, or fails.
func (s *Session) Isolate(ctx context.Context, d *Dialect, level sql.IsolationLevel) error {
	if level == sql.LevelDefault {
		return nil
	}
	if err := s.enter(ctx); err != nil {
		return err
	}
	defer s.unlock()
	fresh := !s.used
	s.used = true
	return s.blame(d.Isolate(s.limit, s.conn, level, fresh))
}

// Savepoint opens one. If it is still open when the session ends, it rolls back.
func (s *Session) Savepoint(ctx context.Context, d *Dialect) (*Savepoint, error) {
	if err := s.enterInTurn(ctx, nil); err != nil {
		return nil, err
	}
	defer s.unlock()
	p := &Savepoint{s: s, name: "idemkit_tx"}
	if len(s.savepoints.open) > 0 { // These can end in any order, so each needs a name of its own.
		p.name = s.SavepointName()
	}
	command := "SAVEPOINT " + p.name
	if err := s.command(d, command); err != nil {
		return nil, err
	}
	if len(s.savepoints.open) > 0 {
		s.savepoints.note(p, &guestWrite{query: command})
	}
	s.used, s.savepoints.dialect, s.savepoints.open = true, d, append(s.savepoints.open, p)
	p.touch()
	return p, nil
}

// HasSavepoint reports whether one is open, so that a statement outside it is first tried read-only.
func (s *Session) HasSavepoint(ctx context.Context) bool {
	if s.lock(ctx) != nil {
		return false
	}
	defer s.unlock()
	return len(s.savepoints.open) > 0
}

// SavepointName returns a name that the session has not used.
func (s *Session) SavepointName() string {
	return "idemkit_tx" + strconv.FormatInt(s.savepoints.named.Add(1), 10)
}

func (p *Savepoint) touch() { p.lastUse = time.Now() }

// admit refuses a statement that a pool's transaction would.
func (p *Savepoint) admit(effect sqltext.Effect) error {
	switch {
	case effect == sqltext.RollsBackTo:
		p.failure = nil
		if len(p.guests.writes) > 0 {
			p.s.savepoints.spoil(errGuestUndone)
		}
	case p.failure != nil:
		return p.aborted()
	}
	return nil
}

func (p *Savepoint) aborted() error {
	return fmt.Errorf("idemkit: this transaction was aborted by an earlier statement: %w", p.failure)
}

// Commit keeps the savepoint's writes for the session's own commit.
func (p *Savepoint) Commit() error {
	return p.CommitUnless(func() error {
		if p.failure != nil {
			return p.aborted()
		}
		return nil
	})
}

// CommitUnless is Commit, but rolls back if failed, which may use the connection, returns an error.
func (p *Savepoint) CommitUnless(failed func() error) error {
	s := p.s
	if err := s.enter(context.Background()); err != nil {
		return err
	}
	defer s.unlock()
	if err := failed(); err != nil {
		return errors.Join(err, p.rollBack())
	}
	if innermost := p.close(); !innermost {
		return nil // RELEASE would take the later savepoints with it.
	}
	err := s.command(s.savepoints.dialect, "RELEASE "+p.name)
	s.savepoints.spoil(err)
	return err
}

// Rollback undoes the savepoint's writes, and nobody else's.
func (p *Savepoint) Rollback() error {
	if err := p.s.enter(context.Background()); errors.Is(err, ErrEnded) {
		return nil // The end of the session has done it.
	} else if err != nil {
		return err
	}
	defer p.s.unlock()
	return p.rollBack()
}

func (p *Savepoint) rollBack() error {
	s := p.s
	p.close()
	s.savepoints.forget(p)
	err := s.command(s.savepoints.dialect, "ROLLBACK TO "+p.name+"; RELEASE "+p.name)
	if err == nil {
		err = s.redo(p.guests)
	}
	s.savepoints.spoil(err)
	return err
}

// close takes p off the stack, and wakes those who wait for it.
func (p *Savepoint) close() (innermost bool) {
	stack := &p.s.savepoints
	at := slices.Index(stack.open, p)
	stack.open = slices.Delete(stack.open, at, at+1)
	if p.closed != nil {
		close(p.closed)
	}
	return at == len(stack.open)
}

// rollBackOpenSavepoints comes before a commit, and returns why there must be none.
// database/sql would roll them back too, but from a goroutine that may be too late.
func (s *Session) rollBackOpenSavepoints() error {
	for stack := &s.savepoints; len(stack.open) > 0 && stack.spoilt == nil; {
		_ = stack.open[len(stack.open)-1].rollBack() // Its error spoils the stack.
	}
	return s.savepoints.spoilt
}

// enterInTurn is enter for a write of own, which is nil outside any savepoint.
func (s *Session) enterInTurn(ctx context.Context, own *Savepoint) error {
	patience := min(longestPatience, s.timeout/4)
	for {
		if err := s.enter(ctx); err != nil || len(s.savepoints.open) == 0 {
			return err
		}
		p := s.savepoints.open[len(s.savepoints.open)-1]
		left := patience - time.Since(p.lastUse)
		if p == own || p.guests.admitted || left <= 0 {
			p.guests.admitted = p.guests.admitted || p != own
			return nil
		}
		if p.closed == nil {
			p.closed = make(chan struct{})
		}
		closed := p.closed
		s.unlock()
		select {
		case <-closed:
		case <-time.After(left):
		case <-ctx.Done():
		case <-s.limit.Done():
		}
	}
}
