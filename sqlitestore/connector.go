package sqlitestore

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/idemkit/idemkit/internal/sqltext"
	"github.com/idemkit/idemkit/sqlitestore/internal/anydriver"
	"github.com/idemkit/idemkit/sqlitestore/internal/wal"
)

// connector opens the connections of [Store.DB].
type connector struct {
	source
	// sync is the level of a commit that must survive a power loss.
	sync    anydriver.Sync
	pragmas []string
	gate    *gate
	carried *carriedPragmas
}

// with returns a connector that runs pragmas after those of the DSN, and before [Options.Pragmas].
func (c connector) with(pragmas ...string) connector {
	c.pragmas = slices.Concat(pragmas, c.pragmas)
	return c
}

func (c connector) Driver() driver.Driver { return c.driver.Driver }

func (c connector) Connect(context.Context) (driver.Conn, error) {
	conn, err := c.open()
	if err != nil {
		return nil, cmp.Or(c.gate.wal.Check(), err) // SQLite does not say which file is missing.
	}
	return &pooled{Conn: conn, gate: c.gate, carried: c.carried}, nil
}

// ungated opens connections for the store's own use, which take no turn at the gate.
type ungated struct{ connector }

func (u ungated) Connect(context.Context) (driver.Conn, error) { return u.open() }

func (c connector) open() (*anydriver.Conn, error) {
	conn, err := c.driver.Connect(c.dsn.URI("rw"))
	if isBusy(err) {
		return nil, fmt.Errorf("%w; if a connection hook sets journal_mode to anything but WAL, take that out", err)
	} else if err != nil {
		return nil, err
	}
	if err := c.configure(conn); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// configure follows whatever the DSN and the app's connection hook have set.
func (c connector) configure(conn *anydriver.Conn) error {
	// One of the store's own writes may hold the lock, which an app alone on its file never met.
	if timeout, err := conn.Value("PRAGMA busy_timeout"); err != nil {
		return err
	} else if timeout == int64(0) {
		c = c.with(waitForLocks)
	}
	if mode, _ := conn.Value("PRAGMA main.locking_mode"); mode != "normal" {
		return errors.New("the store has several connections: take the exclusive locking mode out of the DSN or the connection hook")
	}
	if queryOnly, _ := conn.Value("PRAGMA query_only"); queryOnly != int64(0) {
		return errors.New("the store must write to the file: take query_only out of the DSN or the connection hook")
	}
	// Ours come last, so that the app's cannot undo them. Without fullfsync, macOS
	// leaves what was synced in the drive's cache.
	for _, pragma := range slices.Concat(c.pragmas, []string{wal.Pragmas, "PRAGMA fullfsync = ON"}) {
		if sqltext.NamesJournalOrLockingMode(pragma) {
			return fmt.Errorf("%s: the store needs WAL mode with normal locking, and sets that itself", pragma)
		}
		if err := conn.Run(pragma); err != nil {
			return fmt.Errorf("%s: %w", pragma, err)
		}
	}
	foreignKeys, _ := conn.Value("PRAGMA foreign_keys")
	c.carried.keepsForeignKeys.Store(foreignKeys == int64(1))
	return errors.Join(c.carried.applyTo(conn), conn.SetSync(c.sync))
}

// openReadOnly implements [wal.Config.OpenReadOnly].
func (c connector) openReadOnly() (io.Closer, error) {
	// The app's options may write as they are applied.
	conn, err := c.driver.Connect(anydriver.DSN{Path: c.dsn.Path}.URI("ro"))
	if err != nil {
		return nil, err
	}
	_ = conn.Run(waitForLocks + "; SELECT 1 FROM sqlite_schema") // A read attaches it to the log.
	return conn, nil
}
