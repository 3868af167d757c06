package sqltx

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/sqltext"
	"github.com/idemkit/idemkit/internal/txctx"
)

// This file is a [conn] on the store's ordinary pool.

// rowsToProveRead is how many rows a statement that may write must give before it
// counts as a read. If it tries to write after that, it fails. A shorter result
// frees its connection at once.
const rowsToProveRead = 1000

// borrowed is a real connection. A conn keeps it until its user is done, so that
// the statements of a [sql.Conn] share their settings, temporary tables and locks.
type borrowed struct {
	real   *sql.Conn
	traces Traces
	// tuned says that a pragma has changed it, in a way that no statement's result depends on.
	tuned         bool
	usedByRequest bool
}

func (c *conn) borrow(ctx context.Context) (err error) {
	if c.real != nil {
		return nil
	}
	if c.CheckReachable != nil {
		if err := c.CheckReachable(ctx); err != nil {
			return err
		}
	}
	c.real, err = c.Pool.Conn(ctx)
	return err
}

// note comes before each statement on the real connection.
func (c *conn) note(ctx context.Context, text sqltext.Query) {
	c.usedByRequest = c.usedByRequest || c.mayJoin(txctx.From(ctx)) || c.mayJoin(txctx.OnGoroutine())
	if text.Effect == sqltext.StaysOnPool && len(text.Pragmas) > 0 {
		c.tuned = true
		return
	}
	text.ChangesConnection = text.ChangesConnection || text.Effect == sqltext.Controls
	c.traces.Add(text)
}

// giveBack returns the real connection to its pool, unless a request has changed it.
func (c *conn) giveBack() {
	if c.real != nil {
		if c.usedByRequest && (c.tuned || c.traces.changed || c.traces.calls != nil) {
			ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
			defer cancel()
			if c.tuned || c.traces.Remain(ctx, c.Dialect, c.real) {
				Discard(ctx, c.Dialect, c.real)
			}
		}
		_ = c.real.Close() // It fails only for a connection that is closed already.
	}
	c.borrowed = borrowed{}
}

// Ping implements [driver.Pinger].
func (c *conn) Ping(ctx context.Context) error {
	if err := c.borrow(ctx); err != nil {
		return err
	}
	return c.real.PingContext(ctx)
}

// compile learns of any mistake in a query. It leaves out a pragma, which SQLite would act on.
func (c *conn) compile(ctx context.Context, query string) error {
	if err := c.borrow(ctx); err != nil || c.Dialect.Read(query).ChangesConnection {
		return err
	}
	prepared, err := c.real.PrepareContext(ctx, query)
	if err != nil {
		return err
	}
	return prepared.Close()
}

// runPlain runs a statement that joins nothing.
func (c *conn) runPlain(ctx context.Context, st Statement) (output, error) {
	if c.mustNotWrite(ctx) {
		out, err := c.readOnPool(ctx, st, false)
		if refusedWrite(err) {
			err = errNoContext(st.SQL)
		}
		return out, err
	}
	if err := c.borrow(ctx); err != nil {
		return output{}, err
	}
	return c.send(ctx, c.real, st, unchanged)
}

// readOnPool runs a statement unless it writes, which [refusedWrite] then tells from
// its error. With canJoin, the same goes for one that belongs in the request's transaction.
func (c *conn) readOnPool(ctx context.Context, st Statement, canJoin bool) (out output, err error) {
	if st.Text.Effect >= sqltext.Writes {
		return output{}, ErrWouldWrite
	}
	mayWrite := st.Text.Effect == sqltext.MayWrite
	if c.real == nil {
		defer func() {
			if refusedWrite(err) || canJoin && mayWrite && out.rows != nil && out.rows.ended() {
				c.giveBack() // A transaction that begins next may need the connection.
			}
		}()
	}
	if err := c.borrow(ctx); err != nil {
		return output{}, err
	}
	if mayWrite || len(st.Text.Calls) > 0 || len(st.Text.Pragmas) > 0 {
		if st.Text, err = askOn(ctx, c.Dialect, c.real, st); err != nil {
			return output{}, err
		}
	}
	switch effect := st.Text.Effect; {
	case effect == sqltext.Writes, effect == sqltext.Joins && canJoin:
		return output{}, ErrWouldWrite
	case c.Dialect.Server == nil:
		return c.send(ctx, c.real, st, unchanged)
	}
	return c.tryReadOnly(ctx, st)
}

