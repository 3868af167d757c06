package wal

import (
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
//     since [Log.Open], and each checkpoint runs on a connection as old. Those hear of
//     a failure whichever connection or process met it first.
//   - A halt marks the -shm file, so it reaches every store. The mark lasts until
//     no process has the database open.
//   - A failure from before Open reaches none of those descriptors, and its
//     process may have died before it made the mark. So Open always assumes one,
//     and has it repaired: see [Log.Rewrite].

var (
	errSyncFailed = errors.New("a sync of the database or its log failed")
	errFileLost   = errors.New("was removed or replaced")
)

// haltedSize is how a halt marks the -shm file: it extends it to this size. That
// writes no data and needs no descriptor. SQLite ignores the excess, and cuts
// the file back when it rebuilds it.
const haltedSize = 256<<20 + 1

// Err returns why the store has halted, or nil.
func (l *Log) Err() error {
	if err := l.halted.Load(); err != nil {
		return *err
	}
	return nil
}

// Check is [Log.Err] after a look at the files.
func (l *Log) Check() error {
	if err := l.Err(); err != nil {
		return err
	}
	for path, opened := range l.opened {
		if now, err := identify(path); errors.Is(err, fs.ErrNotExist) || err == nil && !now.is(opened) {
			l.halt(fmt.Errorf("%q %w", path, errFileLost), "stop what did that, such as a cleanup job or a second copy of SQLite "+
				"in this program; shut every process on the file down gracefully, and run PRAGMA integrity_check before you start them")
		}
	}
	if index, err := os.Stat(l.database + "-shm"); err == nil && index.Size() == haltedSize {
		l.haltAfterSync(errors.New("another store on the file has halted, and its log says why"))
	}
	return l.Err()
}

// Notice halts the store if err is a sync of SQLite's that failed. It returns err.
func (l *Log) Notice(err error) error {
	if err != nil && l.config.IsFailedSync(err) {
		l.haltAfterSync(err)
	}
	return err
}

func (l *Log) haltAfterSync(cause error) {
	l.halt(fmt.Errorf("%w: %w", errSyncFailed, cause),
		"repair the disk or make room on it; stop every process that has the file open, and only then start them; keep the -wal file")
}

func (l *Log) halt(cause error, fix string) {
	err := fmt.Errorf("sqlitestore: halted until every process that has the file open has stopped: %w", cause)
	if l.halted.CompareAndSwap(nil, &err) {
		marking := os.Truncate(l.database+"-shm", haltedSize)
		l.config.Logger.Error("idemkit: the SQLite store has halted, so writes fail and requests with a key get 503",
			"fix", fix, "error", errors.Join(cause, marking))
	}
}

// CloseConns runs closeConns, which closes connections. The last connection to
// close would checkpoint and delete the log. After a failed sync it must not, so
// a read-only one closes last. A log that was removed needs that checkpoint,
// because its commits are nowhere else.
func (l *Log) CloseConns(closeConns func() error) error {
	if l.file == nil || !errors.Is(l.Check(), errSyncFailed) {
		return closeConns()
	}
	last, err := l.config.OpenReadOnly()
	if err != nil {
		return fmt.Errorf("sqlitestore: the file stays open, to keep its log: %w", err)
	}
	return errors.Join(closeConns(), last.Close())
}
