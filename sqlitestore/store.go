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
	// Existing opens the file for an operator's tool: it must hold the current
	// format, and nothing is created, migrated or swept.
	Existing bool
	// Logger receives the faults of background work. The default is [slog.Default].
	Logger *slog.Logger
}

// Store is a [core.AtomicStore], safe for concurrent use.
type Store struct {
	logger *slog.Logger
	now    func() int64 // microseconds since 1970

	gate   *gate
	writer *writer
	queue  *sqlstore.Queue
	cache  cache
	turns  turns
	lender sqlstore.Lender
	// The app can exhaust its pool, so the store reads from another.
	app, own *sql.DB
	// checkpointer is outside the gate.
	checkpointer *sql.DB
	lookup       *sql.Stmt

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
	s.queue, s.lender = sqlstore.NewQueue(s.read), sqlstore.NewLender()
	s.turns.waiting = make(chan *sqlstore.Session, sqlstore.MaxWaiting)

	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.working.Go(s.commitQueued)
	s.working.Go(s.lendInTurn)
	if !options.Existing {
		s.working.Go(func() { sqlstore.Sweep(ctx, s.logger, s.sweep) })
		s.working.Go(func() { s.checkpointUntil(ctx) })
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
		s.queue.Close()
		s.stop()
		s.working.Wait()
		err = errors.Join(s.lender.Close(), s.closePools(), s.writer.close())
	})
	return err
}

// DB returns a pool on the same file, for the app's schema, reads and other
// writes. Those take turns with the store's, so neither starves. A handler that
// holds [core.Tx] must write through that instead.
func (s *Store) DB() *sql.DB { return s.app }

// Admin returns the operator's view of the store.
func (s *Store) Admin() core.Admin {
	return sqlstore.Admin{DB: s.own, Now: func(context.Context) (int64, error) { return s.now(), nil }, Settle: s.settle}
}

// Claim implements [core.Store].
func (s *Store) Claim(_ context.Context, c core.Claim) (core.Record, error) {
	start := time.Now()
	if record, ok := s.cache.get(c.ID, start); ok {
		return record, nil
	}
	result := s.queue.Do(sqlstore.NewWrite(sqlstore.Claim, c, nil))
	if result.Record.State == core.Done {
		s.cache.put(c.ID, result.Record, start.Add(min(result.Left, cacheFor)))
	}
	return result.Record, result.Err
}

// Renew implements [core.Store].
func (s *Store) Renew(_ context.Context, c core.Claim) error {
	return s.queue.Do(sqlstore.NewWrite(sqlstore.Renew, c, nil)).Err
}

// Save implements [core.Store].
func (s *Store) Save(_ context.Context, c core.Claim, response []byte) error {
	return s.queue.Do(sqlstore.NewWrite(sqlstore.Save, c, response)).Err
}

// Free implements [core.Store].
func (s *Store) Free(_ context.Context, c core.Claim) error {
	return s.queue.Do(sqlstore.NewWrite(sqlstore.Free, c, nil)).Err
}
