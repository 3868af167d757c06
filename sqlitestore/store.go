// Package sqlitestore keeps idempotency records in a SQLite file, which may be
// the app's own. A response is on disk before its client sees a byte of it.
//
// Any number of processes on one machine may share the file; a network file
// system will not do. [Open] needs cgo, and so a C compiler. [OpenDriver] runs on
// the driver that the app has, which may need none.
package sqlitestore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/groupcommit"
	"github.com/idemkit/idemkit/internal/sqlstore"
	"github.com/idemkit/idemkit/internal/sqltx"
	"github.com/idemkit/idemkit/internal/txctx"
	"github.com/idemkit/idemkit/sqlitestore/internal/wal"
)

// Options configures [Open] and [OpenDriver]. The zero value is the safe choice.
type Options struct {
	// Pragmas run on every connection, such as "PRAGMA recursive_triggers = ON".
	// They cannot change the journal mode or the checkpoints, or weaken the sync.
	Pragmas []string
	// SkipSync answers without waiting for the disk. Records still survive a
	// killed process, but a power loss can take the latest, and their requests
	// then run again.
	SkipSync bool
	// Operator opens the file for an operator's tool: it must hold the current
	// format, and nothing is created, migrated or swept.
	Operator bool
	// RequireContext makes a write through [Store.JoinedDB] fail, and name its
	// statement, unless it joins a transaction or is under [core.Outside]. It finds
	// the goroutines that pass no context.
	RequireContext bool
	// Logger receives the faults of background work. The default is [slog.Default].
	Logger *slog.Logger
}

// How a call reaches the file:
//
//	Claim, Renew, Save, Free, SaveStep --> queue --.
//	Begin -------------------------------> turns --+--> gate --> SQLite's write lock
//	a write through DB() --------------------------'
//	a replay, LoadStep, LookUp ----------> lookups --> reader
//
// SQLite has one writer, and a commit and its sync cost far more than a row. So
// whatever waits together shares a commit:
//
//   - The queue (commit.go) commits the store's own writes in batches, with no
//     sync. Claims are answered at once. Saves wait for a sync of the log
//     (internal/wal), while the next batch goes ahead. A lone client has nobody to share
//     with, and commits on its own goroutine.
//   - The turns (atomic.go) are handlers' transactions. Each has the writer to
//     itself, behind a savepoint, and several end in one commit. SQLite syncs that
//     commit before anyone can read it, because it holds the app's own rows. They
//     have a queue of their own so that a slow or failing handler is never part of
//     a batch of claims and saves.
//   - The gate (gate.go) hands the write lock to those two, and to the app's
//     pools, in order of arrival.
//   - The lookups (reader.go) need no lock, so replays go on while a handler
//     holds the writer.
//
// In the background, sweep.go removes expired records. Package wal keeps the log
// short, tells a dead process from a live one, and halts the store after a failed sync.

// Store is a [core.AtomicStore] and a [core.KeyStore], safe for concurrent use.
type Store struct {
	logger *slog.Logger
	now    func() int64 // microseconds since 1970
	salt   []byte

	gate   *gate
	writer *writer
	reader *reader
	wal    *wal.Log
	// checkpointer is the connection on which wal runs checkpoints.
	checkpointer *sql.DB
	queue        *groupcommit.Queue // for the writer
	lookups      *groupcommit.Queue // for the reader
	turns        turns
	lender       *sqltx.Lender
	// The app can exhaust its pools, so the sweep and the operator read from their own.
	app, joined, own *sql.DB
	// tempDir holds the file that stands in for an in-memory database, if any.
	tempDir string

	// lastWasNew says that the latest claim found no record in its way.
	lastWasNew atomic.Bool
	// rewritten is set by rewriteLog. After Open, writer.inUse guards it.
	rewritten bool
	// probes keeps calls of Ready from piling up behind a stuck lock.
	probes singleflight.Group

	stop    context.CancelFunc
	working sync.WaitGroup // the store's goroutines
	closing sync.Once
}

