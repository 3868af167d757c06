package sqltx

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/idemkit/idemkit/internal/sqlstore"
	"github.com/idemkit/idemkit/internal/sqltext"
)

// Statement is one call of Exec or Query on a session.
type Statement struct {
	Query string
	// Args are as the caller gave them. The session converts them for its driver.
	Args []driver.NamedValue
	// WantsRows tells Query from Exec.
	WantsRows bool

	// Dialect is set for a statement of JoinedDB, whose failure the transaction
	// survives. One of core.Tx goes to the database as it is.
	Dialect *Dialect
	Effect  sqltext.Effect
	// In is the savepoint that the statement belongs to, if any.
	In *Savepoint
	// ReadOnly makes a write fail in a way that [RefusedWrite] knows.
	ReadOnly bool

	prepared driver.Stmt
}

// Output holds Rows for a statement that wants them, and otherwise a Result.
type Output struct {
	Result driver.Result
	Rows   driver.Rows
}

// Run runs a statement in the session's transaction.
func (s *Session) Run(ctx context.Context, st Statement) (out Output, err error) {
	if st.Args, err = s.convert(st.Args); err != nil {
		return Output{}, err
	}
	if err := s.enter(ctx); err != nil {
		return Output{}, err
	}
	if s.savepoints.openBesides(st.In) {
		return s.runAsGuest(ctx, st)
	}
	defer s.unlock()
	return s.runOwn(ctx, st)
}

// convert does for the session's driver what database/sql would.
func (s *Session) convert(args []driver.NamedValue) ([]driver.NamedValue, error) {
	checker, _ := s.conn.(driver.NamedValueChecker)
	for i := range args {
		err := driver.ErrSkip
		if checker != nil {
			err = checker.CheckNamedValue(&args[i])
		}
		if errors.Is(err, driver.ErrSkip) {
			args[i].Value, err = driver.DefaultParameterConverter.ConvertValue(args[i].Value)
		}
		if err != nil {
			return nil, fmt.Errorf("sql: converting argument $%d type: %w", i+1, err)
		}
	}
	return args, nil
}

// runOwn runs a statement that may have the connection, which is locked.
func (s *Session) runOwn(ctx context.Context, st Statement) (Output, error) {
	if err := s.guard(st.Query); err != nil {
		return Output{}, err
	}
	if st.In != nil {
		if err := st.In.admit(st.Effect); err != nil {
			return Output{}, err
		}
		defer st.In.touch()
	}
	s.used = true
	if st.Dialect == nil {
		return s.send(s.bound(ctx, true), st, s.blame)
	}
	return s.runShielded(ctx, st)
}

// runShielded runs a statement so that its failure or its deadline undoes only itself.
func (s *Session) runShielded(ctx context.Context, st Statement) (_ Output, err error) {
	hazards := Hazards{Effect: st.Effect, ReadOnly: st.ReadOnly, Limit: s.timeout}
	deadline := s.deadline(ctx)
	if !deadline.IsZero() {
		hazards.Timeout = max(1, time.Until(deadline))
	}
	if st.Effect == sqltext.MayWrite && st.Dialect.Ask != nil && (st.ReadOnly || hazards.Timeout > 0) {
		if hazards.Effect, err = st.Dialect.Ask(ctx, s.conn, st.Query); err != nil {
			return Output{}, err
		}
	}
	if st.ReadOnly && hazards.Effect == sqltext.Writes {
		return Output{}, ErrWouldWrite
	}
	var shield Shield
	if hazards.Effect < sqltext.MovesSavepoint { // Releasing the shield's savepoint would release the caller's.
		shield = st.Dialect.Shield(hazards)
	}
	if shield == (Shield{}) {
		return s.send(s.bound(ctx, hazards.Effect == sqltext.Reads), st, s.blame)
	}
	if err := s.command(st.Dialect, shield.Before); err != nil {
		return Output{}, err
	}
	out, err := s.send(s.bound(ctx, false), st, func(err error) error {
		if late := !deadline.IsZero() && !time.Now().Before(deadline); late && err != nil {
			err = fmt.Errorf("%w: %w", context.DeadlineExceeded, err)
		} else if late && hazards.Effect == sqltext.Writes {
			err = context.DeadlineExceeded
		}
		return s.lower(shield, st, err)
	})
	if rows, ok := out.Rows.(*Rows); ok && (hazards.Effect == sqltext.Writes || st.ReadOnly) {
		// Whether the statement holds must be known before its caller acts on a row.
		if err := rows.Fill(math.MaxInt); err != nil {
			return Output{}, err
		}
	}
	return out, err
}

