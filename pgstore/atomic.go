package pgstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/groupcommit"
	"github.com/idemkit/idemkit/internal/sqlstore"
	"github.com/idemkit/idemkit/internal/sqltext"
	"github.com/idemkit/idemkit/internal/sqltx"
)

var (
	errEndedByHandler = errors.New("a handler must not end the transaction of core.Tx: the response's status decides")
	errDefaults       = errors.New("pgstore: a request has one transaction, which a default for later ones cannot reach: " +
		"pass sql.TxOptions to BeginTx, or set the default in the DSN")
)

// Begin implements [core.AtomicStore]. Each transaction has a connection of its
// own, which it takes under ctx: a pool's hook may find a tenant there.
func (s *Store) Begin(ctx context.Context, timeout time.Duration) (core.Transaction, error) {
	session, err := s.lender.NewSession(ctx, timeout)
	if err != nil {
		return nil, err
	}
	if s.openAround(ctx) >= cap(s.txLimit.taken) {
		return nil, errNoConnection
	}
	if err := s.txLimit.take(ctx, s.open); err != nil {
		return nil, err
	}
	wait, cancel := context.WithTimeout(ctx, timeout+callTimeout)
	defer cancel()
	conn, err := s.db.Conn(wait)
	if err != nil {
		s.txLimit.give()
		if deadline, _ := wait.Deadline(); time.Until(deadline) <= 0 { // A socket can be quicker than the timer.
			<-wait.Done()
		}
		return nil, fmt.Errorf("pgstore: %w", cmp.Or(wait.Err(), err))
	}
	go func() {
		err := s.host(session, conn, timeout)
		if err != nil {
			err = fmt.Errorf("pgstore: %w", err)
		}
		s.txLimit.give()
		session.Finish(err)
	}()
	return session.Await(ctx)
}

// restoreCommand returns SQL that gives the rest of a transaction db's own user, role and
// search path. A handler or a pool's hook may have set a tenant's, which cannot reach
// our tables. Deferred triggers run first, while they still have the handler's.
func restoreCommand(ctx context.Context, db *sql.DB) (command string, err error) {
	err = db.QueryRowContext(ctx, `SELECT format($1::text, session_user, current_setting('role'), current_setting('search_path'))`,
		`SET CONSTRAINTS ALL IMMEDIATE; SELECT set_config('session_authorization', %L, true) WHERE session_user <> %1$L;
		SELECT set_config('role', %2$L, true), set_config('search_path', %3$L, true)`).Scan(&command)
	return command, err
}

// history is what a session's statements have done to its connection.
type history struct {
	traces   sqltx.Traces
	resetAll bool
}

// admit comes before each statement.
func (h *history) admit(st sqltx.Statement) error {
	for _, setting := range st.Text.Settings {
		if strings.HasPrefix(setting.Name, sqltext.Defaults) {
			return errDefaults
		}
		h.resetAll = h.resetAll || setting.Name == sqltext.All
	}
	// An unlock would go to another connection, so closing this one is what frees a lock.
	st.Text.ChangesConnection = st.Text.ChangesConnection || st.Text.Lock != sqltext.NoLock
	h.traces.Add(st.Text)
	return nil
}

// host runs one transaction from its BEGIN to its end, and closes conn.
func (s *Store) host(session *sqltx.Session, conn *sql.Conn, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout+callTimeout)
	defer cancel()
	defer conn.Close()

	err := begin(ctx, conn, timeout+time.Second)
	var decision sqltx.Decision
	var seen history
	if err == nil {
		err = conn.Raw(func(raw any) error {
			lendable, ok := raw.(sqltx.Conn)
			if !ok {
				return fmt.Errorf("the driver's %T takes no contexts; use pgx's stdlib driver", raw)
			}
			decision = session.Host(lendable, seen.admit)
			return decision.Err
		})
	}
	if err == nil && decision.Commit && seen.resetAll { // That took our mark. The SAVEPOINT fails outside a transaction.
		_, err = conn.ExecContext(ctx, "SAVEPOINT idemkit_open; RELEASE idemkit_open; SET LOCAL idemkit.open = on")
	}
	// A changed connection must be closed inside a transaction, hence AND CHAIN. Between
	// two, a pooler such as PgBouncer would already have given it to another client.
	if err == nil && decision.Commit {
		changed := seen.traces.Remain(ctx, &dialect, conn)
		if err = s.commit(ctx, conn, decision.Writes, changed); err == nil {
			if changed {
				sqltx.Discard(ctx, &dialect, conn)
			}
			return nil
		}
	}
	_, rollbackErr := conn.ExecContext(ctx, "ROLLBACK AND CHAIN") // A lock or a PREPARE outlasts a rollback.
	keep := rollbackErr == nil && !seen.traces.Remain(ctx, &dialect, conn)
	if keep {
		_, rollbackErr = conn.ExecContext(ctx, "ROLLBACK")
	}
	if !keep || rollbackErr != nil {
		sqltx.Discard(ctx, &dialect, conn)
	}
	return cmp.Or(err, rollbackErr)
}

// begin gives the transaction the server's own limits, which free the locks of a node
// that has frozen. A smaller one of the app's holds. They are read beforehand, because
// after a query the handler could no longer choose the isolation level.
func begin(ctx context.Context, conn *sql.Conn, limit time.Duration) error {
	var setLimits string
	err := conn.QueryRowContext(ctx, `SELECT string_agg(format('; SET LOCAL %s = %s', name,
			least($1::bigint, nullif(1000 * extract(epoch FROM current_setting(name)::interval), 0))::bigint), '')
		FROM unnest(ARRAY['statement_timeout', 'idle_in_transaction_session_timeout']) AS name`, limit.Milliseconds()).Scan(&setLimits)
	if err == nil {
		_, err = conn.ExecContext(ctx, "BEGIN; SET LOCAL idemkit.open = on"+setLimits)
	}
	return err
}

// commit sends a statement first even with nothing to save, because COMMIT
// reports success for a transaction that has failed, or is already over.
func (s *Store) commit(ctx context.Context, conn *sql.Conn, writes []groupcommit.Write, chain bool) error {
	if _, err := conn.ExecContext(ctx, s.restore); err != nil {
		// A trigger may raise any code. These classes are of the connection, the transaction or the server.
		if code := sqlstore.SQLState(err); len(code) == 5 && !slices.Contains([]string{"08", "25", "40", "53", "55", "57", "58", "XX"}, code[:2]) {
			return fmt.Errorf("%w: %w", core.ErrCommitRejected, err)
		}
		return err
	}
	if err := s.applyInTransaction(ctx, conn, writes); err != nil {
		return err
	}
	command := "COMMIT"
	if chain {
		command += " AND CHAIN"
	}
	_, err := conn.ExecContext(ctx, command)
	return err
}
