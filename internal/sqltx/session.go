package sqltx

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/groupcommit"
	"github.com/idemkit/idemkit/internal/txctx"
)

var (
	// ErrEnded refuses a statement, before it has begun, once its session has ended.
	ErrEnded = errors.New("idemkit: the request's transaction is over, and its rows and statements are closed")
)

// Conn is what a session needs of a driver's connection.
type Conn interface {
	driver.ExecerContext
	driver.QueryerContext
	driver.ConnPrepareContext
}

// Session lends a connection, with a transaction open on it, to one handler. It
// takes the connection back on time whatever the handler does, which
// database/sql alone cannot: unclosed rows can block its Rollback for ever.
//
// The handler's goroutine calls Await, and then the methods of
// [core.Transaction]. One of the store's calls Host, and then Finish.
// Any number of goroutines may run statements; they take turns.
type Session struct {
	lender  *Lender
	work    txctx.Work
	timeout time.Duration
	proxy   proxyTx

	started, finished chan struct{}
	ending            chan Ending
	ended             atomic.Bool
	outcome           error

	// Host sets these before the handler has the session.
	conn  Conn
	guard func(query string) error
	limit context.Context

	// busy is a lock on conn and on the fields below. It is a channel so that a
	// wait for it can end with a context.
	busy       chan struct{}
	reader     Reader        // the latest rows, which may still be reading from conn
	prepared   []driver.Stmt // to be closed at the end
	savepoints savepoints
	used       bool  // a statement has run
	err        error // why conn may no longer be used
}

// Reader is a result that occupies a session's connection while it is read.
type Reader interface {
	// Yield frees the connection for another statement, or says why it cannot.
	Yield() error
	// Abort frees the connection for good, and makes later reads fail with cause.
	Abort(cause error) error
}

// Ending is what is to become of a session's writes.
type Ending struct {
	Commit bool
	// Save, if set, belongs in the same commit.
	Save *groupcommit.Write
	// Err says why the session cannot commit.
	Err error
}

// NewSession returns a session for the request whose context is ctx.
func (l *Lender) NewSession(ctx context.Context, timeout time.Duration) (*Session, error) {
	if l.closed.Load() {
		return nil, core.ErrClosed
	}
	return &Session{
		lender: l, work: txctx.From(ctx), timeout: timeout, busy: make(chan struct{}, 1),
		started: make(chan struct{}), finished: make(chan struct{}), ending: make(chan Ending, 1),
	}, nil
}

// Lender returns what made the session, and so tells whose store it belongs to.
func (s *Session) Lender() *Lender { return s.lender }

// Serves reports whether ctx belongs to the session's own request, step or Do, or
// to one inside it.
func (s *Session) Serves(ctx context.Context) bool {
	return txctx.Within(ctx, s.work)
}

// Await waits for the session's turn.
func (s *Session) Await(ctx context.Context) (core.Transaction, error) {
	select {
	case <-s.started:
		if s.work != nil {
			s.work.SetSession(s)
		}
		return s, nil
	case <-s.finished:
		return nil, s.outcome
	case <-ctx.Done():
		s.ending <- Ending{}
		return nil, ctx.Err()
	}
}

// Commit implements [core.Transaction].
func (s *Session) Commit(c *core.Claim, response []byte) error {
	if c == nil {
		return s.end(Ending{Commit: true})
	}
	save := groupcommit.NewWrite(groupcommit.Save, *c, response)
	return s.end(Ending{Commit: true, Save: &save})
}

// CommitStep implements [core.StepTransaction].
func (s *Session) CommitStep(c core.Claim, name string, payload []byte) error {
	save := groupcommit.NewWrite(groupcommit.CommitStep, c, payload)
	save.Name = name
	return s.end(Ending{Commit: true, Save: &save})
}

// Rollback implements [core.Transaction].
func (s *Session) Rollback() error { return s.end(Ending{}) }

