package sqltx

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/contexts"
	"github.com/idemkit/idemkit/internal/groupcommit"
	"github.com/idemkit/idemkit/internal/sqlstore"
	"github.com/idemkit/idemkit/internal/txctx"
)

// ErrEnded refuses a statement, before it has begun, once its session has ended.
var ErrEnded = errors.New("idemkit: the request's transaction is over, and its rows and statements are closed")

// Session lends a connection, with a transaction open on it, to one request. It
// takes the connection back on time whatever the handler does, which
// database/sql alone cannot: unclosed rows can block its Rollback for ever.
//
//	the request's goroutine:  Await ......... statements ... Commit or Rollback ....... returns
//	one of the store's:       BEGIN, Host ............................ returns, COMMIT, Finish
//
// Any number of goroutines may run statements; they take turns.
type Session struct {
	lender  *Lender
	dialect *Dialect
	work    txctx.Work
	timeout time.Duration

	started  chan struct{} // closed by Host
	decided  chan Decision // from the request to Host
	finished chan struct{} // closed by Finish, once outcome is set
	outcome  error

	// mu guards these four, and is never held while waiting.
	mu       sync.Mutex
	ended    bool
	writes   []groupcommit.Write
	tx       *sql.Tx // see sqlTx
	cancelTx context.CancelFunc

	// Host sets these before the request has the session. limit ends with the timeout.
	conn  Conn
	admit func(Statement) error
	limit context.Context
	// conflicted says that a statement has failed to serialize.
	conflicted atomic.Bool

	// busy is a lock on conn and on the fields below. It is a channel so that a
	// wait for it can end with a context.
	busy      chan struct{}
	result    OpenResult // the latest rows, which may still be reading from conn
	inner     innerTxs
	used      bool  // a statement has run
	ranDirect bool  // one of core.Tx has
	closed    error // why conn may no longer be used
}

// OpenResult is a result that occupies a session's connection while it is read.
type OpenResult interface {
	// Yield frees the connection for another statement, or says why it cannot.
	Yield() error
	// Abort frees the connection for good, and makes later reads fail with cause.
	Abort(cause error) error
}

// Decision is what is to become of a session's transaction.
type Decision struct {
	Commit bool
	// Writes are the store's own, in order, that belong in the same commit. If one
	// of them is refused, nothing commits.
	Writes []groupcommit.Write
	// Err says why the session cannot commit.
	Err error
}

// Serves reports whether ctx, or the calling goroutine, belongs to the session's own
// request or to work inside it.
func (s *Session) Serves(ctx context.Context) bool {
	return txctx.Within(txctx.From(ctx), s.work) || txctx.Within(txctx.OnGoroutine(), s.work)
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
		s.decided <- Decision{}
		return nil, ctx.Err()
	}
}

// Commit implements [core.Transaction].
func (s *Session) Commit(c *core.Claim, response []byte) error {
	if c == nil {
		return s.end(true)
	}
	return s.end(true, groupcommit.NewWrite(groupcommit.Save, *c, response))
}

// CommitStep implements [core.StepTransaction].
func (s *Session) CommitStep(c core.Claim, name string, payload []byte) error {
	save := groupcommit.NewWrite(groupcommit.CommitStep, c, payload)
	save.Name = name
	return s.end(true, save)
}

// Rollback implements [core.Transaction].
func (s *Session) Rollback() error { return s.end(false) }

// end works once, as with a [sql.Tx], because callers defer a Rollback.
func (s *Session) end(commit bool, last ...groupcommit.Write) error {
	s.mu.Lock()
	again := s.ended
	s.ended = true // From here on, the fields under mu no longer change.
	s.mu.Unlock()
	if again {
		return sql.ErrTxDone
	}
	if commit {
		s.decided <- Decision{Commit: true, Writes: append(s.writes, last...)}
	} else {
		s.decided <- Decision{}
	}
	<-s.finished
	if s.cancelTx != nil {
		s.cancelTx() // The Rollback of s.tx would wait for rows that were left in the middle of a scan.
	}
	return s.outcome
}

// Host lends conn until the request is done or out of time, and closes what it
// left open. admit is asked before each use, with the app's statement or a zero one.
func (s *Session) Host(conn Conn, admit func(Statement) error) Decision {
	limit, cancel := context.WithTimeout(context.Background(), s.timeout)
	defer cancel()
	s.conn, s.admit, s.limit = conn, admit, limit
	close(s.started)
	var decision Decision
	select {
	case decision = <-s.decided:
	case <-limit.Done():
	}

	s.busy <- struct{}{} // A statement that is under way ends with limit.
	defer s.unlock()
	s.closed = ErrEnded
	if limit.Err() != nil {
		s.closed, decision = core.ErrTxTimeout, Decision{Err: core.ErrTxTimeout}
	}
	if s.result != nil {
		if err := s.result.Abort(s.closed); err != nil && decision.Commit {
			return Decision{Err: fmt.Errorf("close what the handler left open: %w", err)}
		}
	}
	if decision.Commit {
		if err := s.rollBackOpenTxs(); err != nil {
			return Decision{Err: err}
		}
	}
	return decision
}

// Finish reports the outcome to the request. Without a Host before it, err says
// why the session could not begin.
func (s *Session) Finish(err error) {
	s.outcome = err
	s.lender.lastWriter.CompareAndSwap(s, nil)
	close(s.finished)
}

// lock takes the connection, if the request still has it. Any open rows must give way.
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
			return s.NoteError(ErrEnded)
		}
	}
	err := s.closed
	if err == nil {
		err = s.NoteError(s.limit.Err())
	}
	if err == nil && s.result != nil {
		err = s.result.Yield()
	}
	if err != nil {
		s.unlock()
		return err
	}
	s.result = nil
	return nil
}

func (s *Session) unlock() { <-s.busy }

// NoteError is given the outcome of each statement. It replaces the driver's words
// for one that the timeout cut short, and notes a failure to serialize.
func (s *Session) NoteError(err error) error {
	switch {
	case err == nil:
	case errors.Is(s.limit.Err(), context.DeadlineExceeded):
		return core.ErrTxTimeout
	case sqlstore.SQLState(err) == "40001":
		s.conflicted.Store(true)
	}
	return err
}

// driverContext returns the context to give the driver for a statement: the values
// of ctx and, if asked for, its deadline, within the session's limit. A cancellation
// is not passed on, because interrupting a write can cost other requests their transaction.
func (s *Session) driverContext(ctx context.Context, withDeadline bool) context.Context {
	limit := s.limit
	if deadline := s.deadline(ctx); withDeadline && !deadline.IsZero() {
		var cancel context.CancelFunc
		limit, cancel = context.WithDeadline(limit, deadline)
		_ = cancel // Rows outlive this call; the end of the session releases it.
	}
	return contexts.Rejoin(limit, ctx)
}

// deadline returns that of ctx if it comes before the session's limit, or zero.
func (s *Session) deadline(ctx context.Context) time.Time {
	limit, _ := s.limit.Deadline()
	if deadline, ok := ctx.Deadline(); ok && deadline.Before(limit) {
		return deadline
	}
	return time.Time{}
}
