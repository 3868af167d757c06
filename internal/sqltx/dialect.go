package sqltx

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"

	"github.com/idemkit/idemkit/internal/sqlstore"
	"github.com/idemkit/idemkit/internal/sqltext"
)

// ErrWouldWrite comes from a statement that was allowed only to read. It has had no effect.
var ErrWouldWrite = errors.New("idemkit: cannot write in a read-only transaction")

// refusedWrite reports whether err refuses a write in a read-only transaction.
func refusedWrite(err error) bool {
	return err != nil && (errors.Is(err, ErrWouldWrite) || sqlstore.SQLState(err) == "25006")
}

// Conn is what a session needs of a driver's connection.
type Conn interface {
	driver.ExecerContext
	driver.QueryerContext
	driver.ConnPrepareContext
}

// Dialect is what this package needs to know of a database.
type Dialect struct {
	// Read is the function of package sqltext for this database.
	Read func(query string) sqltext.Query
	// Ask learns more of a query than its text tells, without running it. If the
	// effect is still MayWrite, the query runs read-only and the database refuses a write.
	Ask func(ctx context.Context, conn Conn, st Statement) (sqltext.Query, error)
	// Bracket returns the commands that keep a statement's failure, or its deadline,
	// from harming the transaction. timeout is zero if it has no deadline.
	Bracket func(st Statement, timeout time.Duration) Bracket
	// Server is nil for SQLite.
	Server *Server
}

// Bracket is SQL of ours that runs around a statement. The zero value runs nothing.
type Bracket struct{ Before, OnSuccess, OnFailure string }

// Server is the rest of PostgreSQL's [Dialect]. It also stands for three facts: any
// command may hang, a failed statement aborts a transaction, and a read-only
// transaction refuses a write.
type Server struct {
	// SetIsolation gives the transaction at least this level, or fails. fresh says
	// that it has run no statement.
	SetIsolation func(ctx context.Context, conn Conn, level sql.IsolationLevel, fresh bool) error
	// SaveSettings returns SQL that gives the Settings of st their present values again.
	SaveSettings func(ctx context.Context, conn Conn, st Statement) (string, error)
	// TryDeferred fails if a deferred constraint would, and leaves them all pending.
	// RunDeferred settles them for good.
	TryDeferred, RunDeferred string
	// Convert, from Go 1.27, scans a value into a type that only the driver knows. It
	// reports false for one that database/sql knows.
	Convert func(databaseType string, value driver.Value, dest any) (handled bool, err error)
}

// QueryText runs a query of ours, and returns the first value of its first row as text.
func QueryText(ctx context.Context, conn Conn, query string, args ...string) (string, error) {
	named := make([]driver.NamedValue, len(args))
	for i, arg := range args {
		named[i] = driver.NamedValue{Ordinal: i + 1, Value: arg}
	}
	rows, err := conn.QueryContext(ctx, query, named)
	if err != nil {
		return "", err
	}
	row := make([]driver.Value, len(rows.Columns()))
	if err := errors.Join(rows.Next(row), rows.Close()); err != nil {
		return "", err
	}
	if text, ok := row[0].([]byte); ok {
		return string(text), nil
	}
	return fmt.Sprint(row[0]), nil
}