// open connects, and starts the store's goroutines.
func open(from source, options Options, now func() int64) (*Store, error) {
	s := &Store{logger: cmp.Or(options.Logger, slog.Default()), now: now}
	err := s.connect(from, options)
	if err == nil {
		s.salt, err = sqlstore.Salt(context.Background(), s.own)
	}
	if err != nil {
		_ = s.disconnect()
		return nil, fmt.Errorf("sqlitestore: open %q: %w", cmp.Or(from.dsn.Path, ":memory:"), err)
	}
	s.queue, s.lookups = groupcommit.NewQueue(s.readClaim), groupcommit.NewQueue(nil)
	s.turns.waiting = make(chan *sqltx.Session, groupcommit.MaxWaiting)

	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.working.Go(s.commitQueued)
	s.working.Go(s.readQueued)
	s.working.Go(s.lendInTurn)
	if !options.Operator {
		s.warnOfSecondSQLite(from.driver)
		s.working.Go(func() { sqlstore.Sweep(ctx, s.logger, s.sweep) })
		s.working.Go(func() { s.wal.CheckpointUntil(ctx, wal.Writers{Pause: s.gate.enter, Resume: s.gate.leave}) })
	}
	return s, nil
}

// Close commits the writes that are queued, lets an open transaction end, and
// closes the file, with [Store.DB] and [Store.JoinedDB]. Shut the server down
// first: a handler that is still running cannot save, and leaves its key
// abandoned.
func (s *Store) Close() (err error) {
	s.closing.Do(func() {
		s.turns.close()
		s.queue.Close()
		s.lookups.Close()
		s.stop()
		s.working.Wait()
		s.writer.inUse.Lock()
		defer s.writer.inUse.Unlock()
		if w := s.writer; !s.rewritten && w.process.Alone() && w.begin(false) == nil {
			// An operator's store that never wrote has not run rewriteLog. But it is
			// the last on the file, so SQLite will checkpoint as it closes.
			_ = w.end(s.wal.Rewrite())
		}
		err = errors.Join(s.lender.Close(), s.wal.LastSync(), s.disconnect())
	})
	return err
}

// DB returns a pool on the same file, for the app's schema, reads and other
// writes. Those take turns with the store's, so neither starves. A handler that
// holds [core.Tx] must write through that instead.
func (s *Store) DB() *sql.DB { return s.app }

// Claim implements [core.Store].
func (s *Store) Claim(ctx context.Context, c core.Claim) (core.Record, error) {
	if !s.holdOffOuter(ctx) || s.gate.heldFor(ctx) {
		return core.Record{}, errInsideTransaction
	}
	write := groupcommit.NewWrite(groupcommit.Claim, c, nil)
	// A read before each claim would slow new keys, and a replay needs no writer.
	// Retries come in runs, so the last claim is the guess for this one.
	lastWasNew := s.lastWasNew.Load()
	if !lastWasNew {
		if result, stands := s.readClaim(write); stands {
			return result.Record, nil
		}
	}
	result := s.commit(write)
	if isNew := result.Record.State == core.Claimed; isNew != lastWasNew {
		s.lastWasNew.Store(isNew)
	}
	return result.Record, result.Err
}

// holdOffOuter keeps the request around ctx's own, if there is one, from taking the
// writer before this claim is saved. It reports false if that is too late.
func (s *Store) holdOffOuter(ctx context.Context) bool {
	work := txctx.From(ctx)
	return work == nil || work.HoldOffOuter(s.joined)
}

// Renew implements [core.Store].
func (s *Store) Renew(_ context.Context, c core.Claim) error {
	return s.commit(groupcommit.NewWrite(groupcommit.Renew, c, nil)).Err
}

// Save implements [core.Store].
func (s *Store) Save(_ context.Context, c core.Claim, response []byte) error {
	return s.commit(groupcommit.NewWrite(groupcommit.Save, c, response)).Err
}

// Free implements [core.Store].
func (s *Store) Free(_ context.Context, c core.Claim) error {
	return s.commit(groupcommit.NewWrite(groupcommit.Free, c, nil)).Err
}

// Ready is for a readiness probe. It makes a small write and syncs it, so it
// fails while the store is closed or halted, the file is locked or the disk is
// full. It waits for its turn to write until ctx is done.
func (s *Store) Ready(ctx context.Context) error {
	if s.gate.heldFor(ctx) {
		return errInsideTransaction
	}
	select {
	case outcome := <-s.probes.DoChan("", func() (any, error) {
		// The row needs pages of its own, as new records do, and nobody ever sees it.
		return nil, s.transact(context.Background(), func(exec sqlstore.Exec) error {
			_, err := exec(`INSERT INTO idemkit_format VALUES (0, zeroblob(8192)); DELETE FROM idemkit_format WHERE version = 0`)
			return err
		})
	}):
		return outcome.Err
	case <-ctx.Done():
		return fmt.Errorf("sqlitestore: the write of the readiness check has not had its turn: %w", ctx.Err())
	}
}
