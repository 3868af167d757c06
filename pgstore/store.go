// Package pgstore keeps idempotency records in PostgreSQL, for a service on more
// than one machine. It takes the app's own pool, and imports no driver.
//
// Leases and expiry use the database's clock. The store keeps no session state,
// so it works behind a pooler in transaction mode.
package pgstore

import (
	"cmp"
	"context"
	"database/sql"
	_ "embed" // the schema
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/crashpoint"
	"github.com/idemkit/idemkit/internal/sqlstore"
)

// Options configures [New]. The zero value suits a server.
type Options struct {
	// Operator opens the database for an operator's tool: it must hold the
	// current format, and nothing is created, migrated or swept.
	Operator bool
	// Logger receives the faults of background work. The default is [slog.Default].
	Logger *slog.Logger
}

// Store is a [core.AtomicStore], safe for concurrent use.
type Store struct {
	db     *sql.DB
	queue  *sqlstore.Queue
	lender sqlstore.Lender
	// slots bounds the open transactions, and waiting counts those that want one.
	slots   chan struct{}
	waiting atomic.Int64

	open    context.Context // done once the store is closed
	stop    context.CancelFunc
	working sync.WaitGroup
	closing sync.Once
}

//go:embed format1.sql
var format1 string

// The schema is part of the format; see docs/format.md.
var schema = sqlstore.Schema{
	Exists: `SELECT count(*) FROM pg_class WHERE relname = 'idemkit_format' AND pg_table_is_visible(oid)`,
	Lock:   `SELECT pg_advisory_xact_lock(29665259344849268)`, // "idemkit" in ASCII
	Steps:  []string{format1},
}

// New creates or migrates the idemkit_ tables, in the first schema of db's search
// path. Many nodes may call it at once. ctx covers this call alone.
//
// Size the pool first. Of a pool of three or more connections the store keeps
// one for itself, so that leases are renewed under any load, and [core.Tx]
// leaves another free for the app's reads.
func New(ctx context.Context, db *sql.DB, options Options) (*Store, error) {
	if db == nil {
		return nil, errors.New("pgstore: db is nil")
	}
	current, err := schema.Check(ctx, db, options.Operator)
	if err == nil && !current {
		err = schema.Migrate(ctx, db)
	}
	if err != nil {
		return nil, fmt.Errorf("pgstore: %w", err)
	}

	size := cmp.Or(db.Stats().MaxOpenConnections, sqlstore.MaxWaiting)
	s := &Store{db: db, queue: sqlstore.NewQueue(nil), lender: sqlstore.NewLender(), slots: make(chan struct{}, max(1, size-2))}
	s.open, s.stop = context.WithCancel(context.Background())
	w := &writer{db: db, keep: size > 2, takeBack: s.takeBack}
	s.working.Go(func() { w.commitQueued(s.queue) })
	if !options.Operator {
		s.working.Go(func() { sqlstore.Sweep(s.open, cmp.Or(options.Logger, slog.Default()), s.sweep) })
	}
	return s, nil
}

// Close commits the writes that are queued, lets open transactions end, and
// leaves the pool open. Shut the server down first: a handler that is still
// running cannot save, and leaves its key abandoned.
func (s *Store) Close() error {
	s.closing.Do(func() {
		s.queue.Close()
		s.stop()
		s.working.Wait()
		for range cap(s.slots) {
			s.slots <- struct{}{}
		}
	})
	return s.lender.Close()
}

// DB returns the pool that [New] was given.
func (s *Store) DB() *sql.DB { return s.db }

const clock = `(extract(epoch FROM statement_timestamp()) * 1000000)::bigint`

// Admin returns the operator's view of the store.
func (s *Store) Admin() core.Admin {
	return sqlstore.Admin{
		DB: s.db,
		Now: func(ctx context.Context) (now int64, err error) {
			err = s.db.QueryRowContext(ctx, `SELECT `+clock).Scan(&now)
			return now, err
		},
		Change: func(ctx context.Context, query string, args ...any) (int64, error) {
			return sqlstore.Affected(s.db.ExecContext(ctx, query, args...))
		},
	}
}

// sweep is one step of the sweep. Nodes that sweep together skip each other's rows.
func (s *Store) sweep() (removed int64, held time.Duration, err error) {
	ctx, cancel := context.WithTimeout(s.open, callTimeout)
	defer cancel()
	start := time.Now()
	removed, err = sqlstore.Affected(s.db.ExecContext(ctx, `DELETE FROM idemkit_records WHERE digest = ANY (ARRAY(
		SELECT digest FROM idemkit_records WHERE expires <= `+clock+` ORDER BY expires LIMIT $1 FOR UPDATE SKIP LOCKED))`, sqlstore.SweepBatch))
	if removed > 0 {
		crashpoint.Reach(crashpoint.InSweep)
	}
	return removed, time.Since(start), err
}

// Claim implements [core.Store].
func (s *Store) Claim(_ context.Context, c core.Claim) (core.Record, error) {
	// A rival's claim is usually a moment from its commit, which settles it.
	result := s.do(20*time.Millisecond, sqlstore.NewWrite(sqlstore.Claim, c, nil))
	if errors.Is(result.Err, errBusy) {
		return core.Record{State: core.Running}, nil
	}
	return result.Record, result.Err
}

// takeBack undoes a claim that may have landed though its request was refused.
// Otherwise its key, which never ran, would be held for a lease and then abandoned.
func (s *Store) takeBack(c core.Claim) {
	undo, deadline := s.Free, time.Now().Add(c.Lease+c.Retention)
	if c.Replaces != 0 { // It was abandoned before, and stays so.
		undo, c.Lease = s.Renew, 0
	}
	s.working.Go(func() {
		for time.Now().Before(deadline) && sqlstore.Sleep(s.open, 250*time.Millisecond) == nil {
			if err := undo(s.open, c); !errors.Is(err, sqlstore.ErrUnreachable) {
				return
			}
		}
	})
}

// Renew implements [core.Store].
func (s *Store) Renew(_ context.Context, c core.Claim) error {
	return s.do(lockWait, sqlstore.NewWrite(sqlstore.Renew, c, nil)).Err
}

// Save implements [core.Store].
func (s *Store) Save(_ context.Context, c core.Claim, response []byte) error {
	return s.do(lockWait, sqlstore.NewWrite(sqlstore.Save, c, response)).Err
}

// Free implements [core.Store].
func (s *Store) Free(_ context.Context, c core.Claim) error {
	return s.do(lockWait, sqlstore.NewWrite(sqlstore.Free, c, nil)).Err
}

func (s *Store) do(patience time.Duration, w sqlstore.Write) sqlstore.Result {
	return whileBusy(patience, func() sqlstore.Result { return s.queue.Do(w) })
}
