package sqlitestore

import (
	"context"
	"database/sql/driver"

	"github.com/idemkit/idemkit/internal/sqltext"
)

// watched is a connection of the app's pools. It holds the app's commits to the
// rules of halt.go: a failed sync halts the store, and no commit succeeds after that.
type watched struct {
	conn
	wal *wal
	// committed is set by SQLite, during the call that commits.
	committed bool
}

func watch(raw conn, w *wal) *watched {
	c := &watched{conn: raw, wal: w}
	raw.RegisterCommitHook(func() (veto int) {
		c.committed = true
		if w.err() != nil {
			return 1
		}
		return 0
	})
	return c
}

// outcome follows each call that may commit, and returns the error to give for it.
func (c *watched) outcome(err error) error {
	_ = c.wal.notice(err)
	if !c.committed {
		return err
	}
	c.committed = false
	// SQLite has synced, but on a descriptor that may be too new to hear of an earlier failure.
	if halted := c.wal.sync(); halted != nil {
		return halted
	}
	return err
}

func (c *watched) Close() error { return c.wal.closing(c.conn.Close) }

func (c *watched) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	result, err := c.conn.ExecContext(ctx, query, args)
	if err != nil && sqltext.IsBackup(query) {
		return nil, err // The file that it syncs is the copy.
	}
	return result, c.outcome(err)
}

func (c *watched) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return c.watchRows(c.conn.QueryContext(ctx, query, args))
}

func (c *watched) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	prepared, err := c.conn.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	return watchedStmt{prepared.(stmt), c}, nil
}

type watchedStmt struct {
	stmt
	on *watched
}

func (s watchedStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	result, err := s.stmt.ExecContext(ctx, args)
	return result, s.on.outcome(err)
}

func (s watchedStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.on.watchRows(s.stmt.QueryContext(ctx, args))
}

// Close commits a statement with RETURNING whose rows were never read.
func (s watchedStmt) Close() error { return s.on.outcome(s.stmt.Close()) }

// describedRows is the driver's rows.
type describedRows interface {
	driver.RowsColumnTypeDatabaseTypeName
	driver.RowsColumnTypeNullable
	driver.RowsColumnTypeScanType
}

// watchedRows is for a statement with RETURNING, which commits when its rows end.
type watchedRows struct {
	describedRows
	on *watched
}

func (c *watched) watchRows(rows driver.Rows, err error) (driver.Rows, error) {
	if err = c.outcome(err); err != nil {
		if rows != nil {
			_ = rows.Close()
		}
		return nil, err
	}
	return watchedRows{rows.(describedRows), c}, nil
}

func (r watchedRows) Next(dest []driver.Value) error {
	return r.on.outcome(r.describedRows.Next(dest))
}

func (r watchedRows) Close() error { return r.on.outcome(r.describedRows.Close()) }
