package core

import (
	"context"
	"time"

	"github.com/idemkit/idemkit/internal/ambient"
)

// unit is an attempt or one of its steps: whatever has a transaction of its own.
// It is also the context that leads to it.
type unit struct {
	context.Context
	attempt *attempt
	outer   *unit // for a step, its attempt's
	tx      transaction
}

var _ ambient.Joinable[Store, Transaction] = (*unit)(nil)

func unitFrom(ctx context.Context) *unit {
	u, _ := ctx.Value(ambient.Key).(*unit)
	return u
}

// enter makes a the unit of whatever runs under it, inside the unit of ctx.
func (a *attempt) enter(ctx context.Context, e *Engine) {
	a.Context, a.attempt, a.outer, a.engine = ctx, a, unitFrom(ctx), e
	if a.detached = &a.unit; ctx.Done() != nil {
		a.detached = context.WithoutCancel(&a.unit)
	}
}

func (u *unit) isStep() bool { return u != &u.attempt.unit }

func (u *unit) pastDeadline() bool {
	deadline, ok := u.Deadline()
	return ok && time.Until(deadline) <= 0
}

// Value implements [context.Context].
func (u *unit) Value(key any) any {
	if key == ambient.Key {
		return u
	}
	return u.Context.Value(key)
}

// Outer implements [ambient.Unit].
func (u *unit) Outer() ambient.Unit {
	if u.outer == nil {
		return nil
	}
	return u.outer
}

// AtomicStore implements [ambient.Joinable].
func (u *unit) AtomicStore() Store { return u.attempt.engine.atomicStore }

// Transaction implements [ambient.Joinable].
func (u *unit) Transaction() (Transaction, ambient.Phase) { return u.tx.current() }

// Begin implements [ambient.Joinable].
func (u *unit) Begin(ctx context.Context) (Transaction, error) { return u.tx.begin(ctx, u) }
