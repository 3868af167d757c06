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

var errControls = errors.New("idemkit: a statement must not end or begin the transaction of a request, step or Do, " +
	"whose outcome decides: use BeginTx on JoinedDB(), a savepoint, or core.Outside")

// Statement is one call of Exec or Query.
type Statement struct {
	SQL string
	// Args are as the caller gave them. The session converts them for its driver.
	Args []driver.NamedValue
	// Text is what the dialect has read from SQL.
	Text sqltext.Query
	// In is the app's own transaction that the statement belongs to, if any.
	In *InnerTx
	// ReadOnly makes a write fail in a way that [refusedWrite] knows.
	ReadOnly bool

	wantsRows bool // tells Query from Exec
	// direct marks a statement of core.Tx, which goes to PostgreSQL as it is. Any
	// other has a [Bracket], so that the request can go on after it fails.
	direct bool
}

// output holds rows for a statement that wants them, and otherwise a result.
type output struct {
	result driver.Result
	rows   *rows
}

// run runs a statement in the session's transaction.
func (s *Session) run(ctx context.Context, st Statement) (output, error) {
	if err := s.convert(st.Args); err != nil {
		return output{}, err
	}
	if err := s.lock(ctx); err != nil {
		return output{}, err
	}
	if s.inner.openBesides(st.In) {
		return s.runBeside(ctx, st)
	}
	defer s.unlock()
	return s.runLocked(ctx, st)
}

// convert does for the session's driver what database/sql would.
func (s *Session) convert(args []driver.NamedValue) error {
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
			return fmt.Errorf("sql: converting argument $%d type: %w", i+1, err)
		}
	}
	return nil
}

// accept comes before each statement of the app's, and may refuse it.
func (s *Session) accept(st Statement) error {
	if st.Text.Effect == sqltext.Controls {
		return errControls
	}
	if err := s.admit(st); err != nil {
		return err
	}
	s.used, s.ranDirect = true, s.ranDirect || st.direct && st.In == nil
	if st.In != nil {
		if err := st.In.track(st); err != nil {
			return err
		}
	}
	s.inner.trackSavepoints(st)
	if s.dialect.Server == nil && st.Text.Effect != sqltext.Reads {
		s.lender.lastWriter.Store(s)
	}
	return nil
}

// runLocked runs a statement whose turn has come.
func (s *Session) runLocked(ctx context.Context, st Statement) (_ output, err error) {
	if err := s.accept(st); err != nil {
		return output{}, err
	}
	defer st.In.touch()
	if st.direct && s.dialect.Server != nil {
		return s.send(s.driverContext(ctx, true), st, s.NoteError)
	}

	var timeout time.Duration
	deadline := s.deadline(ctx)
	if !deadline.IsZero() {
		timeout = max(1, time.Until(deadline))
	}
	// SQLite would not refuse a write, and cannot safely interrupt one, so we must know beforehand.
	if s.dialect.Server == nil && st.Text.Effect == sqltext.MayWrite && (st.ReadOnly || timeout > 0) {
		if st.Text, err = s.dialect.Ask(ctx, s.conn, st); err != nil {
			return output{}, err
		}
	}
	if st.ReadOnly && st.Text.Effect == sqltext.Writes {
		return output{}, s.ran(st, ErrWouldWrite)
	}
	var bracket Bracket
	if st.Text.Effect < sqltext.MovesSavepoint { // Releasing the bracket's savepoint would release the app's.
		bracket = s.dialect.Bracket(st, timeout)
	}
	if bracket == (Bracket{}) {
		return s.send(s.driverContext(ctx, st.Text.Effect == sqltext.Reads), st, func(err error) error { return s.ran(st, err) })
	}
	return s.runInBracket(ctx, st, bracket, deadline)
}

