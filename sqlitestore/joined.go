package sqlitestore

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/idemkit/idemkit/internal/sqltext"
	"github.com/idemkit/idemkit/internal/sqltx"
)

// JoinedDB returns a pool for the app's data layer: its repositories, GORM, sqlx,
// bun or ent. A statement joins the transaction of the request, step or Do that its
// context belongs to, if that engine is atomic and on this store. Anywhere else,
// and under [core.Outside], it runs on [Store.DB] as it is.
//
// The first write begins the transaction, and so does a BeginTx that is not
// read-only. From then on the request holds SQLite's one writer, so make slow calls
// first. A joined BeginTx is a savepoint. A write with no context cannot join:
// [Options.RequireContext] finds those.
//
// It has no connections of its own, so set limits on [Store.DB] and not on this.
// [Store.Close] closes it.
func (s *Store) JoinedDB() *sql.DB { return s.joined }

func (s *Store) openJoined(options Options) *sql.DB {
	return sqltx.OpenJoined(sqltx.Config{Pool: s.app, Lender: s.lender, Dialect: &dialect, RequireContext: options.RequireContext})
}

var dialect = sqltx.Dialect{Classify: sqltext.ClassifySQLite, Ask: ask, Shield: shield, Isolate: isolate}

// shield is needed only by a write with a deadline: a failed statement undoes only
// itself, but an interrupted write undoes the whole transaction. So such a write
// runs to its end, and is undone if that came too late.
func shield(h sqltx.Hazards) sqltx.Shield {
	if h.Effect == sqltext.Reads || h.Timeout == 0 {
		return sqltx.Shield{}
	}
	const release = "RELEASE idemkit_statement"
	return sqltx.Shield{Before: "SAVEPOINT idemkit_statement", Keep: release, Undo: "ROLLBACK TO idemkit_statement; " + release}
}

// isolate has nothing to set: with one writer, every transaction is serializable.
func isolate(_ context.Context, _ sqltx.Conn, level sql.IsolationLevel, _ bool) error {
	if level > sql.LevelSerializable {
		return fmt.Errorf("sqlitestore: SQLite has no isolation level %v", level)
	}
	return nil
}
