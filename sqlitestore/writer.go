package sqlitestore

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/idemkit/idemkit/internal/groupcommit"
	"github.com/idemkit/idemkit/sqlitestore/internal/anydriver"
	"github.com/idemkit/idemkit/sqlitestore/internal/wal"
)

// writer is the store's one writing connection, which keeps its page cache
// between commits. The turn at the gate guards it, and its fields that change.
type writer struct {
	preparedConn
	gate    *gate
	wal     *wal.Log
	process wal.ProcessLock
	now     func() int64
	carried *carriedPragmas

	// sync is the level of a durable commit.
	sync anydriver.Sync
	// lastEnd is when the latest transaction ended, and runStart is when the
	// unbroken run of transactions began that it is part of; see letOthersIn.
	lastEnd, runStart time.Time
	// inUse keeps Close from closing the connection under a caller that writes on
	// its own goroutine. It also guards Store.rewritten. Take it before the gate.
	inUse sync.Mutex
}

func newWriter(c connector, log *wal.Log, now func() int64) (*writer, error) {
	// Without secure_delete, free pages would keep what a purge must erase. temp_store is left
	// alone: in memory, savepoints have no bound, and each costs more than the one before.
	conn, err := c.with(waitForLocks, "PRAGMA secure_delete = ON").open()
	if err != nil {
		return nil, err
	}
	// The read opens this connection's descriptor of the log. From then on, whileBusy does the waiting.
	if err := conn.Run("SELECT 1 FROM idemkit_format; PRAGMA busy_timeout = 0"); err != nil {
		_ = conn.Close()
		return nil, err
	}
	conn.KeepWritesCompiled()
	return &writer{
		preparedConn: prepareOn(conn), gate: c.gate, wal: log, process: log.Lock(), now: now, carried: c.carried, sync: c.sync,
	}, nil
}

// transact runs work in one transaction, and commits unless it fails. A durable
// commit is synced before anyone can read it. Any other survives a kill.
func (w *writer) transact(durable bool, work func() error) error {
	if err := w.gate.enter(); err != nil {
		return fmt.Errorf("sqlitestore: %w: %w", groupcommit.ErrUnreachable, err)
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
		return fmt.Errorf("sqlitestore: %w: %w", groupcommit.ErrUnreachable, err)
	}
	if err := w.end(work()); err != nil || !durable {
		return err
	}
	return w.wal.Check()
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
		if err = w.wal.Err(); err == nil {
			err = w.commit()
		}
	}
	if w.wal.Notice(err) != nil {
		w.conn.RollBackIfOpen()
		return fmt.Errorf("sqlitestore: %w", err)
	}
	return nil
}

func (w *writer) commit() error {
	_, err := w.exec("COMMIT")
	if isForeignKeyViolation(err) {
		return w.explainRejection(err)
	}
	return err
}

func (w *writer) begin(durable bool) error {
	if err := w.wal.Err(); err != nil {
		return err
	}
	if w.carried.changed.Swap(false) {
		if err := w.carried.applyTo(w.conn); err != nil {
			w.carried.changed.Store(true)
			return err
		}
	}
	level := anydriver.SyncNormal
	if durable {
		level = w.sync
	}
	if err := w.conn.SetSync(level); err != nil {
		return err
	}
	_, err := w.exec("BEGIN IMMEDIATE")
	return err
}

var errLost = errors.New("SQLite rolled the whole transaction back, after an interrupted write, OR ROLLBACK " +
	"or a full disk in this request or one that shared its commit")

// checkNotLost stops a handler whose next statement would commit by itself. It
// runs often, and a prepared BEGIN is cheaper than Conn.InTransaction.
func (w *writer) checkNotLost() error {
	if _, err := w.exec("BEGIN"); anydriver.Code(err) == codeError { // "within a transaction"
		return nil
	}
	w.conn.RollBackIfOpen()
	return errLost
}
