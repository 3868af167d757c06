package anydriver

import (
	"context"
	"database/sql/driver"
	"errors"
	"slices"
	"strings"

	"github.com/idemkit/idemkit/internal/sqltext"
)

const (
	// maxCompiled is how many statements a connection keeps compiled.
	maxCompiled = 64
	// maxKeptBytes bounds a statement's text, and each of its arguments: go-sqlite3
	// holds a copy of those until the statement runs again.
	maxKeptBytes = 16 << 10
)

// KeepWritesCompiled makes the connection compile each INSERT, UPDATE and DELETE
// only once. No driver does that while foreign keys are on. The caller must close
// the rows of one statement before it sends the next.
func (c *Conn) KeepWritesCompiled() { c.compiled = map[string]Stmt{} }

// ExecContext implements [driver.ExecerContext].
func (c *Conn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (result driver.Result, err error) {
	if stmt := c.compiledFor(ctx, query, args); stmt != nil {
		result, err = stmt.ExecContext(ctx, args)
	} else {
		result, err = c.driverConn.ExecContext(ctx, query, args)
	}
	if c.hidesEndedContext && ctx.Err() != nil {
		return nil, errors.Join(ctx.Err(), err)
	}
	return result, err
}

// QueryContext implements [driver.QueryerContext].
func (c *Conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if stmt := c.compiledFor(ctx, query, args); stmt != nil {
		return stmt.QueryContext(ctx, args)
	}
	return c.driverConn.QueryContext(ctx, query, args)
}

// PrepareContext implements [driver.ConnPrepareContext].
func (c *Conn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	if c.compiled != nil {
		c.watchForDeferForeignKeys(query, sqltext.SQLite(query))
	}
	return c.driverConn.PrepareContext(ctx, query)
}

// Close implements [driver.Conn].
func (c *Conn) Close() error {
	c.closeCompiled()
	return c.driverConn.Close()
}

// compiledFor returns the statement to run, or nil to leave the query to the driver.
func (c *Conn) compiledFor(ctx context.Context, query string, args []driver.NamedValue) Stmt {
	if c.compiled == nil {
		return nil
	}
	stmt := c.compiled[query]
	if stmt == nil {
		stmt = c.compile(ctx, query)
	}
	if stmt == nil || slices.ContainsFunc(args, isLarge) {
		return nil
	}
	if wanted := stmt.NumInput(); wanted >= 0 && wanted != len(args) {
		return nil // go-sqlite3 counts the arguments only of a query that is not prepared.
	}
	return stmt
}

// compile keeps and returns the query's statement, if it is one to keep.
func (c *Conn) compile(ctx context.Context, query string) Stmt {
	text := sqltext.SQLite(query)
	c.watchForDeferForeignKeys(query, text)
	if c.SawDeferForeignKeys || text.Effect != sqltext.Writes || text.Statements != 1 || len(query) > maxKeptBytes ||
		!slices.Contains([]string{"insert", "update", "delete"}, sqltext.SQLiteVerb(query)) {
		return nil
	}
	prepared, err := c.driverConn.PrepareContext(ctx, query)
	if err != nil {
		return nil // The driver will fail in the same way.
	}
	if len(c.compiled) == maxCompiled {
		for other, stmt := range c.compiled { // any one of them
			_ = stmt.Close()
			delete(c.compiled, other)
			break
		}
	}
	c.compiled[query] = prepared.(Stmt)
	return c.compiled[query]
}

// watchForDeferForeignKeys empties the cache for good if query may set that pragma.
// The pragma ends with its transaction, but a write that was compiled under it
// would go on leaving its rows behind when a foreign key fails.
func (c *Conn) watchForDeferForeignKeys(query string, text sqltext.Query) {
	if text.Effect >= sqltext.Joins && strings.Contains(strings.ToLower(query), "defer_foreign_keys") {
		c.SawDeferForeignKeys = true
		c.closeCompiled()
	}
}

func (c *Conn) closeCompiled() {
	for _, stmt := range c.compiled {
		_ = stmt.Close()
	}
	c.compiled = nil
}

func isLarge(arg driver.NamedValue) bool {
	blob, _ := arg.Value.([]byte)
	text, _ := arg.Value.(string)
	return len(blob)+len(text) > maxKeptBytes
}
