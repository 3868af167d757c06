package sqltx

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/idemkit/idemkit/internal/contexts"
	"github.com/idemkit/idemkit/internal/txctx"
)

var errRolledBack = errors.New("idemkit: this context belongs to a request, step or Do that has ended, and whose " +
	"writes rolled back; use core.Outside for a statement that must run whatever became of it")

// Config is a store, as its JoinedDB sees it.
type Config struct {
	// Pool serves whatever does not join.
	Pool    *sql.DB
	Lender  *Lender
	Dialect *Dialect
	Logger  *slog.Logger
	// RequireContext refuses a write that is neither joined nor under core.Outside.
	RequireContext bool
	// CheckReachable, if set, fails for a context under which Pool can have no free connection.
	CheckReachable func(context.Context) error
	// LentTo returns the session that has SQLite's writer, or nil.
	LentTo func() *Session
}

// OpenJoined returns a store's JoinedDB. Closing it leaves c.Pool open.
func OpenJoined(c Config) *sql.DB {
	c.Lender.config.Dialect = c.Dialect
	p := &joinedPool{Config: c}
	p.db = sql.OpenDB(p)
	p.db.SetMaxIdleConns(idleConns)
	return p.db
}

// joinedPool is the [driver.Connector] of db.
type joinedPool struct {
	Config
	db          *sql.DB
	warnOfLimit sync.Once
}

func (p *joinedPool) Connect(context.Context) (driver.Conn, error) { return &conn{joinedPool: p}, nil }

// Driver is the real one, by which some libraries choose their SQL.
func (p *joinedPool) Driver() driver.Driver { return p.Pool.Driver() }

// place is where a statement belongs. With neither field set, that is the ordinary pool.
type place struct {
	// work is set if a write would join its transaction.
	work txctx.Work
	// session is that transaction, once it has begun.
	session *Session
}

// find returns the place of a statement, and begins nothing. The context decides if it
// belongs to work that is still running. Otherwise the goroutine does, in writing work.
func (p *joinedPool) find(ctx context.Context) (place, error) {
	if txctx.IsOutside(ctx) {
		return place{}, nil
	}
	at, _, err := p.placeIn(ctx, txctx.From(ctx))
	if at.work != nil || err != nil {
		return at, err
	}
	if work := txctx.OnGoroutine(); work != nil && work.IsWriting() {
		if at, phase, err := p.placeIn(noWait, work); phase != txctx.Streaming {
			return at, err
		}
	}
	return place{}, nil
}

// noWait keeps a goroutine from waiting for a commit that it is itself to make.
var noWait = contexts.Failing(ErrEnded)

// placeIn returns the place of a statement that belongs to work, which may be nil.
func (p *joinedPool) placeIn(ctx context.Context, work txctx.Work) (place, txctx.Phase, error) {
	if !p.mayJoin(work) {
		return place{}, txctx.Over, nil
	}
	phase, open := work.Transaction(ctx)
	switch phase {
	case txctx.Open:
		if session, ok := open.(*Session); ok && session.lender == p.Lender {
			return place{work, session}, phase, nil
		}
		return place{}, phase, nil // It is another store's.
	case txctx.Ending:
		return place{}, phase, ctx.Err()
	case txctx.RolledBack:
		return place{}, phase, errRolledBack
	case txctx.Over:
		return place{}, phase, nil
	}
	return place{work: work}, phase, nil
}

func (p *joinedPool) mayJoin(work txctx.Work) bool { return work != nil && work.MayJoin(p.db) }

// awaitWrites comes before a read on the pool. In writing work on SQLite, it waits for
// the commit of what other requests have written, so that a mutex that they have
// released still guards it. Sessions finish in order, so it waits for the latest.
// It returns the place of ctx after that.
func (p *joinedPool) awaitWrites(ctx context.Context, at place) (place, error) {
	writer := p.Lender.lastWriter.Load()
	if writer == nil || at.work == nil || at.session != nil || !at.work.IsWriting() {
		return at, nil
	}
	p.checkLimit()
	for work := at.work; ; {
		// The commit cannot come while this request's own transaction, or its step's, is part of it.
		changed, lent := work.PhaseChange(), p.LentTo()
		at, _, err := p.placeIn(ctx, work)
		if err != nil || at.work == nil || at.session != nil || lent != nil && lent.work != work && txctx.Within(lent.work, work) {
			return at, err
		}
		select {
		case <-writer.finished:
			return at, nil
		case <-ctx.Done():
			return place{}, ctx.Err()
		case <-changed:
		}
	}
}

// begin begins the transaction of work, and returns the place of ctx after that.
func (p *joinedPool) begin(ctx context.Context, work txctx.Work) (place, error) {
	p.checkLimit()
	err := work.Begin(ctx)
	at, findErr := p.find(ctx)
	if findErr != nil || at.work == nil || at.session != nil {
		return at, findErr
	}
	return place{}, fmt.Errorf("%w (a write through JoinedDB() that need not commit with the request can use core.Outside)", err)
}

// checkLimit comes before a request waits for another's transaction. It waits on a
// connection of db, which the request that it waits for may need.
func (p *joinedPool) checkLimit() {
	switch {
	case p.db.Stats().MaxOpenConnections == 0:
	case p.Dialect.Server == nil: // Apps set this to make SQLite's writers take turns, which the store does.
		p.db.SetMaxOpenConns(0)
		p.db.SetMaxIdleConns(idleConns)
	default:
		p.warnOfLimit.Do(func() {
			p.Logger.Warn("idemkit: JoinedDB() has a limit on its connections, so waiting requests can starve the one whose transaction is open",
				"fix", "remove SetMaxOpenConns from JoinedDB(), which has no real connections; set any limit on the store's DB()")
		})
	}
}

// outlived reports whether err only says that the handler returned while a
// statement was on its way to the session. The statement then needs a new place.
func (p place) outlived(ctx context.Context, err error) bool {
	if !errors.Is(err, ErrEnded) {
		return false
	}
	phase, _ := p.work.Transaction(ctx)
	return phase != txctx.Open
}

// mustNotWrite reports whether RequireContext forbids a write on the ordinary pool under ctx.
func (p *joinedPool) mustNotWrite(ctx context.Context) bool {
	return p.RequireContext && !txctx.IsOutside(ctx)
}

func errNoContext(query string) error {
	return fmt.Errorf("idemkit: Options.RequireContext refuses this write, which would commit on its own; "+
		"give it, or its BeginTx, the context of an atomic request, step or Do, or one from core.Outside: %q", query)
}
