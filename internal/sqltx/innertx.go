package sqltx

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/idemkit/idemkit/internal/sqltext"
	"github.com/idemkit/idemkit/internal/txctx"
)

var (
	// errConflicted has neither the code nor the words of the failure, so that a retry loop gives up.
	errConflicted = errors.New("idemkit: an earlier statement of this request met a concurrent write, and every " +
		"transaction in a request has the same snapshot: answer 503, so that the client retries the whole request")
	errSavepointNotAlone = errors.New("idemkit: in a read-only transaction of JoinedDB(), send SAVEPOINT, RELEASE or " +
		"ROLLBACK TO as a statement of its own")
)

// InnerTx is the app's own transaction inside a request's: a BeginTx of JoinedDB,
// or a Begin of pgxtx. It is a savepoint, unless it is read-only and so has nothing
// to undo. The session's lock guards it.
type InnerTx struct {
	s         *Session
	savepoint string
	// failure is the error of a statement that, on a pool, would have aborted it.
	failure error
	// restoreSettings is SQL that undoes its SET LOCALs, which would outlast a RELEASE.
	restoreSettings string

	goroutine int64 // the one that began it
	lastUse   time.Time
	closed    chan struct{}
	// beside has, for each write that another has made while it was open, that write's
	// own transaction or nil; see beside.go.
	beside []*InnerTx
	// outerSavepoints counts the app's savepoints from before it began.
	outerSavepoints int
}

// innerTxs is a session's inner transactions.
type innerTxs struct {
	// open is those that have a savepoint, oldest first.
	open  []*InnerTx
	names atomic.Int64
	// savepoints is the app's own, oldest first.
	savepoints []savepoint
	// jobs and jobBytes count what the session has queued.
	jobs, jobBytes int
	// checking is the time spent on trying PostgreSQL's deferred constraints.
	checking time.Duration
	// waited says that a write has sat out an idle one. Nothing waits after that.
	waited bool
	// noCommit says why the database no longer holds what the handler was told.
	noCommit error
}

func (i *innerTxs) forbidCommit(err error) { i.noCommit = cmp.Or(i.noCommit, err) }

func (i *innerTxs) openBesides(own *InnerTx) bool {
	return len(i.open) > 1 || len(i.open) == 1 && i.open[0] != own
}

// BeginTx opens an inner transaction. If it is still open when the session ends, it rolls back.
func (s *Session) BeginTx(ctx context.Context, options sql.TxOptions) (_ *InnerTx, err error) {
	if options.ReadOnly {
		err = s.lock(ctx)
	} else {
		err = s.lockForWrite(ctx, nil)
	}
	if err != nil {
		return nil, err
	}
	defer s.unlock()
	if s.conflicted.Load() { // Under read committed, each statement has a new snapshot.
		if level, _ := QueryText(s.limit, s.conn, "SHOW transaction_isolation"); level != "read committed" {
			return nil, errConflicted
		}
	}
	if err := s.setIsolation(options.Isolation); err != nil {
		return nil, err
	}
	t := &InnerTx{
		s: s, goroutine: txctx.GoroutineID(), lastUse: time.Now(), closed: make(chan struct{}), outerSavepoints: len(s.inner.savepoints),
	}
	if options.ReadOnly {
		return t, nil
	}
	t.savepoint = "idemkit_tx"
	if len(s.inner.open) > 0 { // These can end in any order, so each needs a name of its own.
		t.savepoint = s.SavepointName()
	}
	if err := s.command("SAVEPOINT " + t.savepoint); err != nil {
		return nil, err
	}
	s.used, s.inner.open = true, append(s.inner.open, t)
	return t, nil
}

// setIsolation has nothing to set on SQLite: with one writer, every transaction is serializable.
func (s *Session) setIsolation(level sql.IsolationLevel) error {
	switch {
	case level > sql.LevelSerializable:
		return fmt.Errorf("idemkit: the database has no isolation level %v", level)
	case level == sql.LevelDefault || s.dialect.Server == nil:
		return nil
	}
	fresh := !s.used
	s.used = true
	return s.NoteError(s.dialect.Server.SetIsolation(s.limit, s.conn, level, fresh))
}

// SavepointName returns a name that the session has not used.
func (s *Session) SavepointName() string {
	return "idemkit_tx" + strconv.FormatInt(s.inner.names.Add(1), 10)
}

// HasSavepoint reports whether t can roll back. It is false for nil.
func (t *InnerTx) HasSavepoint() bool { return t != nil && t.savepoint != "" }

func (t *InnerTx) touch() {
	if t != nil {
		t.lastUse = time.Now()
	}
}

