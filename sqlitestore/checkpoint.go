package sqlitestore

import (
	"context"
	"errors"
	"time"

	"github.com/idemkit/idemkit/internal/sqlstore"
)

// A checkpoint copies the log into the database. Once all of it is copied, the
// next writer starts the log afresh. No commit runs a checkpoint, as SQLite's
// would by default, because SQLite would hide its failure.
const (
	checkpointEvery = 250 * time.Millisecond
	// A checkpoint waits until this many pages are to be copied.
	checkpointPages = 1000
	// In a log of this many pages, a checkpoint also holds up other processes.
	longLogPages = 32768
	// A reader is reported when it has kept this many pages from being copied, for this long.
	stuckPages, stuckFor = 4096, 2 * time.Second

	checkpointPragmas = "PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = 134217728"
)

var errLogInUse = errors.New("another connection is using the log")

// progress is how many pages the log holds, and how many of them are copied.
type progress struct{ logged, copied int }

func (p progress) left() int { return p.logged - p.copied }

// checkpointUntil keeps the log short until ctx is done or the store halts.
// Other errors need no report: the commits that they would affect meet them too.
func (w *wal) checkpointUntil(ctx context.Context, g *gate) {
	moved, reported := time.Now(), false
	for pause := time.Duration(0); sqlstore.Sleep(ctx, pause) == nil && w.err() == nil; pause = checkpointEvery {
		before, err := w.checkpoint("NOOP")
		if err != nil || before.left() < checkpointPages {
			moved = time.Now()
			continue
		}
		switch after, err := w.checkpoint("PASSIVE"); {
		case err != nil:
		case after.copied != before.copied:
			w.catchUp(g, after.logged >= longLogPages)
			moved, reported = time.Now(), false
		case !reported && after.left() >= stuckPages && time.Since(moved) > stuckFor:
			reported = true
			w.logger.Warn("idemkit: an open reader keeps SQLite from reusing the -wal file, so it grows",
				"fix", "close the *sql.Rows or end the read transaction that was left open, on DB() or in another program; "+
					"a long backup does this too, until it ends", "pages", after.logged)
		}
	}
	if errors.Is(w.err(), errSyncFailed) {
		// A read that stays open keeps other programs from reusing the log too.
		w.checkpointing.Lock()
		defer w.checkpointing.Unlock()
		_, _ = w.checkpointer.Exec("BEGIN; SELECT 1 FROM sqlite_schema")
	}
}

// catchUp copies the rest of the log while commits keep adding to it. SQLite
// syncs the database, which is slow, only in a pass that ends with no new commit
// in the log. So the first rounds hold the writers just long enough for such a
// pass to reach its sync, and let them go on during it. That leaves little for
// the last round, which holds them to its end.
func (w *wal) catchUp(g *gate, long bool) {
	const brief = 5 * time.Millisecond
	for _, hold := range []time.Duration{brief, brief, lockWait} {
		_, _ = w.checkpoint("PASSIVE")
		if g.enter() != nil {
			return
		}
		release := time.AfterFunc(hold, g.leave)
		mode := "PASSIVE"
		if long && hold == lockWait {
			mode = "RESTART" // takes SQLite's write lock, and waits a moment for readers
		}
		p, err := w.checkpoint(mode)
		if release.Stop() {
			g.leave()
			if err == nil && p.left() == 0 && !long {
				return
			}
		}
	}
}

// checkpoint runs one pass, unless the store has halted.
func (w *wal) checkpoint(mode string) (p progress, err error) {
	w.checkpointing.Lock()
	defer w.checkpointing.Unlock()
	if err := w.check(); err != nil {
		return p, err
	}
	var busy bool
	err = w.checkpointer.QueryRow("PRAGMA wal_checkpoint("+mode+")").Scan(&busy, &p.logged, &p.copied)
	if busy {
		err = errLogInUse
	}
	return p, w.notice(err)
}

// empty cuts the log to nothing. It tries briefly and often, because each try
// holds up the writers.
func (w *wal) empty(ctx context.Context) error {
	for start := time.Now(); ; {
		_, err := w.checkpoint("TRUNCATE")
		if !errors.Is(err, errLogInUse) || time.Since(start) > lockWait || sqlstore.Sleep(ctx, 10*time.Millisecond) != nil {
			return err
		}
	}
}
