package sqlitestore

import (
	"context"
	"database/sql/driver"

	"github.com/idemkit/idemkit/internal/sqltext"
	"github.com/idemkit/idemkit/sqlitestore/internal/wal"
)

// haltingConn is a connection of the app's pools. If the sync of one of its
// commits fails, it halts the store, and once the store has halted none of its
// commits succeeds; see internal/wal/halt.go.
type haltingConn struct {
	conn
	wal *wal.Log
	// committed is set by SQLite, during the call that commits.
	committed bool
}

func newHaltingConn(raw conn, log *wal.Log) *haltingConn {
	c := &haltingConn{conn: raw, wal: log}
	raw.RegisterCommitHook(func() (veto int) {
		c.committed = true
		if log.Err() != nil {
			return 1
		}
		return 0
	})
	return c
}

// outcome follows each call that may commit, and returns the error to give for it.
func (c *haltingConn) outcome(err error) error {
	_ = c.wal.Notice(err)
	if !c.committed {
		return err
	}
	c.committed = false
	// SQLite has synced, but on a descriptor that may be too new to hear of an earlier failure.
	if halted := c.wal.Sync(); halted != nil {
		return halted
	}
	return err
}

func (c *haltingConn) Close() error { return c.wal.CloseConns(c.conn.Close) }

func (c *haltingConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	result, err := c.conn.ExecContext(ctx, query, args)
	if err != nil && sqltext.IsBackup(query) {
		return nil, err // The file that it syncs is the copy.
	}
	return result, c.outcome(err)
}

func (c *haltingConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return c.wrapRows(c.conn.QueryContext(ctx, query, args))
}

func (c *haltingConn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	prepared, err := c.conn.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	return haltingStmt{prepared.(stmt), c}, nil
}

type haltingStmt struct {
	stmt
	on *haltingConn
}

func (s haltingStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	result, err := s.stmt.ExecContext(ctx, args)
	return result, s.on.outcome(err)
}

func (s haltingStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.on.wrapRows(s.stmt.QueryContext(ctx, args))
}

// Close commits a statement with RETURNING whose rows were never read.
func (s haltingStmt) Close() error { return s.on.outcome(s.stmt.Close()) }

// describedRows is the driver's rows.
type describedRows interface {
	driver.RowsColumnTypeDatabaseTypeName
	driver.RowsColumnTypeNullable
	driver.RowsColumnTypeScanType
}

// haltingRows is for a statement with RETURNING, which commits when its rows end.
type haltingRows struct {
	describedRows
	on *haltingConn
}

func (c *haltingConn) wrapRows(rows driver.Rows, err error) (driver.Rows, error) {
	if err = c.outcome(err); err != nil {
		if rows != nil {
			_ = rows.Close()
		}
		return nil, err
	}
	return haltingRows{rows.(describedRows), c}, nil
}

func (r haltingRows) Next(dest []driver.Value) error {
	return r.on.outcome(r.describedRows.Next(dest))
}

func (r haltingRows) Close() error { return r.on.outcome(r.describedRows.Close()) }
