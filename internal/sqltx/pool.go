package sqltx

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/sqltext"
)

// readAhead is how many rows a statement that may write must give before it counts
// as a read. If it tries to write after that, it fails. A shorter result frees
// its connection at once.
const readAhead = 1000

// acquire gives c a real connection. It keeps that until its user is done, so the
// statements of a [sql.Conn] share their settings, temporary tables and locks.
func (c *conn) acquire(ctx context.Context) (err error) {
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

func (c *conn) release() {
	if c.real != nil {
		_ = c.real.Close() // It fails only if a broken connection has closed itself.
		c.real = nil
	}
}

// Ping implements [driver.Pinger].
func (c *conn) Ping(ctx context.Context) error {
	if err := c.acquire(ctx); err != nil {
		return err
	}
	return c.real.PingContext(ctx)
}

// check compiles a query, to learn of any mistake in it.
func (c *conn) check(ctx context.Context, query string) error {
	if err := c.acquire(ctx); err != nil {
		return err
	}
	prepared, err := c.real.PrepareContext(ctx, query)
	if err != nil {
		return err
	}
	return prepared.Close()
}

// runPlain runs a statement that joins nothing.
func (c *conn) runPlain(ctx context.Context, st Statement) (Output, error) {
	if c.mustNotWrite(ctx) {
		st.Effect = c.Dialect.Classify(st.Query)
		out, err := c.readOnPool(ctx, st, false)
		if RefusedWrite(err) {
			err = errNoContext(st.Query)
		}
		return out, err
	}
	if err := c.acquire(ctx); err != nil {
		return Output{}, err
	}
	return send(ctx, c.real, st, unchanged)
}

// readOnPool runs a statement unless it writes, which [RefusedWrite] then tells from
// its error. One that could hide the refusal of a write does not run either.
func (c *conn) readOnPool(ctx context.Context, st Statement, canJoin bool) (out Output, err error) {
	if st.Effect >= sqltext.Writes {
		return Output{}, ErrWouldWrite
	}
	if c.real == nil {
		defer func() {
			rows, _ := out.Rows.(*Rows)
			if RefusedWrite(err) || canJoin && st.Effect == sqltext.MayWrite && rows != nil && rows.Ended() {
				c.release() // A transaction that begins next may need it.
			}
		}()
	}
	if err := c.acquire(ctx); err != nil {
		return Output{}, err
	}
	if st.Effect, err = c.ask(ctx, st); err != nil {
		return Output{}, err
	} else if st.Effect == sqltext.Reads {
		return send(ctx, c.real, st, unchanged)
	}
	if c.Dialect.Conceals != nil {
		if conceals, err := c.Dialect.Conceals(ctx, c.real, st.Query); err != nil || conceals {
			return Output{}, cmp.Or(err, ErrWouldWrite)
		}
	}
	return c.tryReadOnly(ctx, st)
}

// ask learns the effect of a statement without running it, if the database can
// tell. It fails for a write.
func (c *conn) ask(ctx context.Context, st Statement) (effect sqltext.Effect, err error) {
	if effect = st.Effect; effect == sqltext.MayWrite && c.Dialect.Ask != nil {
		err = c.real.Raw(func(raw any) (err error) {
			effect, err = c.Dialect.Ask(ctx, raw.(Conn), st.Query)
			return err
		})
	}
	if err == nil && effect == sqltext.Writes {
		err = ErrWouldWrite
	}
	return effect, err
}

// tryReadOnly runs a statement in a read-only transaction of its own, where the database refuses any write.
func (c *conn) tryReadOnly(ctx context.Context, st Statement) (Output, error) {
	tx, err := c.real.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return Output{}, err
	}
	if !st.WantsRows {
		// After a panic, as in an argument's Value method, release would wait for tx for ever.
		defer func() { _ = tx.Rollback() }()
	}
	out, err := send(ctx, tx, st, func(err error) error {
		if err != nil {
			_ = tx.Rollback()
			return err
		}
		return tx.Commit() // A rollback would undo a SET.
	})
	if rows, ok := out.Rows.(*Rows); ok {
		if err := rows.Fill(readAhead); err != nil {
			return Output{}, err
		}
	}
	return out, err
}

