package core

import (
	"context"
	"sync/atomic"

	"github.com/idemkit/idemkit/internal/ambient"
)

// Key returns the request's idempotency key, or "" if it has none. Keys are
// unique only within a scope: add the caller's id before you pass one on.
//
// Here and in [Rerun], [Tx] and [Result], ctx is the request's context. On gin
// and fiber v3 the router's own context will do; on fiber v2 it is UserContext().
func Key(ctx context.Context) string {
	if r := requestFrom(ctx); r != nil {
		return r.claim.ID.Key
	}
	return ""
}

// Rerun reports whether an earlier attempt with this key was abandoned, and so
// may have had effects outside the database.
func Rerun(ctx context.Context) bool {
	r := requestFrom(ctx)
	return r != nil && r.claim.Replaces != 0
}

// Result tells middleware outside ours what happened, once the next handler has
// returned. It reports false for a request that the engine let pass. On plain
// net/http, ctx must come from [Watch].
func Result(ctx context.Context) (Event, bool) {
	r := requestFrom(ctx)
	if w, ok := ctx.Value(watchKey{}).(*watch); ok && r == nil {
		r = w.Load()
	}
	if r == nil || !r.ended.Load() {
		return Event{}, false
	}
	return r.event, r.event.Outcome != ""
}

// Watch returns a context through which [Result] sees what happens further in.
// Only net/http needs it, because there a context travels inwards alone.
func Watch(ctx context.Context) context.Context {
	if ctx.Value(watchKey{}) != nil {
		return ctx
	}
	return context.WithValue(ctx, watchKey{}, new(watch))
}

type (
	watchKey struct{}
	watch    = atomic.Pointer[request]
)

func requestFrom(ctx context.Context) *request {
	r, _ := ctx.Value(ambient.Key).(*request)
	return r
}

// Value makes a request the context that carries it.
func (r *request) Value(key any) any {
	if key == ambient.Key {
		return r
	}
	return r.Context.Value(key)
}

// handlerContext keeps the values and the deadline of a keyed request, but not
// its cancellation: a client that hung up is the one that will retry.
func (r *request) handlerContext() (context.Context, context.CancelFunc) {
	if !r.keyed {
		return r, func() {}
	}
	if deadline, ok := r.Deadline(); ok {
		return context.WithDeadline(r.detached, deadline)
	}
	return r.detached, func() {}
}

// Outer implements [ambient.Unit].
func (r *request) Outer() ambient.Unit { return nil }

// Outside returns a context whose statements on a store's JoinedDB do not join
// the transaction, and so commit whatever becomes of the request.
func Outside(ctx context.Context) context.Context { return ambient.Outside(ctx) }
