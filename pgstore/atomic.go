package pgstore

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/groupcommit"
	"github.com/idemkit/idemkit/internal/sqltext"
	"github.com/idemkit/idemkit/internal/sqltx"
	"github.com/idemkit/idemkit/internal/txctx"
)

// Begin implements [core.AtomicStore]. Each transaction has a connection of its own.
func (s *Store) Begin(ctx context.Context, timeout time.Duration) (core.Transaction, error) {
	session, err := s.lender.NewSession(ctx, timeout)
	if err != nil {
		return nil, err
	}
	work := txctx.From(ctx)
	if err := s.slots.take(ctx, work, s.open.Done()); err != nil {
		return nil, err
	}
	go func() {
		err := s.host(session, timeout)
		s.slots.give(work)
		session.Finish(err)
	}()
	return session.Await(ctx)
}

// serverLimit is the server's own bound on a transaction that lasts at most
// timeout, in milliseconds. It frees the locks of a node that has frozen.
func serverLimit(timeout time.Duration) int64 { return (timeout + time.Second).Milliseconds() }

// restoreCommand returns SQL that gives the rest of a transaction db's own role and
// search path. A handler may have set a tenant's, which cannot reach our tables.
// Deferred triggers run first, while they still have the handler's.
func restoreCommand(ctx context.Context, db *sql.DB) (command string, err error) {
	err = db.QueryRowContext(ctx, `SELECT format($1::text, current_setting('role'), current_setting('search_path'))`,
		`SET CONSTRAINTS ALL IMMEDIATE; SELECT set_config('role', %L, true), set_config('search_path', %L, true)`).Scan(&command)
	return command, err
}

// host runs one transaction from its BEGIN to its end.
func (s *Store) host(session *sqltx.Session, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout+callTimeout)
	defer cancel()
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return fmt.Errorf("pgstore: %w", err)
	}
	defer conn.Close()

	_, err = conn.ExecContext(ctx, fmt.Sprintf(`BEGIN; SET LOCAL idemkit.open = on;
		SET LOCAL statement_timeout = %d; SET LOCAL idle_in_transaction_session_timeout = %[1]d`, serverLimit(timeout)))
	var ending sqltx.Ending
	var changedSettings atomic.Bool
	if err == nil {
		err = conn.Raw(func(raw any) error {
			lendable, ok := raw.(sqltx.Conn)
			if !ok {
				return fmt.Errorf("the driver's %T takes no contexts; use pgx's stdlib driver", raw)
			}
			ending = session.Host(lendable, func(query string) error {
				sets, err := sqltext.KeepOpen(query)
				if sets {
					changedSettings.Store(true)
				}
				return err
			})
			return ending.Err
		})
	}
	if err == nil && ending.Commit && changedSettings.Load() {
		_, err = conn.ExecContext(ctx, s.restore)
	}
	if err == nil && ending.Commit {
		if err = s.commit(ctx, conn, ending.Save); err == nil {
			return nil
		}
	}
	if _, rollbackErr := conn.ExecContext(ctx, "ROLLBACK"); rollbackErr != nil {
		_ = conn.Raw(func(any) error { return driver.ErrBadConn }) // keeps it out of the pool
		err = cmp.Or(err, rollbackErr)
	}
	if err != nil {
		return fmt.Errorf("pgstore: %w", err)
	}
	return nil
}

// commit sends a statement first even with nothing to save, because COMMIT
// reports success for a transaction that has failed, or is already over.
func (s *Store) commit(ctx context.Context, conn *sql.Conn, save *groupcommit.Write) error {
	var args arguments
	if save != nil {
		if err := s.knows(save.Kind); err != nil {
			return err
		}
		args.add(save)
	}
	result := whileBusy(lockWait, func() groupcommit.Result {
		var o sql.Null[outcome]
		err := conn.QueryRowContext(ctx, `SELECT CASE WHEN current_setting('idemkit.open', true) = 'on'
			THEN coalesce((SELECT outcome FROM `+s.function+`($1, $2)), 'ok') END`, args.list(), args.data).Scan(&o)
		if err != nil || !o.Valid {
			return groupcommit.Result{Err: cmp.Or(err, sqltext.ErrEndedByHandler)}
		}
		return o.V.result(core.Record{})
	})
	if result.Err != nil {
		return result.Err
	}
	_, err := conn.ExecContext(ctx, "COMMIT")
	return err
}
