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

var errNoSlot = errors.New("pgstore: every connection that may hold a transaction is held by a request or Do " +
	"that waits for another inside it, so this one would wait for ever: " +
	"call core.Do before core.Tx or the first joined write, or enlarge the pool")

var errOnlyConnection = errors.New("pgstore: the pool's only connection holds the transaction of this request, step or Do: " +
	"use core.Outside or core.Do before core.Tx or the first joined write, or enlarge the pool")

// checkReachable fails if a wait for a connection under ctx could end only with
// the timeout of the transaction that ctx is inside.
func (s *Store) checkReachable(ctx context.Context) error {
	if s.poolSize == 1 && s.slots.heldFor(ctx) {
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

// slots bounds the open transactions, so that they cannot take the whole pool.
type slots struct {
	taken   chan struct{}
	waiting atomic.Int64

	mu sync.Mutex
	// held counts the slots of each request, step or Do, and stuck the waits for
	// a slot that are going on inside each.
	held, stuck map[txctx.Work]int
}

func newSlots(n int) *slots {
	return &slots{taken: make(chan struct{}, n), held: map[txctx.Work]int{}, stuck: map[txctx.Work]int{}}
}

// heldFor reports whether ctx is inside a request, step or Do that has a slot.
func (s *slots) heldFor(ctx context.Context) bool {
	work := txctx.From(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	for work != nil && s.held[work] == 0 {
		work = work.Outer()
	}
	return work != nil
}

// take waits for a slot for work, which may be nil.
func (s *slots) take(ctx context.Context, work txctx.Work, closed <-chan struct{}) error {
	select {
	case s.taken <- struct{}{}:
	default:
		if err := s.wait(ctx, work, closed); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held[work]++
	return nil
}

func (s *slots) wait(ctx context.Context, work txctx.Work, closed <-chan struct{}) error {
	defer s.waiting.Add(-1)
	if s.waiting.Add(1) > groupcommit.MaxWaiting {
		return groupcommit.ErrOverloaded
	}
	if work != nil && work.Outer() != nil {
		defer s.markOuter(work, -1)
		if allStuck := s.markOuter(work, +1); allStuck {
			return errNoSlot
		}
	}
	select {
	case s.taken <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-closed:
		return core.ErrClosed
	}
}

// markOuter counts a wait of work against each work that it runs inside, and
// reports whether every slot is now held by one of those that wait.
func (s *slots) markOuter(work txctx.Work, change int) (allStuck bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for outer := work.Outer(); outer != nil; outer = outer.Outer() {
		add(s.stuck, outer, change)
	}
	free := cap(s.taken)
	for holder, n := range s.held {
		if s.stuck[holder] > 0 {
			free -= n
		}
	}
	return free == 0
}

func (s *slots) give(work txctx.Work) {
	s.mu.Lock()
	defer s.mu.Unlock()
	add(s.held, work, -1)
	<-s.taken
}

func add(counts map[txctx.Work]int, work txctx.Work, change int) {
	if counts[work] += change; counts[work] == 0 {
		delete(counts, work)
	}
}

// awaitAll waits for every transaction to end, and lets no other begin.
func (s *slots) awaitAll() {
	for range cap(s.taken) {
		s.taken <- struct{}{}
	}
}
