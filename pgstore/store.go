// Package pgstore keeps idempotency records in PostgreSQL, for a service on more
// than one machine. It takes the app's own pool, and imports no driver.
//
// Leases and expiry use the database's clock. The store keeps no session state,
// so it works behind a pooler in transaction mode.
package pgstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/groupcommit"
	"github.com/idemkit/idemkit/internal/sqlstore"
	"github.com/idemkit/idemkit/internal/sqltx"
	"github.com/idemkit/idemkit/internal/testhook"
)

// Options configures [New]. The zero value suits a server.
type Options struct {
	// Operator opens the database for an operator's tool: it must hold the
	// current format, and nothing is created, migrated or swept.
	Operator bool
	// Logger receives the faults of background work. The default is [slog.Default].
	Logger *slog.Logger
	// RequireContext makes a write through [Store.JoinedDB] fail, and name its
	// statement, unless it joins a transaction or is under [core.Outside]. It finds
	// the goroutines that pass no context.
	RequireContext bool
}

// Store is a [core.AtomicStore] and a [core.KeyStore], safe for concurrent use.
type Store struct {
	db     *sql.DB
	queue  *groupcommit.Queue
	lender *sqltx.Lender
	joined *sql.DB
	salt   []byte
	// restore is the result of [restoreCommand].
	restore string
	// poolSize is the most connections that db can have.
	poolSize int
	txLimit  *txLimit

	open    context.Context // done once the store is closed
	stop    context.CancelFunc
	working sync.WaitGroup
	closing sync.Once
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
	salt, err := prepareSchema(ctx, db, options.Operator)
	if err != nil {
		return nil, fmt.Errorf("pgstore: %w", err)
	}
	restore, err := restoreCommand(ctx, db)
	if err != nil {
		return nil, fmt.Errorf("pgstore: %w", err)
	}

	size := cmp.Or(poolSize(db), groupcommit.MaxWaiting)
	s := &Store{
		db: db, salt: salt, restore: restore, poolSize: size, queue: groupcommit.NewQueue(nil),
		lender: sqltx.NewLender(), txLimit: newTxLimit(max(1, size-2)),
	}
	s.open, s.stop = context.WithCancel(context.Background())
	s.joined = s.openJoined(options)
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
		s.txLimit.awaitAll()
	})
	return errors.Join(s.joined.Close(), s.lender.Close())
}

// DB returns the pool that [New] was given.
func (s *Store) DB() *sql.DB { return s.db }

const clock = `(extract(epoch FROM statement_timestamp()) * 1000000)::bigint`

// Admin returns the operator's view of the store.
func (s *Store) Admin() core.Admin { return s.tables() }

func (s *Store) tables() sqlstore.Admin {
	return sqlstore.Admin{Dialect: schema.Dialect, DB: s.db, Now: s.now, Transact: s.transact}
}

func (s *Store) now(ctx context.Context) (now int64, err error) {
	if s.open.Err() != nil {
		return 0, core.ErrClosed
	}
	err = s.db.QueryRowContext(ctx, `SELECT `+clock).Scan(&now)
	return now, err
}

// transact is [sqlstore.Admin.Transact].
func (s *Store) transact(ctx context.Context, work func(sqlstore.Exec) error) error {
	tx, err := s.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // does nothing after Commit
	exec := func(query string, args ...any) (int64, error) {
		return sqlstore.Affected(tx.ExecContext(ctx, query, args...))
	}
	if _, err := exec(`SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'`); err != nil {
		return err
	}
	if err := work(exec); err != nil {
		return err
	}
	return tx.Commit()
}

// sweep is one step of the sweep. Nodes that sweep together skip each other's rows.
func (s *Store) sweep() (swept sqlstore.Swept, err error) {
	ctx, cancel := context.WithTimeout(s.open, callTimeout)
	defer cancel()
	start := time.Now()
	rows, err := s.db.QueryContext(ctx, `DELETE FROM idemkit_records WHERE digest = ANY (ARRAY(
		SELECT digest FROM idemkit_records WHERE kept_until <= `+clock+` ORDER BY kept_until LIMIT $1 FOR UPDATE SKIP LOCKED))
		RETURNING scope, key, lease_ends IS NOT NULL AND
			(SELECT count(*) FROM idemkit_steps WHERE record = digest AND name = '') > 0`, sqlstore.SweepBatch)
	if err != nil {
		return swept, err
	}
	defer rows.Close()
	removedAny := false
	for rows.Next() {
		var (
			id       core.ID
			scope    []byte
			halfDone bool
		)
		if err := rows.Scan(&scope, &id.Key, &halfDone); err != nil {
			return swept, err
		}
		copy(id.Scope[:], scope)
		swept.Add(id, halfDone)
		removedAny = true
	}
	if removedAny {
		testhook.Reach(testhook.InSweep)
	}
	swept.Held = time.Since(start)
	return swept, rows.Err()
}

// Claim implements [core.Store].
func (s *Store) Claim(ctx context.Context, c core.Claim) (core.Record, error) {
	if err := s.checkReachable(ctx); err != nil {
		return core.Record{}, err
	}
	// A rival's claim is usually a moment from its commit, which decides the answer.
	result := s.do(20*time.Millisecond, groupcommit.NewWrite(groupcommit.Claim, c, nil))
	if errors.Is(result.Err, errBusy) {
		return core.Record{State: core.Running}, nil
	}
	return result.Record, result.Err
}

// Renew implements [core.Store].
func (s *Store) Renew(_ context.Context, c core.Claim) error {
	return s.do(lockWait, groupcommit.NewWrite(groupcommit.Renew, c, nil)).Err
}

// Save implements [core.Store].
func (s *Store) Save(_ context.Context, c core.Claim, response []byte) error {
	return s.do(lockWait, groupcommit.NewWrite(groupcommit.Save, c, response)).Err
}

// Free implements [core.Store].
func (s *Store) Free(_ context.Context, c core.Claim) error {
	return s.do(lockWait, groupcommit.NewWrite(groupcommit.Free, c, nil)).Err
}

// SaveStep implements [core.StepStore].
func (s *Store) SaveStep(_ context.Context, c core.Claim, name string, payload []byte) error {
	return s.doStep(groupcommit.SaveStep, c, name, payload).Err
}

// LoadStep implements [core.StepStore]. It goes through the writer, which has a
// connection even when the app holds all the others.
func (s *Store) LoadStep(_ context.Context, c core.Claim, name string) ([]byte, error) {
	result := s.doStep(groupcommit.LoadStep, c, name, nil)
	return result.Record.Response, result.Err
}

func (s *Store) doStep(kind groupcommit.Kind, c core.Claim, name string, payload []byte) groupcommit.Result {
	w := groupcommit.NewWrite(kind, c, payload)
	w.Name = name
	return s.do(lockWait, w)
}

// Ready reports, for a readiness probe, whether the store can write. It commits
// a write that leaves nothing behind, by the path that a request's claim takes.
func (s *Store) Ready(ctx context.Context) error {
	answer := make(chan error, 1)
	go func() {
		answer <- s.do(0, groupcommit.NewWrite(probe, core.Claim{ID: core.ID{Key: rand.Text()}}, nil)).Err
	}()
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		return fmt.Errorf("pgstore: the database has not confirmed a write: %w", ctx.Err())
	}
}

func (s *Store) do(patience time.Duration, w groupcommit.Write) groupcommit.Result {
	return whileBusy(patience, func() groupcommit.Result { return s.queue.Do(w) })
}
