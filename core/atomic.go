package core

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/idemkit/idemkit/internal/contexts"
	"github.com/idemkit/idemkit/internal/txctx"
)

// DBTX runs statements in the transaction of a request, step or [Do]. It is what
// sqlc takes. It has no Commit: the way that the work ends decides.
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
	// ErrNoRequest comes from [Tx] and [Step] for a context that belongs to no
	// request, step or [Do]. Code that workers share can then use a plain pool.
	ErrNoRequest = errors.New("idemkit: this context belongs to no request or core.Do: pass on the one that the " +
		"handler got, on a route that Options.Skip does not exclude, with a method that the policy covers or Config.Atomic set")
	// ErrBeginFailed comes from [Tx], with the cause, when there is a request but
	// its transaction could not begin. A write made another way would escape it.
	ErrBeginFailed = errors.New("idemkit: the transaction could not begin")
	// ErrTxTimeout comes from each statement of a transaction that has outlasted
	// [Config.TxTimeout], and from its commit. The transaction has rolled back.
	ErrTxTimeout = errors.New("idemkit: the request's transaction outlasted Config.TxTimeout and was rolled back; " +
		"make slow calls before core.Tx or the first write, and pass the request's context to each goroutine " +
		"that it starts: there a write with no context cannot join the transaction, and may be waiting for it")
	// ErrCommitRejected marks a commit that the database refused because of the app's
	// own writes, so that the same writes would be refused again.
	ErrCommitRejected = errors.New("a deferred constraint failed at the commit")

	errNotAtomic = errors.New("idemkit: core.Tx needs an engine with Config.Atomic set")
	errTxEnded   = errors.New("idemkit: the transaction is over: use core.Tx only " +
		"before its handler, step or core.Do returns, and before a response is streamed")
	errTxHeldOff = errors.New("idemkit: the request's transaction cannot begin while a step runs, or on SQLite a core.Do: " +
		"inside one use the context that the step was given, or that core.Do gave, and otherwise wait for it")
)

// Tx returns the transaction of the request, step or [Do] that ctx belongs to,
// which begins on first use. In a request its writes commit together with the
// stored response below status 400; from 400 up, or on a panic, they roll back.
// A request with no key gets one too.
//
// SQLite has one writer, which is held from here until the handler returns:
// make slow calls first, or in a [Step]. [Outside] has no effect on Tx.
func Tx(ctx context.Context) (DBTX, error) {
	w := workFrom(ctx)
	if w == nil {
		return nil, ErrNoRequest
	}
	tx, err := w.tx.begin(ctx, w.attempt)
	if err != nil {
		return nil, err
	}
	return handle{&w.tx, tx}, nil
}

// Outside returns a context whose statements on a store's JoinedDB do not join
// the transaction, and so commit whatever becomes of the request. ctx may be any
// context, such as [context.Background].
func Outside(ctx context.Context) context.Context { return txctx.Outside(ctx) }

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
	if !h.t.isOpen() {
		return contexts.Failing(errTxEnded)
	}
	return ctx
}