// end works once, as with a [sql.Tx], because callers defer a Rollback.
func (s *Session) end(e Ending) error {
	if s.ended.Swap(true) {
		return sql.ErrTxDone
	}
	s.ending <- e
	<-s.finished
	s.proxy.close()
	return s.outcome
}

// Host lends conn until the handler is done or out of time, and closes what it
// left open. guard is asked before each use, and given any new statement.
func (s *Session) Host(conn Conn, guard func(query string) error) Ending {
	limit, cancel := context.WithTimeout(context.Background(), s.timeout)
	defer cancel()
	s.conn, s.guard, s.limit = conn, guard, limit
	close(s.started)
	var e Ending
	select {
	case e = <-s.ending:
	case <-limit.Done():
	}

	s.busy <- struct{}{} // A statement that is under way ends with limit.
	defer s.unlock()
	s.err = ErrEnded
	if limit.Err() != nil {
		s.err, e = core.ErrTxTimeout, Ending{Err: core.ErrTxTimeout}
	}
	if err := s.closeLeftovers(); err != nil && e.Commit {
		return Ending{Err: fmt.Errorf("close what the handler left open: %w", err)}
	}
	if e.Commit {
		if err := s.rollBackOpenSavepoints(); err != nil {
			return Ending{Err: err}
		}
	}
	return e
}

func (s *Session) closeLeftovers() (err error) {
	if s.reader != nil {
		err = s.reader.Abort(s.err)
	}
	for _, stmt := range s.prepared {
		err = errors.Join(err, stmt.Close())
	}
	s.reader, s.prepared = nil, nil
	return err
}

// Finish reports the outcome to the handler's side. Without a Host before it,
// err says why the session could not begin.
func (s *Session) Finish(err error) {
	s.outcome = err
	close(s.finished)
}

// lock takes the connection, if the handler still has it.
func (s *Session) lock(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case s.busy <- struct{}{}:
	default:
		select {
		case s.busy <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		case <-s.limit.Done():
			return s.pastLimit()
		}
	}
	err := s.err
	if err == nil {
		err = s.pastLimit()
	}
	if err != nil {
		s.unlock()
	}
	return err
}

func (s *Session) unlock() { <-s.busy }

// enter is lock for a new statement, to which any open rows must give way.
func (s *Session) enter(ctx context.Context) error {
	if err := s.lock(ctx); err != nil || s.reader == nil {
		return err
	}
	if err := s.reader.Yield(); err != nil {
		s.unlock()
		return err
	}
	s.reader = nil
	return nil
}

// pastLimit says why the session's limit has ended, if it has.
func (s *Session) pastLimit() error {
	switch err := s.limit.Err(); {
	case err == nil:
		return nil
	case errors.Is(err, context.Canceled):
		return s.err // Host has returned, so this no longer changes.
	}
	return core.ErrTxTimeout
}

// blame replaces the driver's words for a statement that the limit cut short.
func (s *Session) blame(err error) error {
	if err != nil && errors.Is(s.limit.Err(), context.DeadlineExceeded) {
		return core.ErrTxTimeout
	}
	return err
}

// bound returns the context for a statement: the values of ctx and, if asked
// for, its deadline, within the session's limit. A cancellation is not passed on,
// because interrupting a write can cost other requests their transaction.
func (s *Session) bound(ctx context.Context, keepDeadline bool) context.Context {
	limit := s.limit
	if deadline := s.deadline(ctx); keepDeadline && !deadline.IsZero() {
		var cancel context.CancelFunc
		limit, cancel = context.WithDeadline(limit, deadline)
		_ = cancel // Rows outlive this call; the end of the session releases it.
	}
	return txctx.Rejoin(limit, ctx)
}

// deadline returns that of ctx if it comes before the session's limit, or zero.
func (s *Session) deadline(ctx context.Context) time.Time {
	limit, _ := s.limit.Deadline()
	if deadline, ok := ctx.Deadline(); ok && deadline.Before(limit) {
		return deadline
	}
	return time.Time{}
}
