package core

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/idemkit/idemkit/internal/failed"
)

// DBTX runs statements in the request's transaction. It is what sqlc and GORM
// take. It has no Commit: the response's status decides.
type DBTX interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
}

// AtomicStore is a [Store] that shares a database with the app.
type AtomicStore interface {
	Store
	// Begin starts a transaction, waiting for its turn until ctx is done. From
	// then on ctx has no effect, and the store rolls it back after timeout.
	Begin(ctx context.Context, timeout time.Duration) (Transaction, error)
}

// Transaction is an [AtomicStore]'s side of [Tx]. The engine ends it with one
// call to Commit or Rollback, which closes its rows and statements.
type Transaction interface {
	DBTX
	// Commit makes the writes durable. Unless c is nil, the same commit saves
	// response as [Store.Save] does, or nothing commits.
	Commit(c *Claim, response []byte) error
	// Rollback undoes the writes. An error means that the transaction was lost
	// on the way, so what the handler saw in it cannot be trusted.
	Rollback() error
}

var (
	errNotAtomic = errors.New("idemkit: core.Tx needs an engine with Config.Atomic set")
	errNoRequest = errors.New("idemkit: core.Tx needs the context of a request that passed through " +
		"an engine with Config.Atomic set, and that Options.Skip did not exclude")
	errTxEnded = errors.New("idemkit: the request's transaction is over: use core.Tx only " +
		"before the handler returns or streams its response")
)

// Tx returns the request's transaction, which begins on first use. Below status
// 400 its writes commit together with the stored response; from 400 up, or on a
// panic, they roll back. A request with no key gets one too.
//
// SQLite has one writer, which is held from here until the handler returns:
// make slow calls first.
func Tx(ctx context.Context) (DBTX, error) {
	r := requestFrom(ctx)
	switch {
	case r == nil:
		return nil, errNoRequest
	case !r.engine.config.Atomic:
		return nil, errNotAtomic
	}
	t := &r.tx
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sealed {
		return nil, errTxEnded
	}
	if t.open == nil && t.err == nil {
		// The wait ends at the request's deadline. ctx itself may be pooled.
		wait, cancel := r.handlerContext()
		defer cancel()
		start := time.Now()
		t.open, t.err = r.engine.config.Store.(AtomicStore).Begin(wait, r.engine.config.TxTimeout)
		t.waited = time.Since(start)
		if t.err != nil {
			t.open, t.err = nil, fmt.Errorf("idemkit: begin the request's transaction: %w", t.err)
		}
	}
	if t.err != nil {
		return nil, t.err
	}
	return handle{t, t.open}, nil
}

// transaction is a request's transaction, if it asks for one. Once it is sealed
// only the request's own goroutine touches open and err.
type transaction struct {
	mu     sync.Mutex
	open   Transaction
	err    error // why it could not begin
	sealed bool
	waited time.Duration
}

// seal refuses any further use by the handler.
func (t *transaction) seal() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sealed = true
}

func (t *transaction) sealIfUnused() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sealed = t.sealed || !t.used()
	return !t.used()
}

func (t *transaction) used() bool { return t.open != nil || t.err != nil }

func (r *request) commit(response []byte) error {
	return r.endTx(func(tx Transaction) error {
		if !r.keyed {
			return tx.Commit(nil, nil)
		}
		return tx.Commit(&r.claim, response)
	})
}

func (r *request) rollback() error { return r.endTx(Transaction.Rollback) }

func (r *request) endTx(end func(Transaction) error) error {
	r.tx.seal()
	tx := r.tx.open
	if tx == nil {
		return r.tx.err
	}
	r.tx.open = nil
	defer r.timeStore(time.Now())
	return end(tx)
}

// handle hides Commit and Rollback from the handler, and outlives them safely.
type handle struct {
	t  *transaction
	tx Transaction
}

func (h handle) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	return h.tx.ExecContext(h.check(ctx), query, args...)
}

func (h handle) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return h.tx.QueryContext(h.check(ctx), query, args...)
}

func (h handle) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	return h.tx.QueryRowContext(h.check(ctx), query, args...)
}

func (h handle) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	return h.tx.PrepareContext(h.check(ctx), query)
}

func (h handle) check(ctx context.Context) context.Context {
	h.t.mu.Lock()
	defer h.t.mu.Unlock()
	if h.t.sealed {
		return failed.Context(errTxEnded)
	}
	return ctx
}
