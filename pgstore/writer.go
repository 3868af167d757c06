package pgstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/sqlstore"
)

// callTimeout bounds a call to the database, with its wait for a connection.
const callTimeout = 10 * time.Second

// writer sends whatever is queued as one statement: one round trip, one commit.
type writer struct {
	db   *sql.DB
	conn *sql.Conn
	// keep says that the pool is large enough for conn to be held between batches.
	keep bool
	// sent says that the batch has gone out, and so may have committed despite an error.
	sent bool
	// takeBack is given each claim that failed after it was sent.
	takeBack func(core.Claim)
}

func (w *writer) commitQueued(queue *sqlstore.Queue) {
	defer w.release()
	for queue.Wait() {
		batch := queue.Take()
		w.sent = false
		err := w.commit(batch, false)
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			err = w.commit(batch, true) // The connection may only have gone stale.
		}
		if err != nil {
			sqlstore.Isolate(batch, err, func(one []*sqlstore.Op) error { return w.commit(one, true) })
		}
		for _, op := range batch {
			if w.sent && op.Kind == sqlstore.Claim && errors.Is(op.Err, sqlstore.ErrUnreachable) {
				w.takeBack(op.Claim)
			}
		}
		if errors.Is(err, sqlstore.ErrUnreachable) {
			queue.FailWaiting(err)
		}
		queue.Finish()
	}
}

// commit sends a batch. With again set, an earlier try may have committed unseen.
func (w *writer) commit(batch []*sqlstore.Op, again bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	err := w.send(ctx, batch)
	if err != nil || !w.keep {
		w.release()
	}
	switch {
	case err != nil && isStatementFault(err):
		return fmt.Errorf("pgstore: %w", err)
	case err != nil:
		return fmt.Errorf("pgstore: %w: %w", sqlstore.ErrUnreachable, err)
	}
	for _, op := range batch {
		if again && op.Record.Owner == op.Claim.Owner && op.Record.State == core.Running {
			op.Record = core.Record{State: core.Claimed}
		}
	}
	return nil
}

// isStatementFault tells what the server said of a statement from a lost
// connection (08), a refused login (28), a shortage (53) or a shutdown (57).
func isStatementFault(err error) bool {
	e, ok := errors.AsType[interface {
		error
		SQLState() string
	}](err)
	return ok && len(e.SQLState()) == 5 && !slices.Contains([]string{"08", "28", "53", "57"}, e.SQLState()[:2])
}

func (w *writer) send(ctx context.Context, batch []*sqlstore.Op) (err error) {
	if w.conn == nil {
		if w.conn, err = w.db.Conn(ctx); err != nil {
			return err
		}
	}
	var args arguments
	for _, op := range batch {
		args.add(&op.Write)
	}
	w.sent = true
	rows, err := w.conn.QueryContext(ctx, `SELECT * FROM idemkit_apply($1, $2)`, args.list(), args.data)
	if err != nil {
		return err
	}
	defer rows.Close()
	for _, op := range batch {
		if !rows.Next() {
			return cmp.Or(rows.Err(), io.ErrUnexpectedEOF)
		}
		var (
			o           outcome
			found       core.Record
			fingerprint []byte
		)
		if err := rows.Scan(&o, &fingerprint, &found.Owner, &found.Response); err != nil {
			return err
		}
		copy(found.Fingerprint[:], fingerprint)
		op.Result = o.result(found)
	}
	rows.Next() // The commit, and any error of it, comes after the last row.
	return rows.Err()
}

func (w *writer) release() {
	if w.conn != nil {
		_ = w.conn.Close()
		w.conn = nil
	}
}
