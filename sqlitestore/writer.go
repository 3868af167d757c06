package sqlitestore

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idemkit/idemkit/internal/live"
	"github.com/idemkit/idemkit/internal/sqlstore"
)

// writer is the store's one writing connection, for whoever holds the gate. It
// is used without database/sql, and keeps its page cache between commits.
type writer struct {
	conn conn
	gate *gate
	now  func() int64

	prepared map[string]stmt
	args     []driver.NamedValue

	// sync is the level of a durable commit, and level the one in force.
	sync, level string
	// lastEnd is when a transaction last ended, and runStart when the lock was last left free.
	lastEnd, runStart time.Time
	// inUse keeps Close from a caller that makes its own write.
	inUse sync.Mutex
	// lost is set when SQLite rolls the open transaction back.
	lost atomic.Bool
}

func newWriter(c connector, now func() int64) (*writer, error) {
	raw, err := c.with(
		"PRAGMA cache_size = -2048",  // KiB. After a page split, a commit scans all of it.
		"PRAGMA temp_store = MEMORY", // for savepoints
		"PRAGMA secure_delete = ON",  // or free pages would keep what a purge must erase
	).open()
	if err != nil {
		return nil, err
	}
	w := &writer{conn: raw, gate: c.gate, now: now, prepared: map[string]stmt{}, sync: c.sync, level: c.sync}
	raw.RegisterRollbackHook(func() { w.lost.Store(true) })
	raw.RegisterCommitHook(func() int {
		if w.gate.lentTo.Load() != nil {
			return 1 // A handler's COMMIT, or its statement after a lost transaction.
		}
		return 0
	})
	// A read keeps the log from being removed when the pools' connections close.
	_, err = raw.ExecContext(context.Background(), "SELECT 1 FROM idemkit_format; PRAGMA busy_timeout = 0", nil)
	if err = errors.Join(err, raw.RegisterFunc("idemkit_alive", live.Has, false)); err != nil {
		_ = w.close()
		return nil, err
	}
	return w, nil
}

func (w *writer) close() error {
	for _, s := range w.prepared {
		_ = s.Close()
	}
	return w.conn.Close()
}

// transact runs work in one transaction, and commits unless it fails. A durable
// commit is synced before anyone can read it. Any other survives a kill.
func (w *writer) transact(durable bool, work func() error) error {
	if err := w.gate.enter(); err != nil {
		return fmt.Errorf("sqlitestore: %w: %w", sqlstore.ErrUnreachable, err)
	}
	defer w.gate.leave()
	w.letOthersIn()
	defer func() { w.lastEnd = time.Now() }()
	err := w.begin(durable)
	if isBusy(err) {
		w.gate.holdUp.Store(&errHeldOutside)
		err = whileBusy(func() error { return w.begin(durable) })
		w.gate.holdUp.Store(nil)
	}
	if err != nil {
		return fmt.Errorf("sqlitestore: %w: %w", sqlstore.ErrUnreachable, err)
	}
	return w.end(work())
}

// letOthersIn breaks an unbroken run of transactions. Another process can only
// poll for the lock, and would miss the moments between them.
func (w *writer) letOthersIn() {
	const gap, longestRun = 2 * time.Millisecond, 500 * time.Millisecond
	if now := time.Now(); now.Sub(w.lastEnd) >= gap {
		w.runStart = now
	} else if now.Sub(w.runStart) > longestRun {
		time.Sleep(gap)
		w.runStart = now
	}
}

// end commits, unless the transaction's work failed with err.
func (w *writer) end(err error) error {
	if err == nil {
		_, err = w.exec("COMMIT")
	}
	if err != nil {
		rollBackIfOpen(w.conn)
		return fmt.Errorf("sqlitestore: %w", err)
	}
	return nil
}

func (w *writer) begin(durable bool) error {
	level := "NORMAL"
	if durable {
		level = w.sync
	}
	if level != w.level {
		// This pragma acts as it is compiled, so it cannot be kept prepared.
		if _, err := w.conn.ExecContext(context.Background(), "PRAGMA synchronous = "+level, nil); err != nil {
			return err
		}
		w.level = level
	}
	w.lost.Store(false)
	_, err := w.exec("BEGIN IMMEDIATE")
	return err
}

// exec returns the number of rows that the statement changed.
func (w *writer) exec(query string, args ...driver.Value) (int64, error) {
	s, err := w.bind(query, args)
	if err != nil {
		return 0, err
	}
	return sqlstore.Affected(s.ExecContext(context.Background(), w.args))
}

// bind returns the prepared form of query, and leaves its arguments in w.args.
func (w *writer) bind(query string, args []driver.Value) (stmt, error) {
	w.args = numbered(w.args, args)
	if s, ok := w.prepared[query]; ok {
		return s, nil
	}
	s, err := w.conn.PrepareContext(context.Background(), query)
	if err != nil {
		return nil, err
	}
	w.prepared[query] = s.(stmt)
	return s.(stmt), nil
}

// numbered returns args as the driver takes them, reusing the memory of buffer.
func numbered[T driver.Value](buffer []driver.NamedValue, args []T) []driver.NamedValue {
	buffer = buffer[:0]
	for i, v := range args {
		buffer = append(buffer, driver.NamedValue{Ordinal: i + 1, Value: v})
	}
	return buffer
}
