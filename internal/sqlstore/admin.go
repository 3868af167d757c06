package sqlstore

import (
	"context"
	"database/sql"
	"errors"

	"github.com/idemkit/idemkit/core"
)

// adminBatch is how many records an operator's command changes at once.
const adminBatch = 256

// Admin implements [core.Admin] in the SQL that both databases speak. SQLite
// numbers parameters in order of appearance, so $1 must come before $2.
//
// It also works on a database without the schema's additions, and asks on each
// call whether they are there: a server may add them at any time.
type Admin struct {
	DB     *sql.DB
	Schema Schema
	// StepsReferTo is the column of idemkit_records that idemkit_steps.record holds.
	StepsReferTo string
	// KeyBytes is an expression for the column key that can be compared with a []byte.
	KeyBytes string
	// ForUpdate locks the rows of a query, where two statements can write at once.
	ForUpdate string
	// UseIndexes, if set, is SQL that keeps the rest of a transaction from reading a
	// whole table. Without it, a plan that was made for an empty table outlives it.
	UseIndexes string
	// Now reads the store's clock, in microseconds since 1970.
	Now func(context.Context) (int64, error)
	// Change commits one statement, and returns the number of rows that it changed.
	Change func(ctx context.Context, query string, args ...any) (int64, error)
	// Publish, if set, returns once every server sees what was just written.
	// erased says that no copy of the old data should remain.
	Publish func(ctx context.Context, erased bool) error
	// Dead, if set, is given a running record's column holder, unless that is NULL or
	// zero. It reports whether that process is gone, which makes the record abandoned.
	Dead func(holder int64) bool
}

// view is an Admin for the length of one call.
type view struct {
	Admin
	now int64
	// These say which of the schema's additions the database has.
	hasSteps, hasJobs bool
}

func (a Admin) view(ctx context.Context) (v view, err error) {
	v.Admin = a
	if v.hasSteps, err = a.Schema.ForSteps.IsIn(ctx, a.DB); err != nil {
		return v, err
	}
	if v.hasJobs, err = a.Schema.ForJobs.IsIn(ctx, a.DB); err != nil {
		return v, err
	}
	v.now, err = a.Now(ctx)
	return v, err
}

// holder returns an expression for a record's holder, or for zero if it has none.
func (v view) holder() string {
	if v.Dead == nil || !v.hasSteps {
		return "0"
	}
	return "coalesce(holder, 0)"
}

func (v view) isDead(holder int64) bool { return holder != 0 && v.Dead(holder) }

// Stats implements [core.Admin].
func (a Admin) Stats(ctx context.Context) (s core.Stats, err error) {
	v, err := a.view(ctx)
	if err != nil {
		return s, err
	}
	var unfinished int64
	err = a.DB.QueryRowContext(ctx, `SELECT
		count(*) FILTER (WHERE expires > $1 AND expires < $2 AND lease_until IS NOT NULL),
		count(*) FILTER (WHERE expires > $1 AND lease_until IS NULL),
		count(*) FILTER (WHERE expires <= $1),
		coalesce(sum(length(response)) FILTER (WHERE expires > $1), 0)
		FROM idemkit_records`, v.now, Never).Scan(&unfinished, &s.Done, &s.Expired, &s.ResponseBytes)
	if err == nil && unfinished > 0 {
		err = v.countUnfinished(ctx, &s)
	}
	if err == nil {
		err = v.countJobs(ctx, &s)
	}
	return s, err
}

// countUnfinished counts the running and abandoned records, but for the owed jobs.
func (v view) countUnfinished(ctx context.Context, s *core.Stats) error {
	return v.scan(ctx, func(rows *sql.Rows) error {
		var holder, records, seeded int64
		var leased bool
		err := rows.Scan(&holder, &leased, &records, &seeded)
		if leased && !v.isDead(holder) {
			s.Running += records
		} else {
			s.Abandoned, s.HalfDone = s.Abandoned+records, s.HalfDone+seeded
		}
		return err
	}, `SELECT `+v.holder()+`, lease_until > $1, count(*), count(*) FILTER (WHERE `+v.isSeeded()+`) FROM idemkit_records
		WHERE expires > $1 AND expires < $2 AND lease_until IS NOT NULL GROUP BY 1, 2`, v.now, Never)
}

// isSeeded returns a condition on a record: that a step of its own has begun.
func (v view) isSeeded() string {
	if !v.hasSteps {
		return `false`
	}
	return `(SELECT count(*) FROM idemkit_steps WHERE record = ` + v.StepsReferTo + ` AND length(name) = 0) > 0`
}

// scan calls each on every row of a query, until it returns an error.
func (a Admin) scan(ctx context.Context, each func(*sql.Rows) error, query string, args ...any) error {
	return scanRows(ctx, a.DB, each, query, args...)
}

// scanByIndex is scan for a query that servers repeat, and that must stay cheap.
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
	if err := scanRows(ctx, tx, each, query, args...); err != nil && !errors.Is(err, errStopped) {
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
		if err := each(rows); err != nil {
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
