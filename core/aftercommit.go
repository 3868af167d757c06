package core

import (
	"context"
	"log/slog"
	"runtime/debug"

	"github.com/idemkit/idemkit/internal/txctx"
)

// AfterCommit runs fn once the atomic request, step, [Do] or job that ctx belongs
// to has succeeded and its writes have committed. It never runs after a rollback,
// a [Discard] or a status from 400 up, nor for a replay. A context that belongs
// to none finds its work by the goroutine, as a statement of JoinedDB does. Anywhere
// else, and under [Outside], fn runs at once. It knows nothing of the app's own
// BeginTx, so call it once that has committed.
//
// The functions run in order, before the response is sent or the call returns.
// Each gets a context with the values of its ctx, and its statements use the pool.
// A panic in one is logged, and undoes nothing.
//
// They are held in memory, so a crash can lose them: use this to wake a worker or
// clear a cache. For what must happen, queue a job.
func AfterCommit(ctx context.Context, fn func(ctx context.Context)) {
	w, logger := workFrom(ctx), slog.Default()
	if running, ok := txctx.OnGoroutine().(*work); ok && w == nil && running.IsWriting() {
		w = running
	}
	if w != nil {
		logger = w.attempt.engine.config.Logger
	}
	run := func() {
		defer func() {
			if cause := recover(); cause != nil {
				logger.Error("idemkit: a function given to core.AfterCommit panicked; what had committed stands",
					"panic", cause, "stack", string(debug.Stack()))
			}
		}()
		txctx.RunAs(nil, func() { fn(Outside(context.WithoutCancel(ctx))) })
	}
	if w == nil || !w.isAtomic() || txctx.IsOutside(ctx) || !w.tx.addAfterCommit(run) {
		run()
	}
}

// addAfterCommit keeps run for later, unless the work has succeeded already.
func (t *transaction) addAfterCommit(run func()) (kept bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.succeeded {
		t.afterCommit = append(t.afterCommit, run)
	}
	return !t.succeeded
}

func (t *transaction) hasAfterCommit() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.afterCommit) > 0
}

// runAfterCommit follows work that has succeeded. It runs nothing if a write was
// lost, or has yet to commit.
func (t *transaction) runAfterCommit() {
	t.mu.Lock()
	functions, kept := t.afterCommit, t.phase == txctx.Over
	t.afterCommit, t.succeeded = nil, kept
	t.mu.Unlock()
	if kept {
		for _, run := range functions {
			run()
		}
	}
}