// tryReadOnly runs a statement in a read-only transaction of its own, where the database refuses any write.
func (c *conn) tryReadOnly(ctx context.Context, st Statement) (out output, err error) {
	tx, err := c.real.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return output{}, err
	}
	defer func() {
		if out.rows == nil { // After a panic, as in an argument's Value method, giveBack would wait for tx for ever.
			_ = tx.Rollback()
		}
	}()
	out, err = c.send(ctx, tx, st, func(err error) error {
		if err != nil {
			_ = tx.Rollback()
			return err
		}
		return tx.Commit() // A rollback would undo a SET.
	})
	if out.rows != nil {
		err = out.rows.readAhead(rowsToProveRead)
	}
	return out, err
}

func unchanged(err error) error { return err }

// send runs a statement on db, which is on the real connection, and calls end when that is done with it.
func (c *conn) send(ctx context.Context, db core.DBTX, st Statement, end func(error) error) (output, error) {
	c.note(ctx, st.Text)
	args := make([]any, len(st.Args))
	for i, arg := range st.Args {
		args[i] = arg.Value
		if arg.Name != "" {
			args[i] = sql.Named(arg.Name, arg.Value)
		}
	}
	if !st.wantsRows {
		result, err := db.ExecContext(ctx, st.SQL, args...)
		return output{result: result}, end(err)
	}
	source, err := db.QueryContext(ctx, st.SQL, args...)
	if err != nil {
		return output{}, end(err)
	}
	names, err := source.Columns()
	if err != nil {
		return output{}, end(errors.Join(err, source.Close()))
	}
	return output{rows: newRows(&poolRows{Rows: source, names: names}, c.Dialect, end)}, nil
}

// poolTx is a transaction of the ordinary pool.
type poolTx struct {
	*sql.Tx
	conn *conn
	// at has the request, if any, that began it to read.
	at place
	// readOnly says that it must refuse a write: for at's sake, or for RequireContext's.
	readOnly bool
}

func (c *conn) beginOnPool(ctx context.Context, at place, options sql.TxOptions) (transaction, error) {
	if err := c.borrow(ctx); err != nil {
		return nil, err
	}
	readOnly := at.work != nil || c.mustNotWrite(ctx)
	options.ReadOnly = options.ReadOnly || readOnly
	tx, err := c.real.BeginTx(ctx, &options)
	c.note(ctx, sqltext.Query{})
	return poolTx{Tx: tx, conn: c, at: at, readOnly: readOnly}, err
}

func (t poolTx) refuse(query string) error {
	if t.at.work != nil {
		return ErrWouldWrite
	}
	return errNoContext(query)
}

func (t poolTx) run(ctx context.Context, st Statement) (_ output, err error) {
	c := t.conn
	if !t.readOnly {
		return c.send(ctx, t.Tx, st, unchanged)
	}
	if _, err := c.awaitWrites(ctx, t.at); err != nil {
		return output{}, err
	}
	if c.Dialect.Server == nil && st.Text.Effect == sqltext.MayWrite { // SQLite lets a read-only transaction write.
		if st.Text, err = askOn(ctx, c.Dialect, c.real, st); err != nil {
			return output{}, err
		}
	}
	if c.Dialect.Server == nil && st.Text.Effect == sqltext.Writes {
		return output{}, t.refuse(st.SQL)
	}
	return c.send(ctx, t.Tx, st, func(err error) error {
		if refusedWrite(err) {
			return t.refuse(st.SQL)
		}
		return err
	})
}

func (t poolTx) Rollback() error {
	if err := t.Tx.Rollback(); !errors.Is(err, sql.ErrTxDone) { // The same context ends both transactions.
		return err
	}
	return nil
}
