package sqlitestore

import (
	"context"
	"database/sql"
	"time"

	"github.com/idemkit/idemkit/internal/sqltext"
	"github.com/idemkit/idemkit/internal/sqltx"
)

// JoinedDB returns a pool for the app's data layer: its repositories, GORM, sqlx,
// bun or ent. A statement joins the transaction of the request, step, Do or job that
// its context belongs to, if that engine is atomic and on this store. With no such
// context it joins the one that its goroutine is running, except in a GET, HEAD or
// OPTIONS. Anywhere else, and under [core.Outside], it runs on [Store.DB] as it is.
//
// The first write begins the transaction, and so does a BeginTx that is not
// read-only. From then on the request holds SQLite's one writer, so make slow calls
// first. A joined BeginTx is a savepoint. Until it writes, a request that may write
// reads only once the writes of other requests have committed.
//
// A pragma or a temporary table lasts until the end of its request at most. ATTACH,
// and a pragma that cannot hold in a transaction, such as foreign_keys, are refused.
//
// It has no connections of its own, so set limits on [Store.DB] and not on this.
// [Store.Close] closes it.
func (s *Store) JoinedDB() *sql.DB { return s.joined }

func (s *Store) openJoined(options Options) *sql.DB {
	return sqltx.OpenJoined(sqltx.Config{
		Pool: s.app, Lender: s.lender, Dialect: &dialect, RequireContext: options.RequireContext, LentTo: s.gate.lentTo.Load,
	})
}

var dialect = sqltx.Dialect{Read: sqltext.SQLite, Bracket: bracket,
	Ask: func(ctx context.Context, conn sqltx.Conn, st sqltx.Statement) (_ sqltext.Query, err error) {
		if len(st.Text.Pragmas) > 0 {
			return dropIdlePragmas(conn, st.Text), nil
		}
		st.Text.Effect, err = ask(ctx, conn, st.SQL)
		return st.Text, err
	},
}

// bracket is needed only by a write with a deadline: a failed statement undoes only
// itself, but an interrupted write undoes the whole transaction. So such a write
// runs to its end, and is undone if that came too late.
func bracket(st sqltx.Statement, timeout time.Duration) sqltx.Bracket {
	if st.Text.Effect == sqltext.Reads || timeout == 0 {
		return sqltx.Bracket{}
	}
	const release = "RELEASE idemkit_statement"
	return sqltx.Bracket{Before: "SAVEPOINT idemkit_statement", OnSuccess: release, OnFailure: "ROLLBACK TO idemkit_statement; " + release}
}
