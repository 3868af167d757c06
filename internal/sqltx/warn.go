package sqltx

import (
	"context"
	"strconv"

	"github.com/idemkit/idemkit/internal/txctx"
)

// These are the habits of an app that JoinedDB can see, and cannot refuse.

// warnOfNoContext is for a statement that joins nothing. It reports whether that
// comes from the goroutine of an atomic request, but without its context.
func (p *joinedPool) warnOfNoContext(ctx context.Context, writes bool) (inRequest bool) {
	if txctx.From(ctx) != nil || txctx.IsOutside(ctx) || !writes && p.Lender.lent.Load() == 0 {
		return false
	}
	file, line, inRequest := txctx.AtomicCaller()
	if !inRequest {
		return false
	}
	what := "a read with no context cannot see what its request has written"
	if writes {
		what = "a write or transaction with no context commits on its own, so a retry may repeat it"
	}
	p.warnOnce(what, "pass it the request's context, or core.Outside(ctx) if it is meant to stand alone", file+":"+strconv.Itoa(line))
	return true
}

// missesItsRequest reports whether this goroutine is an atomic request's, and ctx is not.
func missesItsRequest(ctx context.Context) bool {
	if txctx.From(ctx) != nil || txctx.IsOutside(ctx) {
		return false
	}
	_, _, inRequest := txctx.AtomicCaller()
	return inRequest
}

// checkLimit comes before a request waits for its transaction. It does so on a
// connection of db, which the request that it waits for may need.
func (p *joinedPool) checkLimit() {
	if p.db.Stats().MaxOpenConnections == 0 {
		return
	}
	what := "JoinedDB() has a limit on its connections, so waiting requests can starve the one whose transaction is open"
	if p.Dialect.Server == nil { // Apps set this to make SQLite's writers take turns, which the store does.
		p.db.SetMaxOpenConns(0)
		p.db.SetMaxIdleConns(idleConns)
		what += "; the limit is lifted"
	}
	p.warnOnce(what, "remove SetMaxOpenConns from JoinedDB(), which has no real connections; set any limit on the store's DB()", "")
}

// warnOfLoneSetting is for an app that, at start-up, sends a setting to the pool and expects it to hold everywhere.
func (p *joinedPool) warnOfLoneSetting() {
	p.warnOnce("a setting sent to JoinedDB() reaches one connection of the pool, and not every request's transaction",
		"put it in the DSN, or in sqlitestore's Options.Pragmas", "")
}

// warnOnce logs each warning once for each place in the app's code. at may be empty.
func (p *joinedPool) warnOnce(what, fix, at string) {
	if _, seen := p.warned.LoadOrStore(what+at, true); seen {
		return
	}
	if at == "" {
		p.Logger.Warn("idemkit: "+what, "fix", fix)
	} else {
		p.Logger.Warn("idemkit: "+what, "fix", fix, "at", at)
	}
}
