package sqltx

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"strings"

	"github.com/idemkit/idemkit/internal/sqltext"
)

var errControl = errors.New("idemkit: a statement of JoinedDB() must not begin or end a transaction inside a request, " +
	"step or Do: use BeginTx, or core.Outside")

var errSavepointNotAlone = errors.New("idemkit: in a read-only transaction of JoinedDB(), send SAVEPOINT, RELEASE or " +
	"ROLLBACK TO as a statement of its own")

// conn is a connection of the joined pool. It is no more than a place to keep an
// open transaction, and a real connection for as long as its user has it.
type conn struct {
	*router
	// real is taken from the ordinary pool on first need.
	real *sql.Conn
	tx   transaction
}

// transaction is a [sql.Tx] of the joined pool. Its statements go with it, whatever their context.
type transaction interface {
	driver.Tx
	run(ctx context.Context, st Statement) (Output, error)
}

func (c *conn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	out, err := c.run(ctx, Statement{Query: query, Args: args})
	return out.Result, err
}

func (c *conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	out, err := c.run(ctx, Statement{Query: query, Args: args, WantsRows: true})
	return out.Rows, err
}

func (c *conn) run(ctx context.Context, st Statement) (Output, error) {
	st.Dialect = c.Dialect
	if c.tx != nil {
		return c.tx.run(ctx, st)
	}
	at, err := c.find(ctx)
	if at.work != nil {
		if st.Effect = c.Dialect.Classify(st.Query); st.Effect == sqltext.Controls {
			return Output{}, errControl
		}
		// The lock and the unlock must meet on one connection, whenever the transaction begins.
		if at.session == nil && st.Effect < sqltext.Joins || st.Effect == sqltext.LocksConnection {
			if out, err := c.readOnPool(ctx, st, true); !RefusedWrite(err) {
				return out, err
			}
		}
		if at.session == nil {
			at, err = c.begin(ctx, at.work)
		}
	}
	switch {
	case err != nil:
		return Output{}, err
	case at.session == nil:
		return c.runPlain(ctx, st)
	}
	out, err := c.runJoined(ctx, at.session, st)
	if at.outlived(err) {
		return c.run(ctx, st)
	}
	return out, err
}

func (c *conn) runJoined(ctx context.Context, session *Session, st Statement) (Output, error) {
	if st.Effect == sqltext.MayWrite && c.Dialect.Conceals != nil && session.HasSavepoint(ctx) {
		// Should the savepoint end first, this query has no shield, and a deadline would drop the connection.
		if conceals, err := c.Dialect.Conceals(context.WithoutCancel(ctx), session, st.Query); err != nil {
			return Output{}, err
		} else if conceals {
			st.Effect = sqltext.Joins
		}
	}
	return session.Run(ctx, st)
}

func (c *conn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	tx, err := c.beginTx(ctx, sql.TxOptions{Isolation: sql.IsolationLevel(options.Isolation), ReadOnly: options.ReadOnly})
	if err != nil {
		return nil, err
	}
	c.tx = tx
	return tx, nil
}

func (c *conn) beginTx(ctx context.Context, options sql.TxOptions) (transaction, error) {
	at, err := c.find(ctx)
	if at.work != nil && at.session == nil {
		if options.ReadOnly {
			return c.beginOnPool(ctx, options, errReadOnly)
		}
		at, err = c.begin(ctx, at.work)
	}
	switch {
	case err != nil:
		return nil, err
	case at.session == nil && c.mustNotWrite(ctx):
		return c.beginOnPool(ctx, options, errNoContext)
	case at.session == nil:
		return c.beginOnPool(ctx, options, nil)
	}
	tx := &joinedTx{conn: c, session: at.session}
	err = at.session.Isolate(ctx, c.Dialect, options.Isolation)
	if err == nil && !options.ReadOnly {
		tx.savepoint, err = at.session.Savepoint(ctx, c.Dialect)
	}
	if at.outlived(err) {
		return c.beginTx(ctx, options)
	}
	return tx, err
}

// joinedTx is a transaction inside the request's. One that is read-only has
// nothing to undo, so it has no savepoint, and holds up no other statement.
type joinedTx struct {
	conn      *conn
	session   *Session
	savepoint *Savepoint
}

func (t *joinedTx) run(ctx context.Context, st Statement) (Output, error) {
	if st.Effect = st.Dialect.Classify(st.Query); st.Effect == sqltext.Controls {
		return Output{}, errControl
	}
	st.In, st.ReadOnly = t.savepoint, t.savepoint == nil
	if st.ReadOnly && st.Effect >= sqltext.MovesSavepoint {
		// It has nothing of its own to undo, and a real savepoint would undo the writes of others.
		if strings.Contains(strings.TrimRight(st.Query, "; \t\r\n"), ";") {
			return Output{}, errSavepointNotAlone
		}
		st.Query, st.Effect = "SELECT 1 WHERE 1 = 0", sqltext.Reads
	}
	return t.session.Run(ctx, st)
}

func (t *joinedTx) Commit() error   { return t.end((*Savepoint).Commit) }
func (t *joinedTx) Rollback() error { return t.end((*Savepoint).Rollback) }

func (t *joinedTx) end(how func(*Savepoint) error) error {
	if t.conn.tx = nil; t.savepoint == nil {
		return nil
	}
	return how(t.savepoint)
}

// PrepareContext keeps only the text, to be routed each time that it runs. Both
// drivers cache what they have compiled. Outside a request the text is also
// checked, so that a mistake in it still stops an app at start-up.
func (c *conn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	if at, err := c.find(ctx); err == nil && at.work == nil && c.tx == nil {
		if err := c.check(ctx, query); err != nil {
			return nil, err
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
	c.release()
	return true
}

// ResetSession spares the connection from being discarded when a context ends its transaction.
func (*conn) ResetSession(context.Context) error { return nil }

func (c *conn) Close() error {
	c.release()
	return nil
}
