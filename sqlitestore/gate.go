package sqlitestore

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/idemkit/idemkit/internal/sqltx"
	"github.com/idemkit/idemkit/sqlitestore/internal/wal"
)

var (
	errOwnTransaction = errors.New("sqlitestore: this request's transaction is open, and SQLite has one writer: " +
		"write through core.Tx or JoinedDB(), not through DB(); make a write under core.Outside before the first joined one")
	errInsideTransaction = errors.New("sqlitestore: the transaction of the enclosing request, step or Do is open, " +
		"and SQLite has one writer: call core.Do, or serve the inner request, before core.Tx or the first joined write")
	errNoTurn = errors.New("sqlitestore: a write gave up waiting for an open transaction, perhaps that of its own request, " +
		"as one with no context does on a goroutine that the handler started: " +
		"pass the request's context to JoinedDB(), or write through the *sql.Tx that is open")
	errHeldByApp   = fmt.Errorf("a transaction or statement of DB() has held the write lock for %v", lockWait)
	errHeldOutside = fmt.Errorf("another program has held the file's write lock for %v", lockWait)
)

// gate gives this store's writers their turns at SQLite's write lock, in order
// of arrival: the queue's batches, the handlers' transactions, and writes
// through the pools. That lock has no queue, so a busy writer would starve the rest.
type gate struct {
	turn chan struct{} // holds a value while someone has the turn
	wal  *wal.Log
	// lentTo is the handler's transaction that has the turn, if one does.
	lentTo atomic.Pointer[sqltx.Session]
	// holdUp is set while the turn is with someone who may never give it back: a
	// write through a pool, or a wait for another program. It is the error for
	// those who give up waiting.
	holdUp atomic.Pointer[error]
	// overdue is closed, and replaced, when a handler's transaction outlasts TxTimeout.
	overdue atomic.Pointer[chan struct{}]
}

func newGate(log *wal.Log) *gate {
	g := &gate{turn: make(chan struct{}, 1), wal: log}
	g.overdue.Store(new(make(chan struct{})))
	return g
}

// enter takes a turn for the store itself. It gives up only on a holdUp: a
// handler's transaction ends by TxTimeout, so that wait needs no limit here.
func (g *gate) enter() error {
	for !g.tryEnter() {
		select {
		case g.turn <- struct{}{}:
			return nil
		case <-time.After(lockWait):
			if err := g.holdUp.Load(); err != nil {
				return *err
			}
		}
	}
	return nil
}

func (g *gate) tryEnter() bool {
	select {
	case g.turn <- struct{}{}:
		return true
	default:
		return false
	}
}

// heldFor reports whether the turn is lent to the request, step or Do that ctx,
// or the calling goroutine, is inside. A wait for the turn could then never end.
func (g *gate) heldFor(ctx context.Context) bool {
	s := g.lentTo.Load()
	return s != nil && s.Serves(ctx)
}

// enterFor takes a turn for a write through a pool.
func (g *gate) enterFor(ctx context.Context) error {
	if g.heldFor(ctx) {
		return errOwnTransaction
	}
	select {
	case g.turn <- struct{}{}:
		if err := g.wal.Err(); err != nil {
			g.leave()
			return err
		}
		g.holdUp.Store(&errHeldByApp)
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-*g.overdue.Load():
	case <-time.After(lockWait):
	}
	return errNoTurn
}

func (g *gate) leave() {
	g.holdUp.Store(nil)
	<-g.turn
}

// refuseWaiting fails the pools' writes that are waiting, when a handler's
// transaction has timed out. One of them may be that handler's own, and must not
// commit after the rest of its request has rolled back.
func (g *gate) refuseWaiting() {
	close(*g.overdue.Swap(new(make(chan struct{}))))
}
