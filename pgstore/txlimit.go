package pgstore

import (
	"context"
	"database/sql"
	"errors"
	"reflect"
	"sync/atomic"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/groupcommit"
	"github.com/idemkit/idemkit/internal/txctx"
)

var errNoConnection = errors.New("pgstore: this would wait for ever, because the request, step or Do that it runs in holds " +
	"every connection that the pool can spare: use core.Outside or core.Do before the first write, or enlarge the pool")

// checkReachable fails if the pool's only connection holds a transaction that ctx is inside.
func (s *Store) checkReachable(ctx context.Context) error {
	if s.poolSize == 1 && s.openAround(ctx) > 0 {
		return errNoConnection
	}
	return nil
}

// openAround counts the open transactions of the work that ctx belongs to, and of the work around that.
func (s *Store) openAround(ctx context.Context) (open int) {
	for work := txctx.From(ctx); work != nil; work = work.Outer() {
		if phase, _ := work.Transaction(ctx); phase == txctx.Open && work.MayJoin(s.joined) {
			open++
		}
	}
	return open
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
// Each needs a permit, and gives it back within TxTimeout, so every wait ends.
type txLimit struct {
	taken   chan struct{}
	waiting atomic.Int64
}

func newTxLimit(n int) *txLimit { return &txLimit{taken: make(chan struct{}, n)} }

// take waits for a permit. open is done once the store is closed.
func (l *txLimit) take(ctx, open context.Context) error {
	defer l.waiting.Add(-1)
	if l.waiting.Add(1) > groupcommit.MaxWaiting {
		return groupcommit.ErrOverloaded
	}
	select {
	case l.taken <- struct{}{}:
		if open.Err() == nil {
			return nil
		}
		l.give()
	case <-ctx.Done():
		return ctx.Err()
	case <-open.Done():
	}
	return core.ErrClosed
}

func (l *txLimit) give() { <-l.taken }

// awaitAll waits for every transaction to end, and lets no other begin.
func (l *txLimit) awaitAll() {
	for range cap(l.taken) {
		l.taken <- struct{}{}
	}
}
