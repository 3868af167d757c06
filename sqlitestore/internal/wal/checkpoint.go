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
	// In a log of this many pages, every process's writers wait for the readers to
	// leave it, for restartWait at most.
	longLogPages, restartWait = 32768, 2 * time.Second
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

// ErrInUse comes from a checkpoint that another connection kept from finishing.
var ErrInUse = errors.New("another connection is using the log")

// progress is how many pages the log holds, and how many of them are copied.
type progress struct{ logged, copied int }

func (p progress) left() int { return p.logged - p.copied }

// CheckpointUntil keeps the log short until ctx is done or the store halts.
// Other errors need no report: the commits that they would affect meet them too.
func (l *Log) CheckpointUntil(ctx context.Context, writers Writers) {
	moved, reported, restartAt := time.Now(), false, longLogPages
	for pause := time.Duration(0); sqlstore.Sleep(ctx, pause) == nil && l.Err() == nil; pause = checkpointEvery {
		before, err := l.checkpoint("NOOP")
		if err != nil || before.left() < checkpointPages {
			moved = time.Now()
			continue
		}
		switch after, err := l.checkpoint("PASSIVE"); {
		case err != nil:
		case after.copied != before.copied:
			l.catchUp(writers)
			restartAt = l.restartIfLong(ctx, writers, restartAt)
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
func (l *Log) catchUp(writers Writers) {
	const brief = 5 * time.Millisecond
	for _, hold := range []time.Duration{brief, brief, lockWait} {
		_, _ = l.checkpoint("PASSIVE")
		if writers.Pause() != nil {
			return
		}
		release := time.AfterFunc(hold, writers.Resume)
		p, err := l.checkpoint("PASSIVE")
		if release.Stop() {
			writers.Resume()
			if err == nil && p.left() == 0 {
				return
			}
		}
	}
}

// restartIfLong deals with a log that is being copied, and yet has grown to limit
// pages. SQLite reuses a log only at a moment when no reader needs it, and readers
// that overlap, or another process's writes, leave no such moment. It returns the
// next limit, which doubles after each pause that was in vain.
func (l *Log) restartIfLong(ctx context.Context, writers Writers, limit int) int {
	p, err := l.checkpoint("NOOP")
	if err == nil && p.logged < longLogPages {
		return longLogPages
	}
	if err != nil || p.logged < limit || writers.Pause() != nil {
		return limit
	}
	err = l.insist(ctx, "RESTART", restartWait)
	writers.Resume()
	if !errors.Is(err, ErrInUse) || ctx.Err() != nil {
		return longLogPages
	}
	l.config.Logger.Warn("idemkit: readers that overlap keep SQLite from reusing the -wal file, so it grows",
		"fix", "keep each read transaction under a second, or leave moments when none is open", "pages", p.logged)
	return 2 * p.logged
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
		err = ErrInUse
	}
	return p, l.Notice(err)
}

// Empty copies the whole log into the database, and cuts it to nothing. It returns
// [ErrInUse] if a reader stays in the way.
func (l *Log) Empty(ctx context.Context) error { return l.insist(ctx, "TRUNCATE", lockWait) }

// insist repeats a checkpoint that waits for readers. It tries briefly and often,
// because each try holds SQLite's write lock.
func (l *Log) insist(ctx context.Context, mode string, patience time.Duration) error {
	for start := time.Now(); ; {
		_, err := l.checkpoint(mode)
		if !errors.Is(err, ErrInUse) || time.Since(start) > patience || sqlstore.Sleep(ctx, 10*time.Millisecond) != nil {
			return err
		}
	}
}
