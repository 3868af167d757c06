// Package sqltx is the *sql.DB behind both SQL stores' JoinedDB. It is a
// database/sql driver that sends each statement, by its context, either to the
// transaction of a request, step or Do, or to the store's ordinary pool.
//
// route.go decides where a context belongs, conn.go acts on that, and pool.go is
// the ordinary pool's side. The transaction's side is [Session].
package sqltx

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/idemkit/idemkit/internal/txctx"
)

var errRolledBack = errors.New("idemkit: this context belongs to a request, step or Do that has ended, and whose " +
	"writes rolled back; use core.Outside for a statement that must run whatever became of it")

// Config is a store, as its JoinedDB sees it.
type Config struct {
	// Pool serves whatever does not join.
	Pool *sql.DB
	// Lender makes the store's sessions.
	Lender  *Lender
	Dialect *Dialect
	// RequireContext refuses a write that is neither joined nor under core.Outside.
	RequireContext bool
	// CheckReachable, if set, fails for a context under which Pool can have no free connection.
	CheckReachable func(context.Context) error
}

// OpenJoined returns the joined pool. Closing it leaves c.Pool open.
func OpenJoined(c Config) *sql.DB {
	c.Lender.Dialect = c.Dialect
	r := &router{Config: c}
	r.db = sql.OpenDB(r)
	r.db.SetMaxIdleConns(256) // An idle one holds no real connection.
	return r.db
}

// router is the [driver.Connector].
type router struct {
	Config
	db *sql.DB
}

func (r *router) Connect(context.Context) (driver.Conn, error) { return &conn{router: r}, nil }

// Driver is the real one, by which some libraries choose their SQL.
func (r *router) Driver() driver.Driver { return r.Pool.Driver() }

// place is where a statement belongs. With neither field set, that is the plain pool.
type place struct {
	// work is set if a write would join its transaction.
	work txctx.Work
	// session is that transaction, once it has begun.
	session *Session
}

// find returns the place of ctx, and begins nothing.
func (r *router) find(ctx context.Context) (place, error) {
	work := txctx.From(ctx)
	if work == nil || txctx.IsOutside(ctx) || !work.MayJoin(r.db) {
		return place{}, nil
	}
	switch phase, open := work.Transaction(ctx); phase {
	case txctx.Open:
		if session, ok := open.(*Session); ok && session.lender == r.Lender {
			return place{work, session}, nil
		}
		return place{}, nil // It is another store's.
	case txctx.Ending:
		return place{}, ctx.Err()
	case txctx.RolledBack:
		return place{}, errRolledBack
	case txctx.Over:
		return place{}, nil
	}
	return place{work: work}, nil
}

// begin begins the transaction of work, and returns the place of ctx after that.
func (r *router) begin(ctx context.Context, work txctx.Work) (place, error) {
	err := work.Begin(ctx)
	at, findErr := r.find(ctx)
	if findErr != nil || at.work == nil || at.session != nil {
		return at, findErr
	}
	return place{}, fmt.Errorf("%w (a write through JoinedDB() that need not commit with the request can use core.Outside)", err)
}

// outlived reports whether err only says that the handler returned while a
// statement was on its way to the session. The statement then needs a new place.
func (p place) outlived(err error) bool {
	if !errors.Is(err, ErrEnded) {
		return false
	}
	phase, _ := p.work.Transaction(context.Background())
	return phase != txctx.Open
}

// mustNotWrite reports whether RequireContext forbids a write on the plain pool under ctx.
func (r *router) mustNotWrite(ctx context.Context) bool {
	return r.RequireContext && !txctx.IsOutside(ctx)
}

func errNoContext(query string) error {
	return fmt.Errorf("idemkit: Options.RequireContext refuses this write, which would commit on its own; "+
		"give it, or its BeginTx, the context of an atomic request, step or Do, or one from core.Outside: %q", query)
}

func errReadOnly(string) error { return ErrWouldWrite }