func (t *InnerTx) run(ctx context.Context, st Statement) (output, error) {
	st.In, st.ReadOnly = t, !t.HasSavepoint()
	if st.ReadOnly && (st.Text.Effect == sqltext.MovesSavepoint || st.Text.Effect == sqltext.RollsBackTo) {
		// It has nothing of its own to undo, and a real savepoint would undo the writes of others.
		if st.Text.Statements > 1 {
			return output{}, errSavepointNotAlone
		}
		st.SQL, st.Text.Savepoints = "SELECT 1 WHERE 1 = 0", nil
	}
	return t.s.run(ctx, st)
}

// track comes before each statement of t, and refuses one that a pool's transaction would.
func (t *InnerTx) track(st Statement) error {
	if st.Text.Effect == sqltext.RollsBackTo {
		t.failure = nil
	} else if t.failure != nil {
		return t.aborted()
	}
	if server := t.s.dialect.Server; server != nil && len(st.Text.Settings) > 0 {
		restore, err := server.SaveSettings(t.s.limit, t.s.conn, st)
		t.restoreSettings = restore + t.restoreSettings
		return t.s.NoteError(err)
	}
	return nil
}

func (t *InnerTx) aborted() error {
	if t.failure == nil {
		return nil
	}
	return fmt.Errorf("idemkit: this transaction was aborted by an earlier statement: %w", t.failure)
}

// Commit keeps the writes of t for the session's own commit.
func (t *InnerTx) Commit() error { return t.CommitUnless(t.aborted) }

// CommitUnless is Commit, but rolls back if failed, which may use the connection, returns an error.
func (t *InnerTx) CommitUnless(failed func() error) error {
	if err := t.s.lock(context.Background()); errors.Is(err, ErrEnded) && !t.HasSavepoint() {
		return nil // It had nothing to keep.
	} else if err != nil {
		return err
	}
	defer t.s.unlock()
	err := failed()
	if err == nil {
		err = t.release()
	}
	if err != nil {
		return cmp.Or(t.rollBack(), err)
	}
	t.close()
	return nil
}

// release does in the database what a pool's COMMIT would, short of committing.
func (t *InnerTx) release() error {
	s, command := t.s, t.restoreSettings
	if !t.HasSavepoint() {
		return s.command(command)
	}
	// A constraint that another transaction has left pending is not this one's failure.
	if server := s.dialect.Server; server != nil && len(s.inner.open) == 1 {
		if t.restoreSettings != "" { // Its deferred triggers must run while they have its settings.
			command = server.RunDeferred + command
		} else if !s.ranDirect && s.inner.checking < s.timeout/20 {
			// Each try repeats those before it. Past a share of the timeout, the request's commit does the checking.
			command = server.TryDeferred
			defer func(start time.Time) { s.inner.checking += time.Since(start) }(time.Now())
		}
	}
	if t == s.inner.open[len(s.inner.open)-1] { // Otherwise RELEASE would take the later savepoints with it.
		command += "RELEASE " + t.savepoint
	}
	return s.command(command)
}

// Rollback undoes the writes of t. If it takes another's along, the session cannot commit.
func (t *InnerTx) Rollback() error {
	if err := t.s.lock(context.Background()); errors.Is(err, ErrEnded) {
		return nil // The end of the session has done it.
	} else if err != nil {
		return err
	}
	defer t.s.unlock()
	return t.rollBack()
}

func (t *InnerTx) rollBack() error {
	if !t.HasSavepoint() {
		return t.s.command(t.restoreSettings)
	}
	inner := &t.s.inner
	command := "ROLLBACK TO " + t.savepoint + "; RELEASE " + t.savepoint
	for _, later := range inner.open[slices.Index(inner.open, t)+1:] { // The rollback ends their savepoints too.
		command += "; SAVEPOINT " + later.savepoint
	}
	t.close()
	for _, open := range inner.open { // They no longer hold the writes of t.
		open.beside = slices.DeleteFunc(open.beside, func(of *InnerTx) bool { return of == t })
	}
	err := t.s.command(command)
	if err == nil && len(t.beside) > 0 {
		err = errBesideUndone
	}
	inner.forbidCommit(err)
	return err
}

// close takes t off the open list, and wakes those who wait for it.
func (t *InnerTx) close() {
	inner := &t.s.inner
	if i := slices.Index(inner.open, t); i >= 0 {
		if i == len(inner.open)-1 {
			inner.savepoints = inner.savepoints[:min(t.outerSavepoints, len(inner.savepoints))]
		}
		inner.open = slices.Delete(inner.open, i, i+1)
		close(t.closed)
	}
}

// rollBackOpenTxs comes before a commit, and returns why there must be none.
// database/sql would roll them back too, but from a goroutine that may be too late.
func (s *Session) rollBackOpenTxs() error {
	for len(s.inner.open) > 0 && s.inner.noCommit == nil {
		_ = s.inner.open[len(s.inner.open)-1].rollBack() // Its error forbids the commit.
	}
	return s.inner.noCommit
}
