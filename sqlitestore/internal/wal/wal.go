// Package wal looks after SQLite's write-ahead log, the -wal file, for a store.
//
// A commit is durable once that file has been synced after it. With
// synchronous=FULL, SQLite syncs before it gives up the write lock. The store
// commits its own records without that, and calls [Log.Sync] afterwards, so that
// other writes go on meanwhile.
//
//	wal.go          opening, syncing and closing
//	checkpoint.go   keeping the log short
//	halt.go         what follows a sync that fails
//	rewrite.go      repairing, at the next start, what such a sync may have dropped
//	processlock.go  telling a dead process from a live one, by a lock on the log
package wal

import (
	"database/sql"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
)

// Config is what a [Log] needs from its store.
type Config struct {
	Logger *slog.Logger
	// SkipSync leaves out the system call of [Log.Sync].
	SkipSync bool
	// Checkpointer is a pool of one connection, which stays open as long as the store.
	Checkpointer *sql.DB
	// OpenReadOnly opens a connection that cannot checkpoint, and reads once on it.
	OpenReadOnly func() (io.Closer, error)
	// IsFailedSync reports whether a driver's error is a sync of SQLite's that failed.
	IsFailedSync func(error) bool
}

// Log is the write-ahead log of one store. It is safe for concurrent use.
type Log struct {
	config Config

	// database is the path of the database, as SQLite resolved it.
	database string
	// file is our own descriptor of the log. Closing any descriptor of a file drops
	// the process's POSIX locks on it, but SQLite locks only the database and the
	// -shm file, so this one is safe to close.
	file *os.File
	// opened is the file that each of the two paths, database and log, led to in [Log.Open].
	opened map[string]fileID
	// halted is why the store has halted, once it has.
	halted atomic.Pointer[error]

	// syncing guards flush and closed, and is held during a sync.
	syncing sync.Mutex
	flush   func(*os.File) error // the system call, or nil under SkipSync
	closed  bool
	// syncsBegun tells a caller that waited for syncing whether a sync began after its call.
	syncsBegun atomic.Uint64

	// checkpointing guards the Checkpointer, so that the check for a halt and the
	// checkpoint that follows it are one step.
	checkpointing sync.Mutex
}

// New returns a log that is not open yet.
func New(config Config) *Log {
	l := &Log{config: config}
	if !config.SkipSync {
		l.flush = flush
	}
	return l
}

// Open finds the log of a database that is in WAL mode.
func (l *Log) Open() (err error) {
	// Reading the schema makes SQLite create the log, which lasts until the last connection closes.
	const query = `SELECT file, (SELECT count(*) FROM sqlite_schema) FROM pragma_database_list WHERE name = 'main'`
	if err := l.config.Checkpointer.QueryRow(query).Scan(&l.database, new(int)); err != nil {
		return err
	}
	l.file, err = os.OpenFile(l.database+"-wal", os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("the file did not stay in WAL mode: if a connection hook sets journal_mode, take that out")
	} else if err != nil {
		return err
	}
	l.opened = map[string]fileID{}
	for _, path := range []string{l.file.Name(), l.database} {
		if l.opened[path], err = identify(path); err != nil {
			return err
		}
	}
	return nil
}

// Close closes our descriptor of the log, and so drops the [ProcessLock].
func (l *Log) Close() error {
	if l.file == nil {
		return nil
	}
	return l.file.Close()
}

// Sync returns once every commit before the call is on disk. Callers that wait
// together share one system call.
func (l *Log) Sync() error {
	before := l.syncsBegun.Load()
	l.syncing.Lock()
	defer l.syncing.Unlock()
	if l.syncsBegun.Load() == before && !l.closed {
		l.syncLocked()
	}
	return l.Err()
}

func (l *Log) syncLocked() {
	l.syncsBegun.Add(1)
	if l.flush != nil && l.Err() == nil {
		if err := l.flush(l.file); err != nil {
			l.haltAfterSync(err)
		}
	}
	_ = l.Check()
}

// LastSync is the sync of a store that is closing. It also serves the calls of
// [Log.Sync] that come after it, which would find the file closed. If the store
// had halted already, it returns nil.
func (l *Log) LastSync() error {
	l.syncing.Lock()
	defer l.syncing.Unlock()
	l.closed = true
	if l.Err() != nil {
		return nil
	}
	l.syncLocked()
	return l.Err()
}

// BeforeSync is for tests. It calls hook ahead of each sync, which fails with hook's error.
func (l *Log) BeforeSync(hook func() error) {
	l.syncing.Lock()
	defer l.syncing.Unlock()
	l.flush = func(f *os.File) error {
		if err := hook(); err != nil {
			return err
		}
		return flush(f)
	}
}
