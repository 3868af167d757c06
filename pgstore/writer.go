package pgstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/groupcommit"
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
	// inDoubt says that a try of the batch went out and got no verdict. That try may
	// have committed, or may yet.
	inDoubt bool
	// takeBack is given each claim that failed while its batch was in doubt.
	takeBack func(core.Claim)
}

func (w *writer) commitQueued(queue *groupcommit.Queue) {
	defer w.release()
	for queue.Wait() {
		batch := queue.Take()
		w.inDoubt = false
		err := w.commit(batch)
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			err = w.commit(batch) // The connection may only have gone stale.
		}
		if err != nil {
			groupcommit.RetryEach(batch, err, w.commit)
		}
		for _, op := range batch {
			if w.inDoubt && op.Kind == groupcommit.Claim {
				w.resolve(op)
			}
		}
		if errors.Is(err, groupcommit.ErrUnreachable) {
			queue.FailWaiting(err)
		}
		queue.Finish()
	}
}

// resolve corrects the result of a claim that may have met its own earlier try.
func (w *writer) resolve(op *groupcommit.Op) {
	if errors.Is(op.Err, errBusy) { // The lock may be that try's, and then nobody is running.
		op.Err = fmt.Errorf("pgstore: %w: the reply to a claim was lost", groupcommit.ErrUnreachable)
	}
	switch {
	case op.Err != nil:
		w.takeBack(op.Claim)
	case op.Record.Owner == op.Claim.Owner && op.Record.State != core.Done:
		op.Record = core.Record{State: core.Claimed}
	}
}

// commit makes one try of a batch.
func (w *writer) commit(batch []*groupcommit.Op) error {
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
		return fmt.Errorf("pgstore: %w: %w", groupcommit.ErrUnreachable, err)
	}
	return nil
}

// isStatementFault tells what the server said of a statement from a lost
// connection (08), a refused login (28), a shortage (53) or a shutdown (57).
func isStatementFault(err error) bool {
	code := sqlstore.SQLState(err)
	return len(code) == 5 && !slices.Contains([]string{"08", "28", "53", "57"}, code[:2])
}

func (w *writer) send(ctx context.Context, batch []*groupcommit.Op) (err error) {
	if w.conn == nil {
		if w.conn, err = w.db.Conn(ctx); err != nil {
			return err
		}
	}
	var args arguments
	for _, op := range batch {
		args.add(&op.Write)
	}
	defer func() { w.inDoubt = w.inDoubt || err != nil && !isStatementFault(err) }()
	rows, err := w.conn.QueryContext(ctx, `SELECT * FROM idemkit_write($1, $2)`, args.list(), args.data)
	if err != nil {
		return err
	}
	defer rows.Close()
	for _, op := range batch {
		if op.Result, err = readResult(rows, op.Kind); err != nil {
			return err
		}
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