// runInBracket runs a statement so that its failure, or its deadline, undoes only itself.
func (s *Session) runInBracket(ctx context.Context, st Statement, bracket Bracket, deadline time.Time) (output, error) {
	if err := s.command(bracket.Before); err != nil {
		return output{}, err
	}
	writes := st.Text.Effect == sqltext.Writes
	out, err := s.send(s.driverContext(ctx, false), st, func(err error) error {
		switch late := !deadline.IsZero() && !time.Now().Before(deadline); {
		case late && err != nil:
			err = fmt.Errorf("%w: %w", context.DeadlineExceeded, err)
		case late && writes:
			err = context.DeadlineExceeded
		}
		return s.ran(st, s.closeBracket(bracket, err))
	})
	if out.rows != nil && (writes || st.ReadOnly) {
		// Whether the statement holds must be known before its caller acts on a row.
		if err := out.rows.readAhead(math.MaxInt); err != nil {
			return output{}, err
		}
	}
	return out, err
}

// closeBracket follows a statement that ended with err, and returns its outcome.
// On PostgreSQL the statement's own timeout is in force until the bracket has
// closed, so it can cancel our commands too.
func (s *Session) closeBracket(bracket Bracket, err error) error {
	const queryCanceled = "57014"
	if err == nil {
		err = s.command(bracket.OnSuccess)
		if err == nil {
			return nil
		} else if sqlstore.SQLState(err) == queryCanceled {
			err = fmt.Errorf("%w: %w", context.DeadlineExceeded, err)
		}
	}
	undoErr := s.command(bracket.OnFailure)
	if sqlstore.SQLState(undoErr) == queryCanceled { // That failure has lifted the timeout.
		undoErr = s.command(bracket.OnFailure)
	}
	s.inner.forbidCommit(undoErr)
	return err
}

// ran follows a statement of JoinedDB. On a PostgreSQL pool, a failure would abort the app's own transaction.
func (s *Session) ran(st Statement, err error) error {
	onlyTried := st.ReadOnly && st.In.HasSavepoint() && refusedWrite(err) // by readBeside, and it will run again
	if err != nil && st.In != nil && s.dialect.Server != nil && !onlyTried {
		st.In.failure = err
	}
	return s.NoteError(err)
}

// send hands a statement to the driver. It calls end once, when the driver is
// done with the statement, which for rows is after the last.
func (s *Session) send(ctx context.Context, st Statement, end func(error) error) (output, error) {
	if !st.wantsRows {
		result, err := s.conn.ExecContext(ctx, st.SQL, st.Args)
		return output{result: result}, end(err)
	}
	source, err := s.conn.QueryContext(ctx, st.SQL, st.Args)
	if err != nil {
		return output{}, end(err)
	}
	rows := newRows(source, s.dialect, end)
	s.result, rows.ctx = rows, ctx
	return output{rows: rows}, nil
}

// command runs SQL of our own, such as a SAVEPOINT. It may be empty.
func (s *Session) command(command string) error {
	if command == "" {
		return nil
	}
	ctx := context.Background() // With any other, SQLite's driver starts a goroutine.
	if s.dialect.Server != nil {
		ctx = s.limit
	}
	err := s.admit(Statement{})
	if err == nil {
		_, err = s.conn.ExecContext(ctx, command, nil)
	}
	return s.NoteError(err)
}

// Conn returns the driver's connection, to be used only inside [Session.Raw].
func (s *Session) Conn() Conn { return s.conn }

// Raw lends the connection for one call, which sends these queries in the app's
// transaction in, or with nil in none. It counts as a write.
// call returns its result if that goes on reading from the connection.
func (s *Session) Raw(ctx context.Context, in *InnerTx, statements []Statement, call func(context.Context) (OpenResult, error)) (err error) {
	if err := s.lockForWrite(ctx, in); err != nil {
		return err
	}
	defer s.unlock()
	if len(statements) == 0 {
		statements = []Statement{{}}
	}
	for _, st := range statements {
		st.Text, st.In, st.direct, st.wantsRows = s.dialect.Read(st.SQL), in, true, true
		if err := s.accept(st); err != nil {
			return err
		}
	}
	defer in.touch()
	s.inner.noteWrite(in)
	s.result, err = call(s.driverContext(ctx, true))
	return s.NoteError(err)
}
