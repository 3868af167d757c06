package pgstore

import (
	"context"
	"database/sql"
	_ "embed" // the schema
	"errors"
	"fmt"
	"time"

	"github.com/idemkit/idemkit/internal/sqlstore"
)

var (
	//go:embed format1.sql
	format1 string
	//go:embed additions.sql
	additions string
	//go:embed jobs.sql
	jobs string
)

// The schema is part of the format; see docs/reference/format.md.
var schema = sqlstore.Schema{
	Exists: `SELECT count(*) FROM pg_class WHERE relname = 'idemkit_format' AND pg_table_is_visible(oid)`,
	Lock:   `SELECT pg_advisory_xact_lock(29665259344849268)`, // "idemkit" in ASCII
	Steps:  []string{format1},
	ForSteps: sqlstore.Addition{
		SQL:   additions,
		Added: `SELECT count(*) FROM pg_attribute WHERE attrelid = 'idemkit_records'::regclass AND attname = 'first_seen'`,
	},
	ForJobs: sqlstore.Addition{
		SQL: jobs,
		Added: `SELECT count(*) FROM pg_class WHERE relname = 'idemkit_jobs'
			AND relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'idemkit_records'::regclass)`,
	},
}

// The SQL functions that make a batch of writes. They take the same arguments.
const (
	currentFunction = "idemkit_apply2"
	// jobsFunction is for a batch that writes to a job's record. Other batches are spared its cost.
	jobsFunction = "idemkit_apply_jobs"
	// firstFunction is all that a database without the additions has. It knows no steps.
	firstFunction = "idemkit_apply"
)

const (
	// A migration that cannot get its lock lets requests through for migrationPause
	// before it tries again, and gives up after migrationWait.
	migrationPause, migrationWait = 400 * time.Millisecond, 30 * time.Second
	lockNotAvailable              = "55P03"
)

// prepareSchema migrates db, unless for an operator, and returns the function to write with.
func prepareSchema(ctx context.Context, db *sql.DB, operator bool) (function string, err error) {
	current, err := schema.Check(ctx, db, operator)
	switch {
	case err != nil:
		return "", err
	case !current:
		return currentFunction, migrate(ctx, db)
	case operator:
		if added, err := schema.ForSteps.IsIn(ctx, db); !added {
			return firstFunction, err
		}
	}
	return currentFunction, nil
}

func migrate(ctx context.Context, db *sql.DB) error {
	for start := time.Now(); ; {
		err := schema.Migrate(ctx, db)
		if sqlstore.SQLState(err) != lockNotAvailable {
			return err
		}
		if time.Since(start) > migrationWait || sqlstore.Sleep(ctx, migrationPause) != nil {
			return fmt.Errorf("a long transaction, such as a backup, is using idemkit_records, "+
				"so its new columns cannot be added; start again once that has ended: %w", errors.Join(err, ctx.Err()))
		}
	}
}
