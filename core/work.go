package core

import (
	"context"
	"time"

	"github.com/idemkit/idemkit/internal/txctx"
)

// work is an attempt or one of its steps: whatever has a transaction of its own.
// It is also the context that leads to it.
type work struct {
	context.Context
	attempt *attempt
	outer   *work // for a step, its attempt's
	tx      transaction
}

var _ txctx.Joinable[Store, Transaction] = (*work)(nil)

func workFrom(ctx context.Context) *work {
	u, _ := ctx.Value(txctx.Key).(*work)
	return u
}

// enter makes a the work of whatever runs under it, inside the work of ctx.
func (a *attempt) enter(ctx context.Context, e *Engine) {
	a.Context, a.attempt, a.outer, a.engine = ctx, a, workFrom(ctx), e
	if a.detached = &a.work; ctx.Done() != nil {
		a.detached = context.WithoutCancel(&a.work)
	}
}

func (u *work) isStep() bool { return u != &u.attempt.work }

func (u *work) pastDeadline() bool {
	deadline, ok := u.Deadline()
	return ok && time.Until(deadline) <= 0
}

// Value implements [context.Context].
func (u *work) Value(key any) any {
	if key == txctx.Key {
		return u
	}
	return u.Context.Value(key)
}

// Outer implements [txctx.Work].
func (u *work) Outer() txctx.Work {
	if u.outer == nil {
		return nil
	}
	return u.outer
}

// AtomicStore implements [txctx.Joinable].
func (u *work) AtomicStore() Store { return u.attempt.engine.atomicStore }

// Transaction implements [txctx.Joinable].
func (u *work) Transaction() (Transaction, txctx.Phase) { return u.tx.current() }

// Begin implements [txctx.Joinable].
func (u *work) Begin(ctx context.Context) (Transaction, error) { return u.tx.begin(ctx, u) }
