package sqlitestore

import (
	"database/sql"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
)

// wal is SQLite's write-ahead log, the -wal file. A commit is durable once this
// file has been synced after it. With synchronous=FULL SQLite does that before
// it gives up the write lock. For its own records the store commits without, and
// calls [wal.sync] afterwards, so that other writes go on meanwhile.
//
// halt.go says what follows a sync that fails, and checkpoint.go how the log is
// kept short.
type wal struct {
	logger *slog.Logger
	// flush is the system call, or nil under Options.SkipSync.
	flush func(*os.File) error
	// openReadOnly returns a connection that cannot checkpoint.
	openReadOnly func() (conn, error)

	database string // its path, as SQLite resolved it
	// file is safe to close: SQLite locks the database and the -shm file, and
	// closing a descriptor of either would drop those locks, but not the log.
	file *os.File
	// opened is what the paths of the database and the log led to at the start.
	opened map[string]fileID
	halted atomic.Pointer[error]

	syncing sync.Mutex
	started atomic.Uint64 // counts the syncs that have begun
	closed  bool

	checkpointing sync.Mutex
	checkpointer  *sql.DB // of one connection, which stays open
}

// open finds the log of a database that is in WAL mode.
func (w *wal) open() (err error) {
	// Reading the schema makes SQLite create the log, which lasts until the last connection closes.
	const query = `SELECT file, (SELECT count(*) FROM sqlite_schema) FROM pragma_database_list WHERE name = 'main'`
	if err := w.checkpointer.QueryRow(query).Scan(&w.database, new(int)); err != nil {
		return err
	}
	if w.file, err = os.OpenFile(w.database+"-wal", os.O_RDWR, 0); err != nil {
		return err
	}
	w.opened = map[string]fileID{}
	for _, path := range []string{w.file.Name(), w.database} {
		if w.opened[path], err = identify(path); err != nil {
			return err
		}
	}
	return nil
}

// sync returns once every commit before the call is on disk. Callers that wait
// together share one system call.
func (w *wal) sync() error {
	before := w.started.Load()
	w.syncing.Lock()
	defer w.syncing.Unlock()
	if w.started.Load() == before && !w.closed {
		w.syncLocked()
	}
	return w.err()
}

func (w *wal) syncLocked() {
	w.started.Add(1)
	if w.flush != nil && w.err() == nil {
		if err := w.flush(w.file); err != nil {
			w.haltAfterSync(err)
		}
	}
	_ = w.check()
}

// lastSync covers the calls of [wal.sync] that are still on their way at Close.
// It reports only a new fault.
func (w *wal) lastSync() error {
	w.syncing.Lock()
	defer w.syncing.Unlock()
	w.closed = true
	if w.err() != nil {
		return nil
	}
	w.syncLocked()
	return w.err()
}
