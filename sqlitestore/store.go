// Package sqlitestore keeps idempotency records in a SQLite file, which may be
// the app's own. A response is on disk before its client sees a byte of it.
//
// Any number of processes on one machine may share the file; a network file
// system will not do. The package needs cgo, and so a C compiler.
package sqlitestore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/sqlstore"
)

// Options configures [Open]. The zero value is the safe choice.
type Options struct {
	// Pragmas run on every connection, such as "PRAGMA recursive_triggers = ON".
	// They cannot change the journal mode or weaken the sync.
	Pragmas []string
	// SkipSync answers without waiting for the disk. Records still survive a
	// killed process, but a power loss can take the latest, and their requests
	// then run again.
	SkipSync bool
	// Operator opens the file for an operator's tool: it must hold the current
	// format, and nothing is created, migrated or swept.
	Operator bool
	// RequireContext makes a write through [Store.JoinedDB] fail, and name its
	// statement, unless it joins a transaction or is under [core.Outside]. It is
	// for tests and staging, where it finds the writes that pass no context.
	RequireContext bool
	// Logger receives the faults of background work. The default is [slog.Default].
	Logger *slog.Logger
}

// Store is a [core.AtomicStore] and a [core.StepStore], safe for concurrent use.
type Store struct {
	logger *slog.Logger
	now    func() int64 // microseconds since 1970

	gate   *gate
	writer *writer
	wal    wal
	// The writes that need no sync do not queue behind those that do.
	quick, durable lane
	cache          cache
	turns          turns
	lender         sqlstore.Lender
	// The app can exhaust its pool, so the store reads from another.
	app, own           *sql.DB
	joined             *sql.DB
	lookup, stepLookup *sql.Stmt

	stop    context.CancelFunc
	working sync.WaitGroup
	closing sync.Once
}

// Open opens the database at path, or creates it with mode 0600, and migrates
// it. Its folder must exist. Our tables' names start with idemkit_.
func Open(path string, options Options) (*Store, error) {
	return open(path, options, func() int64 { return time.Now().UnixMicro() })
}

func open(path string, options Options, now func() int64) (*Store, error) {
	s := &Store{logger: cmp.Or(options.Logger, slog.Default()), now: now, gate: newGate()}
	if err := s.connect(path, options); err != nil {
		return nil, fmt.Errorf("sqlitestore: open %q: %w", path, err)
	}
	s.quick = lane{sqlstore.NewQueue(s.read), s.writer, func() error { return nil }}
	s.durable = lane{sqlstore.NewQueue(nil), s.writer, s.wal.sync}
	s.lender = sqlstore.NewLender()
	s.turns.waiting = make(chan *sqlstore.Session, sqlstore.MaxWaiting)

	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.working.Go(s.quick.commitQueued)
	s.working.Go(s.durable.commitQueued)
	s.working.Go(s.lendInTurn)
	if !options.Operator {
		s.working.Go(func() { sqlstore.Sweep(ctx, s.logger, s.sweep) })
		s.working.Go(func() { s.wal.checkpointUntil(ctx, s.gate) })
	}
	return s, nil
}

// Close commits the writes that are queued, lets an open transaction end, and
// closes the file, with the pool from [Store.DB]. Shut the server down first: a
// handler that is still running cannot save, and leaves its key abandoned.
func (s *Store) Close() (err error) {
	s.closing.Do(func() {
		s.cache.close()
		s.turns.close()
		s.quick.queue.Close()
		s.durable.queue.Close()
		s.stop()
		s.working.Wait()
		s.writer.inUse.Lock()
		defer s.writer.inUse.Unlock()
		err = errors.Join(s.lender.Close(), s.wal.close(), s.closePools(), s.writer.close())
	})
	return err
}

// DB returns a pool on the same file, for the app's schema, reads and other
// writes. Those take turns with the store's, so neither starves. A handler that
// holds [core.Tx] must write through that instead.
func (s *Store) DB() *sql.DB { return s.app }

// Claim implements [core.Store].
func (s *Store) Claim(ctx context.Context, c core.Claim) (core.Record, error) {
	if s.gate.heldFor(ctx) {
		return core.Record{}, errInsideTransaction
	}
	start := time.Now()
	last, replayed := s.cache.get(c.ID)
	if replayed && start.Before(last.until) {
		return last.record, nil
	}
	write := sqlstore.NewWrite(sqlstore.Claim, c, nil)
	if replayed { // If it is still the same record, it needs no writer and no sync.
		if again, _ := s.read(write); again.Record.State == core.Done && again.Record.Owner == last.record.Owner {
			s.cache.put(c.ID, again, start)
			return again.Record, nil
		}
	}
	result := s.quick.do(write)
	// Any other claim may be lost with the power: its retry is then free to run.
	if state := result.Record.State; state == core.Done || state == core.Claimed && c.Durable {
		if err := s.wal.sync(); err != nil {
			if state == core.Claimed {
				_ = s.Free(ctx, c) // or it would be abandoned, though it never ran
			}
			return core.Record{}, err
		}
	}
	if result.Record.State == core.Done {
		s.cache.put(c.ID, result, start)
	}
	return result.Record, result.Err
}

// Renew implements [core.Store].
func (s *Store) Renew(_ context.Context, c core.Claim) error {
	return s.quick.do(sqlstore.NewWrite(sqlstore.Renew, c, nil)).Err
}

// Save implements [core.Store].
func (s *Store) Save(_ context.Context, c core.Claim, response []byte) error {
	return s.durable.do(sqlstore.NewWrite(sqlstore.Save, c, response)).Err
}

// Free implements [core.Store].
func (s *Store) Free(_ context.Context, c core.Claim) error {
	return s.durable.do(sqlstore.NewWrite(sqlstore.Free, c, nil)).Err
}
