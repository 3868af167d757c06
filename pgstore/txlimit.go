package pgstore

import (
	"context"
	"database/sql"
	"errors"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/groupcommit"
	"github.com/idemkit/idemkit/internal/txctx"
)

var errNoPermit = errors.New("pgstore: every connection that may hold a transaction is held by a request or Do " +
	"that waits for another inside it, so this one would wait for ever: " +
	"call core.Do before core.Tx or the first joined write, or enlarge the pool")

var errOnlyConnection = errors.New("pgstore: the pool's only connection holds the transaction of this request, step or Do: " +
	"use core.Outside or core.Do before core.Tx or the first joined write, or enlarge the pool")

// checkReachable fails if a wait for a connection under ctx could end only with
// the timeout of the transaction that ctx is inside.
func (s *Store) checkReachable(ctx context.Context) error {
	if s.poolSize == 1 && s.txLimit.heldFor(ctx) {
		return errOnlyConnection
	}
	return nil
}

// poolSize returns how many connections db can have, or zero for any number.
//
// A db from pgx's stdlib.OpenDBFromPool reports no limit, though its pgxpool.Pool
// has one, and no method leads from the one to the other. Hence the reflection.
func poolSize(db *sql.DB) int {
	size, field := db.Stats().MaxOpenConnections, reflect.ValueOf(db)
	for _, name := range []string{"connector", "pool", "maxConns"} {
		for field.Kind() == reflect.Pointer || field.Kind() == reflect.Interface {
			field = field.Elem()
		}
		if field.Kind() != reflect.Struct {
			return size
		}
		field = field.FieldByName(name)
	}
	if field.CanInt() && (size == 0 || int(field.Int()) < size) {
		return int(field.Int())
	}
	return size
}

// txLimit bounds the open transactions, so that they cannot take the whole pool.
// Each needs a permit.
type txLimit struct {
	taken   chan struct{}
	waiting atomic.Int64

	mu sync.Mutex
	// held counts the permits of each request, step or Do, and stuck the waits for
	// a permit that are going on inside each.
	held, stuck map[txctx.Work]int
}

func newTxLimit(n int) *txLimit {
	return &txLimit{taken: make(chan struct{}, n), held: map[txctx.Work]int{}, stuck: map[txctx.Work]int{}}
}

// heldFor reports whether ctx is inside a request, step or Do that has a permit.
func (l *txLimit) heldFor(ctx context.Context) bool {
	work := txctx.From(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	for work != nil && l.held[work] == 0 {
		work = work.Outer()
	}
	return work != nil
}

// take waits for a permit for work, which may be nil.
func (l *txLimit) take(ctx context.Context, work txctx.Work, closed <-chan struct{}) error {
	select {
	case l.taken <- struct{}{}:
	default:
		if err := l.wait(ctx, work, closed); err != nil {
			return err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held[work]++
	return nil
}

func (l *txLimit) wait(ctx context.Context, work txctx.Work, closed <-chan struct{}) error {
	defer l.waiting.Add(-1)
	if l.waiting.Add(1) > groupcommit.MaxWaiting {
		return groupcommit.ErrOverloaded
	}
	if work != nil && work.Outer() != nil {
		defer l.markOuter(work, -1)
		if allStuck := l.markOuter(work, +1); allStuck {
			return errNoPermit
		}
	}
	select {
	case l.taken <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-closed:
		return core.ErrClosed
	}
}

// markOuter counts a wait of work against each work that it runs inside, and
// reports whether every permit is now held by one of those that wait.
func (l *txLimit) markOuter(work txctx.Work, change int) (allStuck bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for outer := work.Outer(); outer != nil; outer = outer.Outer() {
		add(l.stuck, outer, change)
	}
	free := cap(l.taken)
	for work, n := range l.held {
		if l.stuck[work] > 0 {
			free -= n
		}
	}
	return free == 0
}

func (l *txLimit) give(work txctx.Work) {
	l.mu.Lock()
	defer l.mu.Unlock()
	add(l.held, work, -1)
	<-l.taken
}

func add(counts map[txctx.Work]int, work txctx.Work, change int) {
	if counts[work] += change; counts[work] == 0 {
		delete(counts, work)
	}
}

// awaitAll waits for every transaction to end, and lets no other begin.
func (l *txLimit) awaitAll() {
	for range cap(l.taken) {
		l.taken <- struct{}{}
	}
}
