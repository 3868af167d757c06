// Package txctx is how a context leads to the request, step or Do that it
// belongs to. Core puts that there, and the SQL stores read it to route a
// statement, or to see that a wait could never end.
package txctx

import "context"

// Key finds the [Work] of a context. It is a string because gin's and fiber's
// own contexts look up nothing else.
const Key = "github.com/idemkit/idemkit"

// Work is a request, a step or a Do: each has a transaction of its own. Works
// are comparable, and safe for concurrent use.
type Work interface {
	// Outer returns the work that this one runs inside, or nil.
	Outer() Work
}

// Joinable is a [Work] with core's Store and Transaction, which this package
// cannot name because core imports it. Every work is one.
type Joinable[Store, Tx comparable] interface {
	Work
	// AtomicStore returns the engine's store, or nil unless the engine is atomic.
	AtomicStore() Store
	// Transaction returns the store's own transaction if the phase is [Open].
	// It begins nothing, and does not wait for a Begin that is under way. It
	// does outwait the commit or rollback, so hold no lock that those need.
	Transaction() (Tx, Phase)
	// Begin returns the store's own transaction, beginning it as core.Tx does.
	Begin(ctx context.Context) (Tx, error)
}

// Phase is where a work's transaction stands.
type Phase uint8

const (
	// Unused has no transaction so far.
	Unused Phase = iota
	// Open has one.
	Open
	// Refused has none and can begin none, though the handler is still running:
	// it has begun to stream, or an earlier Begin failed. Begin says why.
	Refused
	// Over has ended and lost no write.
	Over
	// RolledBack has ended and lost its writes, or its commit was not confirmed.
	RolledBack
)

// From returns the work that ctx belongs to, or nil.
func From(ctx context.Context) Work {
	work, _ := ctx.Value(Key).(Work)
	return work
}

// Within reports whether ctx belongs to work, or to one that runs inside it.
func Within(ctx context.Context, work Work) bool {
	for u := From(ctx); u != nil; u = u.Outer() {
		if u == work {
			return true
		}
	}
	return false
}

type outsideKey struct{}

type outside struct{ of Work }

// Outside marks ctx as not joining the transaction of its work. A step or a Do
// that begins under it is a new work, and joins its own.
func Outside(ctx context.Context) context.Context {
	return context.WithValue(ctx, outsideKey{}, outside{From(ctx)})
}

// IsOutside reports whether ctx has the mark of [Outside].
func IsOutside(ctx context.Context) bool {
	mark, ok := ctx.Value(outsideKey{}).(outside)
	return ok && mark.of == From(ctx)
}

// Rejoin returns a context with the cancellation of outer, and the values of
// inner before those of outer.
func Rejoin(outer, inner context.Context) context.Context {
	return rejoined{outer, context.WithoutCancel(inner)}
}

type rejoined struct {
	context.Context
	inner context.Context
}

func (r rejoined) Value(key any) any {
	if v := r.inner.Value(key); v != nil {
		return v
	}
	return r.Context.Value(key)
}
