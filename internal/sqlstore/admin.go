package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/idemkit/idemkit/core"
)

// adminBatch is how many records an operator's command reads or changes at once.
const adminBatch = 256

// Dialect is where the two databases' SQL differs.
type Dialect struct {
	// StepsReferTo is the column of idemkit_records that idemkit_steps.record holds.
	StepsReferTo string
	// KeyBytes is an expression for the column key that can be compared with a []byte.
	KeyBytes string
	// Holder is an expression for [Row.Holder].
	Holder string
	// UseIndexes, if set, is SQL that keeps the rest of a transaction from reading a
	// whole table. Without it, a plan that was made for an empty table outlives it.
	UseIndexes string
	// AfterMark, if set, follows the write of a [Released] mark, whose digest is $1.
	AfterMark string
}

// Exec runs a statement, and returns the number of rows that it changed.
type Exec func(query string, args ...any) (int64, error)

// Admin implements [core.Admin], and the reads of [core.JobStore], in the SQL that both databases speak.
type Admin struct {
	Dialect
	DB *sql.DB
	// Now reads the store's clock, in microseconds since 1970. Every method begins with
	// it, so it returns [core.ErrClosed] once the store is closed.
	Now func(context.Context) (int64, error)
	// Transact commits what work does, durably, unless work returns an error.
	Transact func(ctx context.Context, work func(Exec) error) error
	// Scrub, if set, follows a purge, and removes the copies that remain of what it erased.
	Scrub func(context.Context) error
	// Dead, if set, reports whether the process that a [Row.Holder] names is gone.
	Dead func(holder int64) bool
}

// view is an Admin for the length of one call.
type view struct {
	Admin
	now int64
}

func (a Admin) view(ctx context.Context) (view, error) {
	now, err := a.Now(ctx)
	return view{a, now}, err
}

func (a Admin) isDead(holder int64) bool { return a.Dead != nil && a.Dead(holder) }

// change commits one statement, and returns the number of rows that it changed.
func (a Admin) change(ctx context.Context, query string, args ...any) (changed int64, err error) {
	err = a.Transact(ctx, func(exec Exec) (err error) {
		changed, err = exec(query, args...)
		return err
	})
	if err != nil {
		return 0, err
	}
	return changed, nil
}

// params are the arguments of a statement that is being put together. Add them in the
// order in which they appear in its text, because that is how SQLite numbers them.
type params []any

// add returns the placeholder for value.
func (p *params) add(value any) string {
	*p = append(*p, value)
	return fmt.Sprint("$", len(*p))
}

// among returns a condition that selects these records.
func (p *params) among(records []record) string {
	marks := make([]string, len(records))
	for i := range records {
		marks[i] = p.add(records[i].digest[:])
	}
	return `digest IN (` + strings.Join(marks, ",") + `)`
}

// Stats implements [core.Admin].
func (a Admin) Stats(ctx context.Context) (s core.Stats, err error) {
	v, err := a.view(ctx)
	if err != nil {
		return s, err
	}
	var oldest int64
	err = a.DB.QueryRowContext(ctx, `SELECT
		count(*) FILTER (WHERE kept_until > $1 AND lease_ends IS NULL),
		count(*) FILTER (WHERE kept_until <= $1),
		coalesce(sum(length(response)) FILTER (WHERE kept_until > $1), 0),
		count(*) FILTER (WHERE state = 'owed'),
		count(*) FILTER (WHERE state = 'parked'),
		coalesce(min(first_seen) FILTER (WHERE state = 'owed'), $1)
		FROM idemkit_records WHERE state <> 'released'`, v.now).Scan(&s.Done, &s.Expired, &s.ResponseBytes, &s.UnfinishedJobs, &s.ParkedJobs, &oldest)
	if err != nil {
		return s, err
	}
	s.OldestJob = micros(max(0, v.now-oldest))
	count := func(n *int64, counts bool) {
		if counts {
			*n++
		}
	}
	for e, err := range a.entries(ctx, func(*params) string { return isListed }) {
		if err != nil {
			return s, err
		}
		count(&s.Running, e.State == core.Running)
		count(&s.Abandoned, e.State == core.Abandoned)
		count(&s.HalfDone, e.HalfDone)
		count(&s.ParkedKeys, e.Parked)
		count(&s.UnknownOutcomes, e.OutcomeUnknown)
	}
	return s, nil
}

// errStopped ends a scan whose caller has seen enough.
var errStopped = errors.New("the caller has left the loop")

// scan calls each on every row of a query, until it returns an error.
func (a Admin) scan(ctx context.Context, each func(*sql.Rows) error, query string, args ...any) error {
	return scanRows(ctx, a.DB, each, query, args...)
}

// scanByIndex is scan for a query whose cost must follow the rows that it returns.
func (a Admin) scanByIndex(ctx context.Context, each func(*sql.Rows) error, query string, args ...any) error {
	if a.UseIndexes == "" {
		return a.scan(ctx, each, query, args...)
	}
	tx, err := a.DB.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // does nothing after Commit
	if _, err := tx.ExecContext(ctx, a.UseIndexes); err != nil {
		return err
	}
	if err := scanRows(ctx, tx, each, query, args...); err != nil {
		return err
	}
	return tx.Commit() // Monitoring may count a rollback as a fault.
}

func scanRows(ctx context.Context, db core.DBTX, each func(*sql.Rows) error, query string, args ...any) error {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := each(rows); errors.Is(err, errStopped) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return rows.Err()
}

// Affected returns the number of rows that a statement changed.
func Affected[Result interface{ RowsAffected() (int64, error) }](result Result, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}