const queryCanceled = "57014"

// lower ends a shield, once its statement has ended with err.
func (s *Session) lower(shield Shield, st Statement, err error) error {
	if err == nil {
		if err = s.command(st.Dialect, shield.Keep); err == nil {
			return nil
		} else if sqlstore.SQLState(err) == queryCanceled { // Keep begins under the statement's own timeout.
			err = fmt.Errorf("%w: %w", context.DeadlineExceeded, err)
		}
	}
	undoErr := s.command(st.Dialect, shield.Undo)
	if sqlstore.SQLState(undoErr) == queryCanceled { // So may Undo. That error lifts the timeout.
		undoErr = s.command(st.Dialect, shield.Undo)
	}
	s.savepoints.spoil(undoErr)
	if st.In != nil && st.Dialect.FailureAborts && (!st.ReadOnly || !RefusedWrite(err)) {
		st.In.failure = err
	}
	return s.blame(err)
}

// send hands a statement to the driver. It calls end once, when the driver is
// done with the statement, which for rows is after the last.
func (s *Session) send(ctx context.Context, st Statement, end func(error) error) (out Output, err error) {
	var rows driver.Rows
	switch {
	case st.prepared != nil && st.WantsRows:
		rows, err = st.prepared.(driver.StmtQueryContext).QueryContext(ctx, st.Args)
	case st.prepared != nil:
		out.Result, err = st.prepared.(driver.StmtExecContext).ExecContext(ctx, st.Args)
	case st.WantsRows:
		rows, err = s.conn.QueryContext(ctx, st.Query, st.Args)
	default:
		out.Result, err = s.conn.ExecContext(ctx, st.Query, st.Args)
	}
	if err != nil || !st.WantsRows {
		return out, end(err)
	}
	buffered := NewRows(rows, end)
	s.reader = buffered
	return Output{Rows: buffered}, nil
}

// command runs SQL of our own, such as a SAVEPOINT.
func (s *Session) command(d *Dialect, command string) error {
	ctx := context.Background() // With any other, SQLite's driver starts a goroutine.
	if d.Remote {
		ctx = s.limit
	}
	err := s.guard("")
	if err == nil {
		_, err = s.conn.ExecContext(ctx, command, nil)
	}
	return s.blame(err)
}

// Conn returns the driver's connection, to be used only inside [Session.Raw].
func (s *Session) Conn() Conn { return s.conn }

// Raw lends the connection for one call, which sends queries and counts as a write.
// It belongs to the savepoint in, or with nil to none.
// call is given a context within the session's limit, and returns its result if
// that goes on reading from the connection.
func (s *Session) Raw(ctx context.Context, in *Savepoint, queries []string, call func(context.Context) (Reader, error)) (err error) {
	if err := s.enterInTurn(ctx, in); err != nil {
		return err
	}
	defer s.unlock()
	for _, query := range queries {
		if err := s.guard(query); err != nil {
			return err
		}
		if in != nil && len(in.guests.writes) > 0 && s.savepoints.dialect.Classify(query) == sqltext.RollsBackTo {
			s.savepoints.spoil(errGuestUndone)
		}
	}
	if in != nil {
		defer in.touch()
	}
	s.used = true
	s.savepoints.note(in, nil)
	s.reader, err = call(s.bound(ctx, true))
	return s.blame(err)
}
