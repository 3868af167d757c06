package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/ambient"
)

var (
	// ErrTimedOut ends a session that outlasts its limit.
	ErrTimedOut = errors.New("idemkit: the request's transaction outlasted Config.TxTimeout and was rolled back; " +
		"make slow calls before core.Tx")
	errEnded = errors.New("idemkit: the request's transaction is over, and its rows and statements are closed")
)

// Session lends a connection, with a transaction open on it, to one handler. It
// takes the connection back on time whatever the handler does, which
// database/sql alone cannot: unclosed rows can block its Rollback for ever.
//
// The handler's goroutine calls Await, and then the methods of
// [core.Transaction]. One of the store's calls Host, and then Finish.
type Session struct {
	*sql.Tx // over a proxy, which leads back here
	closeTx context.CancelFunc
	unit    ambient.Unit
	timeout time.Duration

	started, finished chan struct{}
	ending            chan Ending
	outcome           error

	// mu is held for the length of each call on conn.
	mu    sync.Mutex
	conn  Conn
	guard func(query string) error
	limit context.Context
	open  []io.Closer // rows and statements
	err   error       // why conn may no longer be used
}

// Ending is what is to become of a session's writes.
type Ending struct {
	Commit bool
	// Save, if set, belongs in the same commit.
	Save *Write
	// Err says why the session cannot commit.
	Err error
}

// NewSession returns a session for the request whose context is ctx.
func (l Lender) NewSession(ctx context.Context, timeout time.Duration) (*Session, error) {
	s := &Session{
		unit: ambient.From(ctx), timeout: timeout,
		started: make(chan struct{}), finished: make(chan struct{}), ending: make(chan Ending, 1),
	}
	txCtx, closeTx := context.WithCancel(context.Background())
	tx, err := l.db.BeginTx(txContext{txCtx, s}, nil)
	if err != nil { // The proxy cannot fail, so the lender is closed.
		closeTx()
		return nil, core.ErrClosed
	}
	s.Tx, s.closeTx = tx, closeTx
	return s, nil
}

// Serves reports whether ctx belongs to the session's own request, step or Do, or
// to one inside it.
func (s *Session) Serves(ctx context.Context) bool {
	return ambient.Within(ctx, s.unit)
}

// Await waits for the session's turn.
func (s *Session) Await(ctx context.Context) (core.Transaction, error) {
	select {
	case <-s.started:
		return s, nil
	case <-s.finished:
		s.closeTx()
		return nil, s.outcome
	case <-ctx.Done():
		s.closeTx()
		s.ending <- Ending{}
		return nil, ctx.Err()
	}
}

// Commit implements [core.Transaction].
func (s *Session) Commit(c *core.Claim, response []byte) error {
	if c == nil {
		return s.end(Ending{Commit: true})
	}
	save := NewWrite(Save, *c, response)
	return s.end(Ending{Commit: true, Save: &save})
}

// CommitStep implements [core.StepTransaction].
func (s *Session) CommitStep(c core.Claim, name string, payload []byte) error {
	save := NewWrite(CommitStep, c, payload)
	save.Name = name
	return s.end(Ending{Commit: true, Save: &save})
}

// Rollback implements [core.Transaction].
func (s *Session) Rollback() error { return s.end(Ending{}) }

func (s *Session) end(e Ending) error {
	defer s.closeTx()
	s.ending <- e
	<-s.finished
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

	s.mu.Lock() // A statement that is under way ends with limit.
	defer s.mu.Unlock()
	s.err = errEnded
	if limit.Err() != nil {
		s.err, e = ErrTimedOut, Ending{Err: ErrTimedOut}
	}
	for _, c := range slices.Backward(s.open) {
		if err := c.Close(); err != nil && e.Commit {
			e = Ending{Err: fmt.Errorf("close what the handler left open: %w", err)}
		}
	}
	s.open = nil
	return e
}

// Finish reports the outcome to the handler's side. Without a Host before it,
// err says why the session could not begin.
func (s *Session) Finish(err error) {
	s.outcome = err
	close(s.finished)
}

// use runs one call on the connection, if the handler still has it.
func use[T any](s *Session, query string, call func() (T, error)) (result T, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return result, s.err
	}
	if err = s.guard(query); err == nil {
		result, err = call()
	}
	if err != nil && s.limit.Err() != nil {
		err = ErrTimedOut
	}
	return result, err
}

// bound returns the context for a statement: the values and the deadline of
// ctx, within the session's limit. A cancellation is not passed on, because
// interrupting a write can cost other requests their transaction.
func (s *Session) bound(ctx context.Context) context.Context {
	limit := s.limit
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		limit, cancel = context.WithDeadline(limit, deadline)
		_ = cancel // Rows outlive this call; the end of the session releases it.
	}
	return ambient.Rejoin(limit, ctx)
}

// release closes c, unless the end of the session already has.
func (s *Session) release(c io.Closer) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := slices.Index(s.open, c)
	if at < 0 {
		return nil
	}
	s.open = slices.Delete(s.open, at, at+1)
	return c.Close()
}
