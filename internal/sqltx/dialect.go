package sqltx

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/sqlstore"
	"github.com/idemkit/idemkit/internal/sqltext"
)

// ErrWouldWrite comes from a statement that was allowed only to read. It has had no effect.
var ErrWouldWrite = errors.New("idemkit: cannot write in a read-only transaction")

// Dialect is what JoinedDB needs to know of a database.
type Dialect struct {
	// Classify tells the effect of a query from its text.
	Classify func(query string) sqltext.Effect
	// Ask turns MayWrite into Reads or Writes without running the query. Where it
	// is nil, the query runs read-only, and the database refuses a write.
	Ask func(ctx context.Context, conn Conn, query string) (sqltext.Effect, error)
	// Conceals, if set, reports whether a query might catch that refusal, and so
	// lose its write unseen. Such a query counts as a write.
	Conceals func(ctx context.Context, db core.DBTX, query string) (bool, error)
	// Shield returns the commands that keep a failure from harming the transaction.
	Shield func(Hazards) Shield
	// Isolate gives the transaction on conn at least this level, or fails. fresh
	// says that it has run no statement.
	Isolate func(ctx context.Context, conn Conn, level sql.IsolationLevel, fresh bool) error
	// Remote says that even a SAVEPOINT may hang, and so needs the session's limit.
	Remote bool
	// FailureAborts says that on a pool, a failed statement spoils its [sql.Tx].
	FailureAborts bool
}

// Hazards describes a statement that is about to run in a session.
type Hazards struct {
	Effect   sqltext.Effect
	ReadOnly bool
	// Timeout is what is left of the statement's own deadline, or zero.
	Timeout time.Duration
	// Limit is the session's.
	Limit time.Duration
}

// Shield is run around a statement: Before, and then Keep or, on a failure, Undo.
// The zero value runs nothing, and lets a deadline interrupt a read.
type Shield struct{ Before, Keep, Undo string }

// RefusedWrite reports whether err refuses a write in a read-only transaction.
func RefusedWrite(err error) bool {
	return err != nil && (errors.Is(err, ErrWouldWrite) || sqlstore.SQLState(err) == "25006")
}
