package sqltx

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"

	"github.com/idemkit/idemkit/internal/sqltext"
)

// conn is a connection of JoinedDB. It is no more than a place to keep an open
// transaction, and a real connection for as long as its user has it.
type conn struct {
	*joinedPool
	borrowed
	tx transaction
	// changedIn is the session, if any, in which its user has changed the connection.
	changedIn *Session
}

var (
	errChangedOutside = errors.New("idemkit: this sql.Conn has a setting, a temporary table or a BEGIN that the request's " +
		"transaction, which is on another connection, would lack: make that change inside the middleware and with the " +
		"request's context, or give this statement core.Outside")
	errChangedInside = errors.New("idemkit: this sql.Conn was changed in the transaction of a request, step or Do, and " +
		"this statement would run on another connection: take a new sql.Conn for it, and make the change there")
	errLockAmongRows = errors.New("idemkit: a query that takes an advisory lock of the session runs on the pool, where it " +
		"would miss what its request has written: use pg_advisory_xact_lock, or run it before the first write")
)

// transaction is behind a [sql.Tx]. Its statements go with it, whatever their context.
type transaction interface {
	driver.Tx
	run(ctx context.Context, st Statement) (output, error)
}

func (c *conn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	out, err := c.run(ctx, Statement{SQL: query, Args: args})
	return out.result, err
}

func (c *conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	out, err := c.run(ctx, Statement{SQL: query, Args: args, wantsRows: true})
	if err != nil {
		return nil, err
	}
	return out.rows, nil
}

// run sends a statement to where it belongs.
func (c *conn) run(ctx context.Context, st Statement) (output, error) {
	st.Text = c.Dialect.Read(st.SQL)
	if c.tx != nil {
		if inner, ok := c.tx.(*InnerTx); ok && st.Text.ChangesConnection {
			c.changedIn = inner.s
		}
		return c.tx.run(ctx, st)
	}
	at, err := c.find(ctx)
	if err == nil && st.Text.Effect <= sqltext.MayWrite {
		at, err = c.awaitWrites(ctx, at)
	}
	switch effect := st.Text.Effect; {
	case err != nil:
		return output{}, err
	case c.changedIn != nil && c.changedIn != at.session && !st.Text.ChangesConnection: // A late RESET does no harm.
		return output{}, errChangedInside
	case at.work == nil:
		return c.runPlain(ctx, st)
	case effect == sqltext.Controls:
		return output{}, errControls
	case effect == sqltext.StaysOnPool && st.Text.Lock == sqltext.LockAmongRows && at.session != nil:
		return output{}, errLockAmongRows
	// Until a request writes, its reads use the pool and hold up nobody. So does a pragma that changes nothing.
	case effect == sqltext.StaysOnPool, at.session == nil && (effect < sqltext.Joins || len(st.Text.Pragmas) > 0):
		if out, err := c.readOnPool(ctx, st, true); !refusedWrite(err) {
			return out, err
		}
	}
	at, err = c.join(ctx, at)
	if err != nil {
		return output{}, err
	} else if at.session == nil {
		return c.runPlain(ctx, st)
	}
	if st.Text.ChangesConnection {
		c.changedIn = at.session
	}
	out, err := at.session.run(ctx, st)
	if at.outlived(ctx, err) {
		return c.run(ctx, st)
	}
	return out, err
}

// join begins the transaction of at.work, unless it is open. The place that it
// returns has no session if the request has ended meanwhile, or is on another store.
func (c *conn) join(ctx context.Context, at place) (place, error) {
	c.usedByRequest = true
	if c.real != nil && c.traces.Remain(ctx, c.Dialect, c.real) {
		return place{}, errChangedOutside
	}
	if at.session != nil {
		return at, nil
	}
	return c.begin(ctx, at.work)
}

func (c *conn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	tx, err := c.beginTx(ctx, sql.TxOptions{Isolation: sql.IsolationLevel(options.Isolation), ReadOnly: options.ReadOnly})
	if err != nil {
		return nil, err
	}
	c.tx = tx
	return openTx{c}, nil
}

func (c *conn) beginTx(ctx context.Context, options sql.TxOptions) (transaction, error) {
	if session, ok := ctx.Value(directKey{}).(*Session); ok {
		return directTx{session}, nil
	}
	at, err := c.find(ctx)
	if err == nil && c.changedIn != nil && c.changedIn != at.session {
		return nil, errChangedInside
	}
	if at.work != nil && (at.session != nil || !options.ReadOnly) {
		at, err = c.join(ctx, at)
	}
	switch {
	case err != nil:
		return nil, err
	case at.session == nil:
		return c.beginOnPool(ctx, at, options)
	}
	tx, err := at.session.BeginTx(ctx, options)
	if at.outlived(ctx, err) {
		return c.beginTx(ctx, options)
	}
	return tx, err
}

// openTx ends the transaction of a conn.
type openTx struct{ conn *conn }

func (t openTx) Commit() error   { return t.take().Commit() }
func (t openTx) Rollback() error { return t.take().Rollback() }

func (t openTx) take() transaction {
	tx := t.conn.tx
	t.conn.tx = nil
	return tx
}

// PrepareContext keeps only the text, to be routed each time that it runs. Outside
// a request it also compiles it, so that a mistake still stops an app at start-up.
func (c *conn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	if c.tx == nil {
		if at, err := c.find(ctx); err == nil && at.work == nil {
			return stmt{c, query}, c.compile(ctx, query)
		}
	}
	return stmt{c, query}, nil
}

type stmt struct {
	conn  *conn
	query string
}

func (s stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.conn.ExecContext(ctx, s.query, args)
}

func (s stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.conn.QueryContext(ctx, s.query, args)
}

func (stmt) NumInput() int { return -1 }
func (stmt) Close() error  { return nil }

// The driver's interfaces demand these four, but database/sql prefers the forms with a context.
func (stmt) Exec([]driver.Value) (driver.Result, error) { return nil, errors.ErrUnsupported }
func (stmt) Query([]driver.Value) (driver.Rows, error)  { return nil, errors.ErrUnsupported }
func (*conn) Begin() (driver.Tx, error)                 { return nil, errors.ErrUnsupported }
func (*conn) Prepare(string) (driver.Stmt, error)       { return nil, errors.ErrUnsupported }

// CheckNamedValue lets every argument through, for the real driver to judge.
func (*conn) CheckNamedValue(*driver.NamedValue) error { return nil }

// IsValid is how database/sql tells a connection that its user is done with it.
func (c *conn) IsValid() bool {
	c.giveBack()
	c.changedIn = nil
	return true
}

// ResetSession spares the connection from being discarded when a context ends its transaction.
func (*conn) ResetSession(context.Context) error { return nil }

func (c *conn) Close() error {
	c.giveBack()
	return nil
}
