package sqltx

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/idemkit/idemkit/internal/txctx"
)

// This file gives a session the methods of core.DBTX. Three of them return types
// that only database/sql can make: *sql.Rows, *sql.Row and *sql.Stmt. So each
// store has a *sql.DB with no database behind it, whose connections are proxies:
// a proxy hands every statement to the session that began a sql.Tx on it.

// Lender makes a store's sessions, and owns the pool of proxies.
type Lender struct {
	// Dialect is that of the store's JoinedDB. It is set before the first session.
	Dialect *Dialect

	proxies *sql.DB
	closed  atomic.Bool
}

// NewLender returns a lender, which must be closed.
func NewLender() *Lender {
	db := sql.OpenDB(proxyDriver{})
	db.SetMaxIdleConns(256)
	return &Lender{proxies: db}
}

// Close refuses new sessions.
func (l *Lender) Close() error {
	l.closed.Store(true)
	return l.proxies.Close()
}

// ExecContext implements [core.DBTX]. Its result is an interface, so it needs no proxy.
func (s *Session) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	named := make([]driver.NamedValue, len(args))
	for i, arg := range args {
		named[i] = driver.NamedValue{Ordinal: i + 1, Value: arg}
		if arg, ok := arg.(sql.NamedArg); ok {
			named[i].Name, named[i].Value = arg.Name, arg.Value
		}
	}
	out, err := s.Run(ctx, Statement{Query: query, Args: named})
	return out.Result, err
}

// QueryContext implements [core.DBTX].
func (s *Session) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	tx, err := s.proxy.open(s)
	if err != nil {
		return nil, err
	}
	return tx.QueryContext(ctx, query, args...)
}

// QueryRowContext implements [core.DBTX].
func (s *Session) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	tx, err := s.proxy.open(s)
	if err != nil {
		return s.lender.proxies.QueryRowContext(txctx.Failing(err), query)
	}
	return tx.QueryRowContext(ctx, query, args...)
}

// PrepareContext implements [core.DBTX].
func (s *Session) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	tx, err := s.proxy.open(s)
	if err != nil {
		return nil, err
	}
	return tx.PrepareContext(ctx, query)
}

// proxyTx is a session's sql.Tx on a proxy. It costs a goroutine, so it begins on first use.
type proxyTx struct {
	mu     sync.Mutex
	tx     *sql.Tx
	cancel context.CancelFunc
	closed bool
}

func (p *proxyTx) open(s *Session) (_ *sql.Tx, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, ErrEnded
	}
	if p.tx == nil {
		var ctx context.Context
		ctx, p.cancel = context.WithCancel(context.Background())
		p.tx, err = s.lender.proxies.BeginTx(txContext{ctx, s}, nil)
	}
	return p.tx, err
}

// close ends the sql.Tx by cancelling its context. Its Rollback would wait for
// rows that the handler left in the middle of a scan.
func (p *proxyTx) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed = true; p.cancel != nil {
		p.cancel()
	}
}

// txContext is the context of a proxyTx. It tells the proxy which session to
// serve. Once it is cancelled, rows that are still open report its Err, so that
// is [ErrEnded] and not a puzzling "context canceled".
type txContext struct {
	context.Context
	s *Session
}

type sessionKey struct{}

// Value does not ask the embedded context. Package context finds a parent through
// Value, and would then give derived contexts the embedded one's Err.
func (c txContext) Value(key any) any {
	if key == (sessionKey{}) {
		return c.s
	}
	return nil
}

func (c txContext) Err() error {
	if c.Context.Err() != nil {
		return ErrEnded
	}
	return nil
}

// AfterFunc lets package context watch a txContext without starting a goroutine.
func (c txContext) AfterFunc(f func()) (stop func() bool) { return context.AfterFunc(c.Context, f) }

type proxyDriver struct{}

func (proxyDriver) Connect(context.Context) (driver.Conn, error) { return new(proxy), nil }
func (proxyDriver) Open(string) (driver.Conn, error)             { return new(proxy), nil }
func (d proxyDriver) Driver() driver.Driver                      { return d }

// proxy is both a [driver.Conn] and its [driver.Tx]. The real transaction is the
// store's to end, so ending this one does nothing.
type proxy struct{ s *Session }

func (p *proxy) BeginTx(ctx context.Context, _ driver.TxOptions) (driver.Tx, error) {
	p.s = ctx.Value(sessionKey{}).(*Session)
	return p, nil
}

func (p *proxy) Commit() error   { return errors.ErrUnsupported }
func (p *proxy) Rollback() error { return nil }
func (p *proxy) Close() error    { return nil }

// Without ResetSession and IsValid, database/sql would discard a proxy each time
// that a proxyTx is cancelled.
func (p *proxy) ResetSession(context.Context) error { return nil }
func (p *proxy) IsValid() bool                      { return true }

// driver.Conn demands Begin and Prepare, but database/sql prefers the forms with a context.
func (p *proxy) Begin() (driver.Tx, error)           { return nil, errors.ErrUnsupported }
func (p *proxy) Prepare(string) (driver.Stmt, error) { return nil, errors.ErrUnsupported }

// CheckNamedValue lets every argument through, for the session to convert.
func (p *proxy) CheckNamedValue(*driver.NamedValue) error { return nil }

func (p *proxy) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	out, err := p.s.Run(ctx, Statement{Query: query, Args: args, WantsRows: true})
	return out.Rows, err
}

func (p *proxy) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	s := p.s
	if err := s.enter(ctx); err != nil {
		return nil, err
	}
	defer s.unlock()
	if err := s.guard(query); err != nil {
		return nil, err
	}
	s.used = true
	prepared, err := s.conn.PrepareContext(s.bound(ctx, true), query)
	if err != nil {
		return nil, s.blame(err)
	}
	s.prepared = append(s.prepared, prepared)
	return proxyStmt{prepared, s, query, prepared.NumInput()}, nil
}

// proxyStmt is a statement prepared on a session's connection.
type proxyStmt struct {
	driver.Stmt
	s      *Session
	query  string
	inputs int
}

func (t proxyStmt) NumInput() int { return t.inputs }

func (t proxyStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	out, err := t.s.Run(ctx, Statement{Query: t.query, Args: args, prepared: t.Stmt})
	return out.Result, err
}

func (t proxyStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	out, err := t.s.Run(ctx, Statement{Query: t.query, Args: args, WantsRows: true, prepared: t.Stmt})
	return out.Rows, err
}

func (t proxyStmt) Close() error {
	if t.s.enter(context.Background()) != nil {
		return nil // The end of the session closes it.
	}
	defer t.s.unlock()
	t.s.prepared = slices.DeleteFunc(t.s.prepared, func(open driver.Stmt) bool { return open == t.Stmt })
	return t.Stmt.Close()
}
