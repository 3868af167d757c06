// Package pgxtx gives the transaction of a request, step or Do as a [pgx.Tx], for
// code on pgx itself: sqlc's pgx output, river's pgx driver, CopyFrom and batches.
//
// The engine must be atomic, and on a pgstore.Store whose *sql.DB is pgx's, such
// as one from stdlib.OpenDBFromPool.
package pgxtx

import (
	"context"
	"database/sql/driver"
	"errors"
	"reflect"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/sqltx"
	"github.com/idemkit/idemkit/internal/txctx"
)

var (
	errNotPgx      = errors.New("pgxtx: the engine's store must be a pgstore.Store on pgx's stdlib driver")
	errNoSavepoint = errors.New("pgxtx: the way that the request, step or Do ends decides whether its transaction commits; " +
		"call Begin for a savepoint, which you can commit or roll back")
)

// From is [core.Tx] for pgx: the same transaction, and the same errors. Code that
// workers share can use its own pool on [core.ErrNoRequest].
//
// As in any pgx.Tx, a failed statement aborts it, results must be closed before
// the next statement, and Begin makes a savepoint. Its own Commit and Rollback fail.
// While that savepoint is open, run statements on it: if its Rollback undoes any
// other, the request fails. One that is left open rolls back.
// Do not keep what its Conn method returns past the handler or Config.TxTimeout.
func From(ctx context.Context) (pgx.Tx, error) {
	work := txctx.From(ctx)
	if work == nil {
		return nil, core.ErrNoRequest
	}
	if err := work.Begin(ctx); err != nil {
		return nil, err
	}
	phase, open := work.Transaction(ctx)
	session, ok := open.(*sqltx.Session)
	if phase != txctx.Open {
		return nil, sqltx.ErrEnded
	} else if !ok {
		return nil, errNotPgx
	}
	stdlib, ok := session.Conn().(interface{ Conn() *pgx.Conn })
	if !ok {
		return nil, errNotPgx
	}
	return &tx{session: session, conn: stdlib.Conn()}, nil
}

// tx makes each call in the session's turn, because the store takes the
// connection back at the end, or on a timeout, whatever the handler is doing.
type tx struct {
	session *sqltx.Session
	conn    *pgx.Conn
	// outer is what t was begun on. It is nil for the request's transaction itself.
	outer *tx
	// savepoint is that of the outermost Begin, and name that of a Begin inside it.
	savepoint *sqltx.InnerTx
	name      string
	closed    atomic.Bool
}

// use runs call, which returns its result if that is still open.
func (t *tx) use(ctx context.Context, call func(context.Context) (sqltx.OpenResult, error), statements ...sqltx.Statement) error {
	if t.isClosed() {
		return pgx.ErrTxClosed
	}
	return t.session.Raw(ctx, t.savepoint, statements, call)
}

func statement(sql string, args []any) sqltx.Statement {
	st := sqltx.Statement{SQL: sql, Args: make([]driver.NamedValue, len(args))}
	for i, arg := range args {
		st.Args[i].Value = arg
	}
	return st
}

func (t *tx) Exec(ctx context.Context, sql string, args ...any) (tag pgconn.CommandTag, err error) {
	err = t.use(ctx, func(ctx context.Context) (_ sqltx.OpenResult, err error) {
		tag, err = t.conn.Exec(ctx, sql, args...)
		return nil, err
	}, statement(sql, args))
	return tag, err
}

func (t *tx) Prepare(ctx context.Context, name, sql string) (description *pgconn.StatementDescription, err error) {
	err = t.use(ctx, func(ctx context.Context) (_ sqltx.OpenResult, err error) {
		description, err = t.conn.Prepare(ctx, name, sql)
		return nil, err
	}, statement(sql, nil))
	return description, err
}

func (t *tx) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, source pgx.CopyFromSource) (copied int64, err error) {
	err = t.use(ctx, func(ctx context.Context) (_ sqltx.OpenResult, err error) {
		copied, err = t.conn.CopyFrom(ctx, table, columns, source)
		return nil, err
	})
	return copied, err
}

func (t *tx) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	var r *rows
	err := t.use(ctx, func(ctx context.Context) (sqltx.OpenResult, error) {
		inner, err := t.conn.Query(ctx, sql, args...)
		if err != nil {
			return nil, err
		}
		r = &rows{Rows: inner, owner: true, result: &result{close: func() error { inner.Close(); return t.session.NoteError(inner.Err()) }}}
		return r.result, nil
	}, statement(sql, args))
	if err != nil {
		return failedRows(err), err
	}
	return r, nil
}

func (t *tx) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	r, _ := t.Query(ctx, sql, args...) // The rows hold the error too.
	return row{r}
}

func (t *tx) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	statements := make([]sqltx.Statement, b.Len())
	for i, queued := range b.QueuedQueries {
		statements[i] = statement(queued.SQL, queued.Arguments)
	}
	var sent *batch
	err := t.use(ctx, func(ctx context.Context) (sqltx.OpenResult, error) {
		inner := t.conn.SendBatch(ctx, b)
		sent = &batch{inner, &result{close: func() error { return t.session.NoteError(inner.Close()) }}}
		return sent.result, nil
	}, statements...)
	if err != nil {
		return &batch{result: &result{err: err}}
	}
	return sent
}

func (t *tx) Conn() *pgx.Conn { return t.conn }

// LargeObjects sets that type's one field, a pgx.Tx, for which pgx has no constructor.
func (t *tx) LargeObjects() (objects pgx.LargeObjects) {
	field := reflect.ValueOf(&objects).Elem().Field(0)
	reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem().Set(reflect.ValueOf(t))
	return objects
}
