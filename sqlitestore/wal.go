package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idemkit/idemkit/internal/sqlstore"
)

const (
	checkpointEvery = 250 * time.Millisecond
	// A log of fewer pages is left to grow.
	checkpointPages = 1000
	// If the checkpointer falls behind, a commit does its work at 128 MiB.
	checkpointPragmas = "PRAGMA wal_autocheckpoint = 32768; PRAGMA journal_size_limit = 134217728"
)

// wal is SQLite's write-ahead log. All that synchronous=FULL adds to a commit is
// a sync of this file, but under the write lock. Our own commits sync it here
// instead, so that claims go on meanwhile. A record is thus visible a moment
// before it is durable, and whoever is about to replay one syncs too.
type wal struct {
	// Unlike the database and the -shm file, the log has no locks for a Close to drop.
	file *os.File
	// flush is the system call, or nil under Options.SkipSync.
	flush func(*os.File) error
	db    *sql.DB // for checkpoints, which are outside the gate

	mu      sync.Mutex
	started atomic.Uint64 // syncs
	err     error         // of the last one
	closed  bool
}

func (w *wal) open() error {
	var path string // as SQLite resolved it
	err := w.db.QueryRow(`SELECT file FROM pragma_database_list WHERE name = 'main'`).Scan(&path)
	if err == nil {
		w.file, err = os.OpenFile(path+"-wal", os.O_WRONLY, 0)
	}
	return err
}

// close syncs first, for the claims that have just left the queue.
func (w *wal) close() error {
	err := w.sync()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	return errors.Join(err, w.file.Close())
}

// sync returns once every commit before the call is on disk. Callers that wait
// together share one system call.
func (w *wal) sync() error {
	if w.flush == nil {
		return nil
	}
	before := w.started.Load()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.started.Load() == before && !w.closed {
		w.started.Add(1)
		if w.err == nil {
			w.err = w.flush(w.file)
		} else {
			// After a failure the kernel calls the unwritten pages clean, and
			// a second sync would lie. A checkpoint writes them anew.
			_, w.err = w.checkpoint("TRUNCATE")
		}
	}
	if w.err != nil {
		return fmt.Errorf("sqlitestore: sync the log: %w", w.err)
	}
	return nil
}

// checkpointUntil copies the log into the database, off the commit path. Its
// errors need no report: the commits that they would affect meet them too.
func (w *wal) checkpointUntil(ctx context.Context, g *gate) {
	for sqlstore.Sleep(ctx, checkpointEvery) == nil {
		if left, err := w.checkpoint("NOOP"); err == nil && left >= checkpointPages {
			w.catchUp(g)
		}
	}
}

// catchUp copies all of the log, so that it can be reused. Only a pass that no
// commit overtakes syncs the database, which is slow when it is large. So the
// writers are held for the start of such a pass, and go on during its sync; each
// round leaves less, and only the last holds them to its end.
func (w *wal) catchUp(g *gate) {
	const brief = 5 * time.Millisecond
	for _, hold := range []time.Duration{brief, brief, lockWait} {
		_, _ = w.checkpoint("PASSIVE")
		_, _ = w.checkpoint("PASSIVE") // what was written during the first
		if g.enter() != nil {
			return
		}
		release := time.AfterFunc(hold, g.leave)
		_, _ = w.checkpoint("PASSIVE")
		if release.Stop() {
			g.leave()
			return
		}
	}
}

// checkpoint returns how many pages of the log are still to be copied.
func (w *wal) checkpoint(mode string) (left int, err error) {
	var busy, logged, copied int
	if err := w.db.QueryRow("PRAGMA wal_checkpoint("+mode+")").Scan(&busy, &logged, &copied); err != nil {
		return 0, err
	}
	if busy != 0 {
		return 0, errors.New("another connection is using the log")
	}
	return logged - copied, nil
}

// empty tries briefly and often, because each try holds up the writers.
func (w *wal) empty(ctx context.Context) error {
	for start := time.Now(); ; {
		_, err := w.checkpoint("TRUNCATE")
		if err == nil || time.Since(start) > lockWait || sqlstore.Sleep(ctx, 10*time.Millisecond) != nil {
			return err
		}
	}
}
