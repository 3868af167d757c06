package sqlstore

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"reflect"
)

// Lender makes sessions. It is a database/sql driver whose connections only
// forward to a session's, because nothing else can make a *sql.Rows.
type Lender struct{ db *sql.DB }

// NewLender returns a lender, which must be closed.
func NewLender() Lender {
	db := sql.OpenDB(proxyDriver{})
	db.SetMaxIdleConns(maxBatch)
	return Lender{db}
}

// Close refuses new sessions.
func (l Lender) Close() error { return l.db.Close() }

// txContext brings a session to its proxy, and ends the [sql.Tx] without waiting
// for it. Rows that outlive it report its Err.
type txContext struct {
	context.Context
	s *Session
}

type sessionKey struct{}

// Value hides the inner context, or its children would take their Err from it.
func (c txContext) Value(key any) any {
	if key == (sessionKey{}) {
		return c.s
	}
	return nil
}

func (c txContext) Err() error {
	if c.Context.Err() != nil {
		return errEnded
	}
	return nil
}

// AfterFunc spares each child a goroutine.
func (c txContext) AfterFunc(f func()) (stop func() bool) { return context.AfterFunc(c.Context, f) }

type proxyDriver struct{}

func (proxyDriver) Connect(context.Context) (driver.Conn, error) { return new(proxy), nil }
func (proxyDriver) Open(string) (driver.Conn, error)             { return new(proxy), nil }
func (d proxyDriver) Driver() driver.Driver                      { return d }

// proxy is both a connection and its transaction, which the store ends itself.
type proxy struct{ s *Session }

func (p *proxy) BeginTx(ctx context.Context, _ driver.TxOptions) (driver.Tx, error) {
	p.s = ctx.Value(sessionKey{}).(*Session)
	return p, nil
}

func (p *proxy) Commit() error   { return errors.ErrUnsupported }
func (p *proxy) Rollback() error { return nil }
func (p *proxy) Close() error    { return nil }

// With these two, database/sql reuses a connection whose context was cancelled.
func (p *proxy) ResetSession(context.Context) error { return nil }
func (p *proxy) IsValid() bool                      { return true }

// database/sql calls only the forms that take a context.
func (p *proxy) Begin() (driver.Tx, error)           { return nil, errors.ErrUnsupported }
func (p *proxy) Prepare(string) (driver.Stmt, error) { return nil, errors.ErrUnsupported }

func (p *proxy) CheckNamedValue(v *driver.NamedValue) error {
	if checker, ok := p.s.conn.(driver.NamedValueChecker); ok {
		return checker.CheckNamedValue(v)
	}
	return driver.ErrSkip
}

// Conn is what a session needs of a driver's connection.
type Conn interface {
	driver.ExecerContext
	driver.QueryerContext
	driver.ConnPrepareContext
}

func (p *proxy) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	return use(p.s, query, func() (driver.Result, error) { return p.s.conn.ExecContext(p.s.bound(ctx), query, args) })
}

func (p *proxy) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return use(p.s, query, func() (driver.Rows, error) { return p.s.track(p.s.conn.QueryContext(p.s.bound(ctx), query, args)) })
}

func (p *proxy) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	return use(p.s, query, func() (driver.Stmt, error) {
		raw, err := p.s.conn.PrepareContext(p.s.bound(ctx), query)
		if err != nil {
			return nil, err
		}
		p.s.open = append(p.s.open, raw)
		return stmt{raw, p.s, raw.NumInput()}, nil
	})
}

type stmt struct {
	driver.Stmt
	s      *Session
	inputs int
}

func (t stmt) NumInput() int { return t.inputs }
func (t stmt) Close() error  { return t.s.release(t.Stmt) }

func (t stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return use(t.s, "", func() (driver.Result, error) {
		return t.Stmt.(driver.StmtExecContext).ExecContext(t.s.bound(ctx), args)
	})
}

func (t stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return use(t.s, "", func() (driver.Rows, error) {
		return t.s.track(t.Stmt.(driver.StmtQueryContext).QueryContext(t.s.bound(ctx), args))
	})
}

type rows struct {
	raw     driver.Rows
	s       *Session
	columns []string
}

func (s *Session) track(raw driver.Rows, err error) (driver.Rows, error) {
	if err != nil {
		return nil, err
	}
	s.open = append(s.open, raw)
	return rows{raw, s, raw.Columns()}, nil
}

func (r rows) Columns() []string { return r.columns }
func (r rows) Close() error      { return r.s.release(r.raw) }

func (r rows) Next(dest []driver.Value) error {
	_, err := use(r.s, "", func() (struct{}, error) { return struct{}{}, r.raw.Next(dest) })
	return err
}

// ORMs read the column types to scan into maps.

func (r rows) ColumnTypeDatabaseTypeName(i int) string {
	return describe(r, "", func(t driver.RowsColumnTypeDatabaseTypeName) string { return t.ColumnTypeDatabaseTypeName(i) })
}

func (r rows) ColumnTypeScanType(i int) reflect.Type {
	return describe(r, reflect.TypeFor[any](), func(t driver.RowsColumnTypeScanType) reflect.Type { return t.ColumnTypeScanType(i) })
}

func describe[Typed driver.Rows, T any](r rows, unknown T, get func(Typed) T) T {
	r.s.mu.Lock()
	defer r.s.mu.Unlock()
	if typed, ok := r.raw.(Typed); ok && r.s.err == nil {
		return get(typed)
	}
	return unknown
}
