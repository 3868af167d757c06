package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testhook"
)

// Schema is one database's form of the format.
type Schema struct {
	// Exists is a query that counts the tables named idemkit_format.
	Exists string
	// Lock, if set, opens a migration, and keeps any other out until it commits.
	Lock string
	// Steps[n] takes format n to n+1. A released step never changes.
	Steps []string
	// ForSteps and then ForJobs follow the last of Steps.
	ForSteps, ForJobs Addition
}

// Addition adds what an older release can ignore: tables, nullable columns,
// triggers and functions. It leaves the format as it is, so that the older release
// still opens the database. A released addition never changes.
type Addition struct {
	SQL string
	// Added is a query that counts more than zero once SQL has run.
	Added string
}

// IsIn reports whether db, which is of the current format, has the addition. One
// that only older releases have opened does not.
func (a Addition) IsIn(ctx context.Context, db core.DBTX) (bool, error) {
	var found int
	err := db.QueryRowContext(ctx, a.Added).Scan(&found)
	return found > 0, err
}

// Check reports whether db can be used without Migrate. It writes nothing. With
// operator set, any format but the current one is an error, and the additions
// may be missing: an operator's tool creates nothing.
func (s Schema) Check(ctx context.Context, db core.DBTX, operator bool) (current bool, err error) {
	format, err := s.format(ctx, db)
	switch {
	case err != nil:
		return false, err
	case operator && format == 0:
		return false, errors.New("the database has no idemkit tables")
	case operator && format < len(s.Steps):
		return false, fmt.Errorf("the database has format %d; start an upgraded server on it first", format)
	case operator || format < len(s.Steps):
		return operator, nil
	}
	return s.ForJobs.IsIn(ctx, db)
}

func (s Schema) format(ctx context.Context, db core.DBTX) (format int, err error) {
	var tables int
	if err := db.QueryRowContext(ctx, s.Exists).Scan(&tables); err != nil || tables == 0 {
		return 0, err
	}
	if err := db.QueryRowContext(ctx, `SELECT version FROM idemkit_format`).Scan(&format); err != nil {
		return 0, fmt.Errorf("read the format from idemkit_format: %w", err)
	}
	if format < 1 || format > len(s.Steps) {
		return 0, fmt.Errorf("the database has format %d, and this idemkit knows formats up to %d: use a newer release", format, len(s.Steps))
	}
	return format, nil
}

// Migrate brings db to the current format, with its additions, in one transaction.
func (s Schema) Migrate(ctx context.Context, db *sql.DB) error {
	tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // does nothing after Commit
	if s.Lock != "" {
		if _, err := tx.ExecContext(ctx, s.Lock); err != nil {
			return err
		}
	}
	format, err := s.format(ctx, tx) // Another process may have been first.
	if err != nil {
		return err
	}
	for ; format < len(s.Steps); format++ {
		stamp := fmt.Sprintf(`;
			DELETE FROM idemkit_format; INSERT INTO idemkit_format VALUES (%d)`, format+1)
		if _, err := tx.ExecContext(ctx, s.Steps[format]+stamp); err != nil {
			return fmt.Errorf("migrate to format %d: %w", format+1, err)
		}
		testhook.Reach(testhook.InMigration)
	}
	for _, addition := range []Addition{s.ForSteps, s.ForJobs} {
		added, err := addition.IsIn(ctx, tx)
		if err != nil {
			return err
		}
		if added {
			continue
		}
		if _, err := tx.ExecContext(ctx, addition.SQL); err != nil {
			return fmt.Errorf("add to format %d: %w", format, err)
		}
		testhook.Reach(testhook.InMigration)
	}
	return tx.Commit()
}
