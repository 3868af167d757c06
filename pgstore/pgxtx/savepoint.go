package pgxtx

import (
	"context"
	"database/sql"
	"errors"

	"github.com/jackc/pgx/v5"
)

// Begin on the request's transaction stands in for a pool's, so the session must
// know of it, to keep the writes of others out. One inside that is plain SQL, as in pgx.
func (t *tx) Begin(ctx context.Context) (_ pgx.Tx, err error) {
	inner := &tx{session: t.session, conn: t.conn, outer: t, savepoint: t.savepoint}
	if t.outer == nil {
		inner.savepoint, err = t.session.BeginTx(ctx, sql.TxOptions{})
	} else {
		inner.name = t.session.SavepointName()
		_, err = t.Exec(ctx, "SAVEPOINT "+inner.name)
	}
	if err != nil {
		return nil, err
	}
	return inner, nil
}

func (t *tx) isClosed() bool { return t.closed.Load() || t.outer != nil && t.outer.isClosed() }

func (t *tx) Commit(ctx context.Context) error {
	if t.outer == nil {
		return errNoSavepoint
	} else if t.name != "" {
		return t.endInner(ctx, "RELEASE "+t.name)
	}
	if err := ctx.Err(); err != nil {
		return err
	} else if t.closed.Swap(true) {
		return pgx.ErrTxClosed
	}
	err := t.savepoint.CommitUnless(func() error {
		if t.conn.PgConn().TxStatus() == 'E' { // A statement has failed.
			return pgx.ErrTxCommitRollback
		}
		return nil
	})
	return t.reopenIfBusy(err)
}

// Rollback works after ctx has ended, so that the request can go on.
func (t *tx) Rollback(ctx context.Context) error {
	if t.outer == nil {
		return errNoSavepoint
	} else if t.name != "" {
		return t.endInner(context.WithoutCancel(ctx), "ROLLBACK TO "+t.name+"; RELEASE "+t.name)
	}
	if t.closed.Swap(true) {
		return pgx.ErrTxClosed
	}
	return t.reopenIfBusy(t.savepoint.Rollback())
}

// reopenIfBusy lets a deferred Rollback end a savepoint that open results kept from ending.
func (t *tx) reopenIfBusy(err error) error {
	if errors.Is(err, errBusy) {
		t.closed.Store(false)
	}
	return err
}

func (t *tx) endInner(ctx context.Context, command string) error {
	_, err := t.Exec(ctx, command)
	if err == nil { // Otherwise a deferred Rollback can still undo it.
		t.closed.Store(true)
	}
	return err
}
