package core

import (
	"context"
	"sync/atomic"
)

// Key returns the idempotency key of the request or [Do], or "" if it has none.
// In a [Job] it is that of the job's caller, or else a random one of the job's own.
// For a call to a provider use the key that [Step] gives: this one is unique only
// within a scope, and the same for every request that has none.
//
// Here and in the other functions of this package, ctx is the request's context.
// On gin and fiber v3 the router's own context will do; on fiber v2 it is UserContext().
func Key(ctx context.Context) (key string) {
	if w := workFrom(ctx); w != nil {
		key, _ = w.attempt.claim.ID.CallKey()
	}
	return key
}

// Rerun reports whether an earlier attempt with this key was abandoned, and so
// may have had effects outside the database.
func Rerun(ctx context.Context) bool {
	w := workFrom(ctx)
	return w != nil && w.attempt.keyed && w.attempt.event.Resumed
}

// Discard marks the request or [Do] as failed, whatever its status or result:
// that is sent, but the transaction rolls back and nothing is stored. It is for
// protocols that report failure with status 200, such as GraphQL. Steps that
// have finished stay finished.
func Discard(ctx context.Context) {
	if w := workFrom(ctx); w != nil {
		w.attempt.discarded.Store(true)
	}
}

// Result tells middleware outside ours what happened, once the next handler has
// returned. It reports false for a request that the engine let pass. On plain
// net/http, and around [Do], ctx must come from [Watch].
func Result(ctx context.Context) (Event, bool) {
	w := workFrom(ctx)
	if watcher := watchOf(ctx, w); watcher != nil && watcher.seen.Load() != nil {
		w = watcher.seen.Load()
	}
	if w == nil || !w.attempt.ended.Load() {
		return Event{}, false
	}
	return w.attempt.event, w.attempt.event.Outcome != ""
}

// Watch returns a context through which [Result] sees the request or [Do] that
// runs next under it. Only net/http and Do need it, because there a context
// travels inwards alone. A request that the engine lets pass is not seen, so a Do
// in its handler is.
func Watch(ctx context.Context) context.Context {
	w := workFrom(ctx)
	if watchOf(ctx, w) != nil {
		return ctx
	}
	return context.WithValue(ctx, watchKey{}, &watch{within: w})
}

type watchKey struct{}

// watch sees the attempts that begin directly within one work, or within none.
type watch struct {
	within *work
	seen   atomic.Pointer[work]
}

func watchOf(ctx context.Context, within *work) *watch {
	if watcher, ok := ctx.Value(watchKey{}).(*watch); ok && watcher.within == within {
		return watcher
	}
	return nil
}

func (a *attempt) showToWatch() {
	if watcher := watchOf(a.Context, a.outer); watcher != nil {
		watcher.seen.Store(&a.work)
	}
}
