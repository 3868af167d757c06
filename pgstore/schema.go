package pgstore

import (
	"context"
	"database/sql"
	_ "embed" // the schema

	"github.com/idemkit/idemkit/internal/sqlstore"
)

var (
	//go:embed tables.sql
	createTables string
	//go:embed write.sql
	createRest string
)

const lockNotAvailable = "55P03"

var schema = sqlstore.Schema{
	Dialect: sqlstore.Dialect{
		StepsReferTo: "digest", KeyBytes: "key", Holder: "0",
		// These leave the planner only plans whose cost follows the rows that are returned. It
		// prices any other as enormous, which would have it compile the query.
		UseIndexes: `SET LOCAL enable_seqscan = off; SET LOCAL enable_sort = off; SET LOCAL enable_bitmapscan = off;
			SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; SET LOCAL jit = off`,
	},
	HasTable: `SELECT count(*) FROM pg_class WHERE relname = $1 AND pg_table_is_visible(oid)`,
	// A limit that suits the app's statements is too short for a large table. The number is "idemkit" in ASCII.
	Lock:     `SET LOCAL statement_timeout = 0; SELECT pg_advisory_xact_lock(29665259344849268)`,
	IsLocked: func(err error) bool { return sqlstore.SQLState(err) == lockNotAvailable },
	Create:   createTables + createRest,
	Reshape:  reshapeFormat1,
}

// prepareSchema migrates db, unless for an operator, and returns its salt.
func prepareSchema(ctx context.Context, db *sql.DB, operator bool) (salt []byte, err error) {
	current, err := schema.Check(ctx, db, operator)
	if err == nil && !current {
		err = schema.Migrate(ctx, db)
	}
	if err != nil {
		return nil, err
	}
	return sqlstore.Salt(ctx, db)
}