func unchanged(err error) error { return err }

// send runs a statement on db, and calls end when that is done with it.
func send(ctx context.Context, db core.DBTX, st Statement, end func(error) error) (Output, error) {
	args := make([]any, len(st.Args))
	for i, arg := range st.Args {
		if args[i] = arg.Value; arg.Name != "" {
			args[i] = sql.Named(arg.Name, arg.Value)
		}
	}
	if !st.WantsRows {
		result, err := db.ExecContext(ctx, st.Query, args...)
		return Output{Result: result}, end(err)
	}
	rows, err := db.QueryContext(ctx, st.Query, args...)
	if err != nil {
		return Output{}, end(err)
	}
	names, err := rows.Columns()
	if err != nil {
		return Output{}, end(errors.Join(err, rows.Close()))
	}
	return Output{Rows: NewRows(&poolRows{rows: rows, names: names}, end)}, nil
}

// poolRows makes a driver's rows of the ordinary pool's.
type poolRows struct {
	rows    *sql.Rows
	names   []string
	targets []any
}

func (r *poolRows) Columns() []string { return r.names }
func (r *poolRows) Close() error      { return r.rows.Close() }

func (r *poolRows) Next(dest []driver.Value) error {
	if !r.rows.Next() {
		return cmp.Or(r.rows.Err(), io.EOF)
	}
	r.targets = r.targets[:0]
	for i := range dest {
		r.targets = append(r.targets, (*any)(&dest[i]))
	}
	return r.rows.Scan(r.targets...)
}

// Describe gives [Rows] the column types.
func (r *poolRows) Describe() []Column {
	types, _ := r.rows.ColumnTypes() // Next reports the error.
	columns := make([]Column, len(types))
	for i, t := range types {
		c := &columns[i]
		c.DatabaseType, c.ScanType = t.DatabaseTypeName(), t.ScanType()
		c.Length, c.HasLength = t.Length()
		c.Precision, c.Scale, c.HasPrecision = t.DecimalSize()
		c.Nullable, c.HasNullable = t.Nullable()
	}
	return columns
}

// poolTx is a transaction of the ordinary pool.
type poolTx struct {
	conn *conn
	tx   *sql.Tx
	// refuse, if set, returns the error for a query that writes.
	refuse func(query string) error
}

func (c *conn) beginOnPool(ctx context.Context, options sql.TxOptions, refuse func(string) error) (transaction, error) {
	if err := c.acquire(ctx); err != nil {
		return nil, err
	}
	options.ReadOnly = options.ReadOnly || refuse != nil
	tx, err := c.real.BeginTx(ctx, &options)
	return &poolTx{c, tx, refuse}, err
}

func (t *poolTx) run(ctx context.Context, st Statement) (Output, error) {
	if t.refuse == nil {
		return send(ctx, t.tx, st, unchanged)
	}
	explain := func(err error) error {
		if RefusedWrite(err) {
			return t.refuse(st.Query)
		}
		return err
	}
	st.Effect = st.Dialect.Classify(st.Query)
	if _, err := t.conn.ask(ctx, st); err != nil { // SQLite would let a read-only transaction write.
		return Output{}, explain(err)
	}
	return send(ctx, t.tx, st, explain)
}

func (t *poolTx) Commit() error {
	t.conn.tx = nil
	return t.tx.Commit()
}

func (t *poolTx) Rollback() error {
	t.conn.tx = nil
	if err := t.tx.Rollback(); !errors.Is(err, sql.ErrTxDone) { // The same context ends both transactions.
		return err
	}
	return nil
}
