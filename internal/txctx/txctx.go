// Package txctx is how a context, or a goroutine, leads to its transaction. Core
// puts a [Work] in the context of each request, step, Do and job, and notes which
// goroutine runs it. The SQL stores read both to route a statement, or to see that
// a wait could never end.
package txctx

import (
	"context"
	"database/sql"
)

// Key finds the [Work] of a context. It is a string because gin's and fiber's
// own contexts look up nothing else.
const Key = "github.com/idemkit/idemkit"

// Work is a request, a step, a Do or a job: each has a transaction of its own.
// It is comparable, and safe for concurrent use.
type Work interface {
	// Outer returns the work that this one runs inside, or nil.
	Outer() Work
	// MayJoin reports whether the work's engine is atomic, on a store whose
	// JoinedDB is db or cannot be seen, as behind a user's wrapper.
	MayJoin(db *sql.DB) bool
	// IsWriting reports whether the work is a Do, a job, a request of any method but
	// GET, HEAD and OPTIONS, or a step of one of those.
	IsWriting() bool
	// Begin begins the transaction as core.Tx does, unless it is open already.
	Begin(ctx context.Context) error
	// Transaction returns the phase, and while that is [Open] the session that
	// the store gave to SetSession. It waits while the phase is [Ending], unless
	// ctx ends first, so hold no lock that a commit needs.
	Transaction(ctx context.Context) (Phase, Session)
	// PhaseChange returns a channel that is closed when the phase next changes.
	PhaseChange() <-chan struct{}
	// SetSession is for a store's Begin. A user's store may wrap what that
	// returns, and this is how JoinedDB still finds it.
	SetSession(Session)
	// HoldOffOuter is for a store with one writer, when this work claims a key.
	// Until this work ends, the work around it cannot begin a transaction in the
	// store whose JoinedDB is db: this work's save would wait behind it for ever.
	// It reports false if such a transaction is beginning already.
	HoldOffOuter(db *sql.DB) bool
}

// Session is a *sqltx.Session, which this package cannot name.
type Session interface{ Rollback() error }

// Phase is where a work's transaction stands.
//
//	Unused --> Beginning --> Open ---------> Ending --> Over | RolledBack
//	  |            '-------> BeginFailed --> Ending --> RolledBack
//	  '--> Streaming --> Over
//	  '--> Over
type Phase uint8

const (
	// Unused has not been asked for so far.
	Unused Phase = iota
	// Beginning is waiting for the store. If its caller gives up early, it is Unused again.
	Beginning
	// Open takes statements.
	Open
	// BeginFailed could not begin, and will not be tried again.
	BeginFailed
	// Streaming cannot begin, because the handler's response is on its way.
	Streaming
	// Ending takes no more statements, and is about to commit or roll back.
	Ending
	// Over has committed, or was never used.
	Over
	// RolledBack has lost its writes, or its commit was not confirmed.
	RolledBack
)

// From returns the work that ctx belongs to, or nil.
func From(ctx context.Context) Work {
	work, _ := ctx.Value(Key).(Work)
	return work
}

// Within reports whether inner is work, or runs inside it. inner may be nil.
func Within(inner, work Work) bool {
	for ; inner != nil; inner = inner.Outer() {
		if inner == work {
			return true
		}
	}
	return false
}

type outsideKey struct{}

type outside struct{ of Work }

// Outside marks ctx as not joining the transaction of its work. A step or a Do
// that begins under it is new work, and joins its own.
func Outside(ctx context.Context) context.Context {
	return context.WithValue(ctx, outsideKey{}, outside{From(ctx)})
}

// IsOutside reports whether ctx has the mark of [Outside].
func IsOutside(ctx context.Context) bool {
	mark, ok := ctx.Value(outsideKey{}).(outside)
	return ok && mark.of == From(ctx)
}
