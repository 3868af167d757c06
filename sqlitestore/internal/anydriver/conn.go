package anydriver

import (
	"context"
	"database/sql/driver"
	"strings"
)

// driverConn is what all the drivers' connections can do.
type driverConn interface {
	driver.Conn
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
}

// Stmt is what all the drivers' statements can do.
type Stmt interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

// Conn is a driver's connection. One goroutine uses it at a time.
type Conn struct {
	driverConn
	// sync is the level that is in force.
	sync Sync
	// compiled is nil unless the connection keeps its writes compiled; see compiled.go.
	compiled map[string]Stmt
	// SawDeferForeignKeys says that a statement since KeepWritesCompiled may have set that pragma.
	SawDeferForeignKeys bool
	// hidesEndedContext is true of glebarez's driver. Once the context of an Exec has
	// ended, it skips the statements that it has not begun, and reports success.
	hidesEndedContext bool
}

// Connect opens a connection. Call [Conn.SetSync] before its first transaction.
func (d Driver) Connect(dsn string) (*Conn, error) {
	opened, err := d.Open(dsn)
	if err != nil {
		return nil, err
	}
	conn := opened.(driverConn) // Find has seen to that.
	return &Conn{driverConn: conn, hidesEndedContext: d.Package == Glebarez}, nil
}

// Unwrap returns the driver's own connection. Users reach it through [database/sql.Conn.Raw].
func (c *Conn) Unwrap() driver.Conn { return c.driverConn }

// Run runs SQL of the store's own.
func (c *Conn) Run(query string) error {
	_, err := c.driverConn.ExecContext(context.Background(), query, nil)
	return err
}

// Value returns the value that a query of the store's own selects. It has one column.
func (c *Conn) Value(query string) (driver.Value, error) {
	rows, err := c.driverConn.QueryContext(context.Background(), query, nil)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	row := make([]driver.Value, 1)
	err = rows.Next(row)
	return row[0], err
}

// Sync is how long a commit waits for the disk, as the statement that sets it.
type Sync string

// The two levels that are safe for a database in WAL mode.
const (
	// SyncFull syncs the log before a commit can be seen.
	SyncFull Sync = "PRAGMA main.synchronous = FULL"
	// SyncNormal leaves the sync to the next checkpoint.
	SyncNormal Sync = "PRAGMA main.synchronous = NORMAL"
)

// SetSync sets the level of the commits that follow. It fails inside a transaction.
func (c *Conn) SetSync(level Sync) error {
	if level == c.sync {
		return nil
	}
	if err := c.Run(string(level)); err != nil {
		return err
	}
	c.sync = level
	return nil
}

// InTransaction reports whether a transaction is known to be open. SQLite ends
// one by itself after some errors, such as an interrupted write or a full disk.
func (c *Conn) InTransaction() bool {
	// Outside a transaction this changes nothing, and inside one SQLite refuses it.
	err := c.Run(string(c.sync))
	return err != nil && strings.Contains(err.Error(), "inside a transaction")
}

// RollBackIfOpen ends the transaction that a failure has left open, if there is one.
func (c *Conn) RollBackIfOpen() {
	_ = c.Run("ROLLBACK") // It fails if there is none.
}

// BeginTx takes the write lock at once, whatever the DSN says, unless the
// transaction is read-only. One that took it at its first write would fail
// whenever the store had committed since its first read.
func (c *Conn) BeginTx(_ context.Context, options driver.TxOptions) (driver.Tx, error) {
	begin := "BEGIN IMMEDIATE"
	if options.ReadOnly {
		begin = "BEGIN DEFERRED"
	}
	if err := c.Run(begin); err != nil {
		return nil, err
	}
	return tx{c}, nil
}

type tx struct{ conn *Conn }

func (t tx) Rollback() error { return t.conn.Run("ROLLBACK") }

func (t tx) Commit() error {
	err := t.conn.Run("COMMIT")
	if err != nil {
		t.conn.RollBackIfOpen()
	}
	return err
}
