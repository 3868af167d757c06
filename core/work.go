package core

import (
	"context"
	"database/sql"
	"net/http"
	"time"

	"github.com/idemkit/idemkit/internal/txctx"
)

// work is an attempt or one of its steps: whatever has a transaction of its own.
// It is also the context that leads to it.
type work struct {
	context.Context
	attempt *attempt
	outer   *work // what it runs inside, if anything; for a step, its attempt's work
	tx      transaction
	// safeMethod marks the attempt of a GET, HEAD or OPTIONS.
	safeMethod bool
	// heldOff is the outer work whose transactions this one keeps from beginning.
	heldOff []*work
}

var _ txctx.Work = (*work)(nil)

func workFrom(ctx context.Context) *work {
	w, _ := ctx.Value(txctx.Key).(*work)
	return w
}

// enter makes a the work of whatever runs under it, inside the work of ctx.
func (a *attempt) enter(ctx context.Context, e *Engine) {
	a.Context, a.attempt, a.outer, a.engine = ctx, a, workFrom(ctx), e
	a.detached = &a.work
	if ctx.Done() != nil {
		a.detached = context.WithoutCancel(&a.work)
	}
}

// runApp calls the app's code for this work, and lets JoinedDB find the work by its
// goroutine. Work that is not atomic has only to hide any work around it.
func (w *work) runApp(fn func()) {
	if !w.isAtomic() && txctx.OnGoroutine() == nil {
		fn()
		return
	}
	if r := w.attempt.request; r != nil && !w.isStep() {
		method := r.x.Method()
		w.safeMethod = method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions
	}
	txctx.RunAs(w, fn)
}

// IsWriting implements [txctx.Work].
func (w *work) IsWriting() bool { return !w.attempt.safeMethod }

func (w *work) isAtomic() bool { return w.attempt.engine.atomicStore != nil }

func (w *work) isStep() bool { return w != &w.attempt.work }

func (w *work) pastDeadline() bool {
	deadline, ok := w.Deadline()
	return ok && time.Until(deadline) <= 0
}

// Value implements [context.Context].
func (w *work) Value(key any) any {
	if key == txctx.Key {
		return w
	}
	return w.Context.Value(key)
}

// Outer implements [txctx.Work].
func (w *work) Outer() txctx.Work {
	if w.outer == nil {
		return nil
	}
	return w.outer
}

// MayJoin implements [txctx.Work].
func (w *work) MayJoin(db *sql.DB) bool {
	if store, ok := w.attempt.engine.atomicStore.(interface{ JoinedDB() *sql.DB }); ok {
		return store.JoinedDB() == db
	}
	return w.isAtomic()
}

// Begin implements [txctx.Work].
func (w *work) Begin(ctx context.Context) error {
	if workFrom(ctx) != w { // The statement has found w by its goroutine, and the store looks in ctx.
		ctx = context.WithValue(ctx, txctx.Key, w) //nolint:staticcheck // See txctx.Key.
	}
	_, err := w.tx.begin(ctx, w.attempt)
	return err
}

// Transaction implements [txctx.Work]. The wait is for a goroutine that the
// handler left behind, which must learn whether the writes before it were kept.
func (w *work) Transaction(ctx context.Context) (txctx.Phase, txctx.Session) {
	w.tx.mu.Lock()
	defer w.tx.mu.Unlock()
	if w.tx.phase == txctx.Ending {
		w.tx.waitOut(txctx.Ending, ctx.Done())
	}
	if w.tx.phase != txctx.Open {
		return w.tx.phase, nil
	}
	return txctx.Open, w.tx.session
}

// PhaseChange implements [txctx.Work].
func (w *work) PhaseChange() <-chan struct{} {
	w.tx.mu.Lock()
	defer w.tx.mu.Unlock()
	return w.tx.nextChange()
}

// SetSession implements [txctx.Work].
func (w *work) SetSession(session txctx.Session) {
	w.tx.mu.Lock()
	defer w.tx.mu.Unlock()
	if w.tx.phase == txctx.Beginning && w.tx.session == nil {
		w.tx.session = session
	}
}

// HoldOffOuter implements [txctx.Work]. Only an attempt's own claims count: they
// come from the goroutine that runs it, before it has the key.
func (w *work) HoldOffOuter(db *sql.DB) bool {
	if w.outer == nil || w.isStep() || w.attempt.event.Outcome != "" {
		return true
	}
	w.releaseOuter() // An attempt may claim several times.
	for outer := w.outer; outer != nil; outer = outer.outer {
		if !outer.MayJoin(db) {
			continue
		}
		switch outer.tx.holdOff() {
		case txctx.Beginning:
			return false
		case txctx.Open: // The store can see for itself whether this one has its writer.
		default:
			w.heldOff = append(w.heldOff, outer)
		}
	}
	return true
}

// releaseOuter undoes HoldOffOuter.
func (w *work) releaseOuter() {
	for _, outer := range w.heldOff {
		outer.tx.endHoldOff()
	}
	w.heldOff = nil
}
