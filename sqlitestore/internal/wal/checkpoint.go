package wal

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

	// lockWait is the longest that a checkpoint holds up the writers, or waits for readers.
	lockWait = 5 * time.Second
)

// Pragmas must run on every connection of the store. They turn off SQLite's own
// checkpoints, and cut a log that has grown back to 128 MiB.
const Pragmas = "PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = 134217728"

// Writers lets a checkpoint keep the store from committing for a moment.
type Writers struct {
	// Pause waits for the open transaction to end. Unless it fails, Resume must follow.
	Pause  func() error
	Resume func()
}

var errLogInUse = errors.New("another connection is using the log")

// progress is how many pages the log holds, and how many of them are copied.
type progress struct{ logged, copied int }

func (p progress) left() int { return p.logged - p.copied }

// CheckpointUntil keeps the log short until ctx is done or the store halts.
// Other errors need no report: the commits that they would affect meet them too.
func (l *Log) CheckpointUntil(ctx context.Context, writers Writers) {
	moved, reported := time.Now(), false
	for pause := time.Duration(0); sqlstore.Sleep(ctx, pause) == nil && l.Err() == nil; pause = checkpointEvery {
		before, err := l.checkpoint("NOOP")
		if err != nil || before.left() < checkpointPages {
			moved = time.Now()
			continue
		}
		switch after, err := l.checkpoint("PASSIVE"); {
		case err != nil:
		case after.copied != before.copied:
			l.catchUp(writers, after.logged >= longLogPages)
			moved, reported = time.Now(), false
		case !reported && after.left() >= stuckPages && time.Since(moved) > stuckFor:
			reported = true
			l.config.Logger.Warn("idemkit: an open reader keeps SQLite from reusing the -wal file, so it grows",
				"fix", "close the *sql.Rows or end the read transaction that was left open, on DB() or in another program; "+
					"a long backup does this too, until it ends", "pages", after.logged)
		}
	}
	if errors.Is(l.Err(), errSyncFailed) {
		// A read that stays open keeps other programs from reusing the log too.
		l.checkpointing.Lock()
		defer l.checkpointing.Unlock()
		_, _ = l.config.Checkpointer.Exec("BEGIN; SELECT 1 FROM sqlite_schema")
	}
}

// catchUp copies the rest of the log while commits keep adding to it. The slow
// part of a checkpoint is the sync of the database, and SQLite makes that only
// when a pass has copied the whole log. So the first two rounds pause the writers
// just long enough for a pass to get that far, and resume them during its sync.
// That leaves little for the last round, which pauses them until it ends.
func (l *Log) catchUp(writers Writers, isLong bool) {
	const brief = 5 * time.Millisecond
	for _, hold := range []time.Duration{brief, brief, lockWait} {
		_, _ = l.checkpoint("PASSIVE")
		if writers.Pause() != nil {
			return
		}
		release := time.AfterFunc(hold, writers.Resume)
		mode := "PASSIVE"
		if isLong && hold == lockWait {
			mode = "RESTART" // takes SQLite's write lock, and waits a moment for readers
		}
		p, err := l.checkpoint(mode)
		if release.Stop() {
			writers.Resume()
			if err == nil && p.left() == 0 && !isLong {
				return
			}
		}
	}
}

// checkpoint runs one pass, unless the store has halted.
func (l *Log) checkpoint(mode string) (p progress, err error) {
	l.checkpointing.Lock()
	defer l.checkpointing.Unlock()
	if err := l.Check(); err != nil {
		return p, err
	}
	var busy bool
	err = l.config.Checkpointer.QueryRow("PRAGMA main.wal_checkpoint("+mode+")").Scan(&busy, &p.logged, &p.copied)
	if busy {
		err = errLogInUse
	}
	return p, l.Notice(err)
}

// Empty cuts the log to nothing. It tries briefly and often, because each try
// holds up the writers.
func (l *Log) Empty(ctx context.Context) error {
	for start := time.Now(); ; {
		_, err := l.checkpoint("TRUNCATE")
		if !errors.Is(err, errLogInUse) || time.Since(start) > lockWait || sqlstore.Sleep(ctx, 10*time.Millisecond) != nil {
			return err
		}
	}
}
