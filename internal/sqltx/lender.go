package sqltx

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"sync/atomic"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/contexts"
	"github.com/idemkit/idemkit/internal/txctx"
)

// idleConns is for both pools of [conn]. An idle one holds no real connection.
const idleConns = 256

// Lender makes a store's sessions.
type Lender struct {
	// config is that of direct. [OpenJoined] gives it a dialect, before the first session.
	config *Config
	// direct is a pool with no database behind it. core.Tx must return *sql.Rows,
	// *sql.Row and *sql.Stmt, which only database/sql can make, so a session begins
	// a sql.Tx here that hands each statement back to it.
	direct *sql.DB
	// lastWriter is, on SQLite, the latest session to write, until it has committed or rolled back.
	lastWriter atomic.Pointer[Session]
	closed     atomic.Bool
}

// NewLender returns a lender, which must be closed.
func NewLender() *Lender {
	pool := new(joinedPool)
	l := &Lender{config: &pool.Config, direct: sql.OpenDB(pool)}
	l.direct.SetMaxIdleConns(idleConns)
	return l
}

// Close refuses new sessions.
func (l *Lender) Close() error {
	l.closed.Store(true)
	return l.direct.Close()
}

// NewSession returns a session for the request whose context is ctx.
func (l *Lender) NewSession(ctx context.Context, timeout time.Duration) (*Session, error) {
	if l.closed.Load() {
		return nil, core.ErrClosed
	}
	return &Session{
		lender: l, dialect: l.config.Dialect, work: txctx.From(ctx), timeout: timeout, busy: make(chan struct{}, 1),
		started: make(chan struct{}), finished: make(chan struct{}), decided: make(chan Decision, 1),
	}, nil
}

// ExecContext implements [core.DBTX].
func (s *Session) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	named := make([]driver.NamedValue, len(args))
	for i, arg := range args {
		named[i] = driver.NamedValue{Ordinal: i + 1, Value: arg}
		if arg, ok := arg.(sql.NamedArg); ok {
			named[i].Name, named[i].Value = arg.Name, arg.Value
		}
	}
	out, err := directTx{s}.run(ctx, Statement{SQL: query, Args: named, Text: s.dialect.Read(query)})
	return out.result, err
}

// QueryContext implements [core.DBTX].
func (s *Session) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	tx, err := s.sqlTx()
	if err != nil {
		return nil, err
	}
	return tx.QueryContext(ctx, query, args...)
}

// QueryRowContext implements [core.DBTX].
func (s *Session) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	tx, err := s.sqlTx()
	if err != nil {
		return s.lender.direct.QueryRowContext(contexts.Failing(err), query)
	}
	return tx.QueryRowContext(ctx, query, args...)
}

// PrepareContext implements [core.DBTX]. The statement keeps only its text, but a
// mistake in that shows here.
func (s *Session) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	if err := s.compile(ctx, query); err != nil {
		return nil, err
	}
	tx, err := s.sqlTx()
	if err != nil {
		return nil, err
	}
	return tx.PrepareContext(ctx, query)
}

func (s *Session) compile(ctx context.Context, query string) error {
	if err := s.lock(ctx); err != nil {
		return err
	}
	defer s.unlock()
	if err := s.accept(Statement{SQL: query, Text: s.dialect.Read(query)}); err != nil {
		return err
	}
	prepared, err := s.conn.PrepareContext(s.driverContext(ctx, true), query)
	if err != nil {
		return s.NoteError(err)
	}
	return prepared.Close()
}

// sqlTx returns the session's sql.Tx on [Lender.direct]. That costs a goroutine,
// so it begins on first use.
func (s *Session) sqlTx() (_ *sql.Tx, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return nil, ErrEnded
	}
	if s.tx == nil {
		var ctx context.Context
		ctx, s.cancelTx = context.WithCancel(context.Background())
		s.tx, err = s.lender.direct.BeginTx(directContext{ctx, s}, nil)
	}
	return s.tx, err
}

// directContext tells a [conn] which session to serve. Once it is cancelled, rows
// that are still open report its Err, so that is [ErrEnded] and not a puzzling
// "context canceled".
type directContext struct {
	context.Context
	session *Session
}

type directKey struct{}

// Value does not ask the embedded context. Package context finds a parent through
// Value, and would then give derived contexts the embedded one's Err.
func (c directContext) Value(key any) any {
	if key == (directKey{}) {
		return c.session
	}
	return nil
}

func (c directContext) Err() error {
	if c.Context.Err() != nil {
		return ErrEnded
	}
	return nil
}

// AfterFunc lets package context watch a directContext without starting a goroutine.
func (c directContext) AfterFunc(f func()) (stop func() bool) { return context.AfterFunc(c.Context, f) }

// directTx sends statements to a session as they are. The real transaction is the
// store's to end, so ending this one does nothing.
type directTx struct{ session *Session }

func (t directTx) run(ctx context.Context, st Statement) (output, error) {
	st.direct = true
	return t.session.run(ctx, st)
}

func (directTx) Commit() error   { return nil }
func (directTx) Rollback() error { return nil }
