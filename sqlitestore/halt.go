package sqlitestore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// When a sync fails, Linux marks the pages clean without writing them, tells
// each open descriptor once, and lets later syncs succeed. In the log that
// leaves a hole, and a power cut takes every commit behind it. In the database
// it loses pages that SQLite believes it has copied from the log. So the store
// halts: it acknowledges nothing more and runs no checkpoint, which leaves the
// log as it is. These rules make that safe:
//
//   - Each acknowledgement follows a sync on a descriptor that has been open
//     since [Open], and each checkpoint runs on a connection as old. Those hear of
//     a failure whichever connection or process met it first.
//   - A halt marks the -shm file, so it reaches every store. The mark lasts until
//     no process has the database open.
//   - A failure from before Open reaches none of those descriptors, and its
//     process may have died before it made the mark. So Open always assumes one,
//     and has it repaired: see [wal.rewrite].

var (
	errSyncFailed = errors.New("a sync of the database or its log failed")
	errFileLost   = errors.New("was removed or replaced")
)

// haltedSize is the mark: the size to which a halt extends the -shm file. That
// writes no data and needs no descriptor. SQLite ignores the excess, and cuts
// the file back when it rebuilds it.
const haltedSize = 256<<20 + 1

// err returns why the store has halted, or nil.
func (w *wal) err() error {
	if err := w.halted.Load(); err != nil {
		return *err
	}
	return nil
}

// check is [wal.err] after a look at the files.
func (w *wal) check() error {
	if err := w.err(); err != nil {
		return err
	}
	for path, opened := range w.opened {
		if now, err := identify(path); errors.Is(err, fs.ErrNotExist) || err == nil && !now.is(opened) {
			w.halt(fmt.Errorf("%q %w", path, errFileLost), "stop what did that, such as a cleanup job or a second copy of SQLite "+
				"in this program; shut every process on the file down gracefully, and run PRAGMA integrity_check before you start them")
		}
	}
	if index, err := os.Stat(w.database + "-shm"); err == nil && index.Size() == haltedSize {
		w.haltAfterSync(errors.New("another store on the file has halted, and its log says why"))
	}
	return w.err()
}

// notice halts the store if err is a sync of SQLite's that failed. It returns err.
func (w *wal) notice(err error) error {
	if err != nil && isFailedSync(err) {
		w.haltAfterSync(err)
	}
	return err
}

func (w *wal) haltAfterSync(cause error) {
	w.halt(fmt.Errorf("%w: %w", errSyncFailed, cause),
		"repair the disk or make room on it; stop every process that has the file open, and only then start them; keep the -wal file")
}

func (w *wal) halt(cause error, fix string) {
	err := fmt.Errorf("sqlitestore: halted until every process that has the file open has stopped: %w", cause)
	if w.halted.CompareAndSwap(nil, &err) {
		marking := os.Truncate(w.database+"-shm", haltedSize)
		w.logger.Error("idemkit: the SQLite store has halted, so writes fail and requests with a key get 503",
			"fix", fix, "error", errors.Join(cause, marking))
	}
}

// closing runs closeConns, which closes connections. The last connection to
// close would checkpoint and delete the log. After a failed sync it must not, so
// a read-only one closes last. A log that was removed needs that checkpoint,
// because its commits are nowhere else.
func (w *wal) closing(closeConns func() error) error {
	if w.file == nil || !errors.Is(w.check(), errSyncFailed) {
		return closeConns()
	}
	last, err := w.openReadOnly()
	if err != nil {
		return fmt.Errorf("sqlitestore: the file stays open, to keep its log: %w", err)
	}
	_, _ = last.ExecContext(context.Background(), "SELECT 1 FROM sqlite_schema", nil) // A read attaches it to the log.
	return errors.Join(closeConns(), last.Close())
}
