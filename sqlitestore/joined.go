package sqlitestore

import (
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"strings"

	"github.com/idemkit/idemkit/internal/joined"
	"github.com/idemkit/idemkit/internal/sqlstore"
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
	return joined.Open(joined.Config{Pool: s.app, Lender: s.lender, Dialect: &dialect, RequireContext: options.RequireContext})
}

var dialect = sqlstore.Dialect{Classify: classify, Ask: ask, Shield: shield, Isolate: isolate}

var commentOrQuoted = regexp.MustCompile("(?s)--[^\n]*|/\\*.*?\\*/|'[^']*'|\"[^\"]*\"|`[^`]*`|\\[[^]]*]")

// classify needs only a query's first word, because no function of SQLite's writes.
func classify(query string) sqlstore.Effect {
	word, rest := sqlstore.FirstWord(skipComments(query))
	if effect, ok := sqlstore.TransactionEffect(word, rest); ok {
		return effect
	}
	switch {
	case word != "SELECT" && word != "WITH" && word != "VALUES" && word != "PRAGMA" && word != "EXPLAIN", holdsAnother(rest):
		return sqlstore.Writes
	case word == "SELECT":
		return sqlstore.Reads
	}
	return sqlstore.MayWrite
}

func skipComments(query string) string {
	for {
		query = strings.TrimSpace(query)
		if comment, ok := strings.CutPrefix(query, "--"); ok {
			_, query, _ = strings.Cut(comment, "\n")
		} else if comment, ok := strings.CutPrefix(query, "/*"); ok {
			_, query, _ = strings.Cut(comment, "*/")
		} else {
			return query
		}
	}
}

// holdsAnother reports whether a second statement follows, which [ask] would not see.
func holdsAnother(query string) bool {
	hasBreak := func(code string) bool { return strings.Contains(strings.TrimRight(code, "; \t\r\n"), ";") }
	return hasBreak(query) && hasBreak(commentOrQuoted.ReplaceAllString(query, " "))
}

// ask compiles a query, after which SQLite knows whether it writes.
func ask(ctx context.Context, conn sqlstore.Conn, query string) (sqlstore.Effect, error) {
	prepared, err := conn.PrepareContext(ctx, query)
	if err != nil {
		return 0, err
	}
	defer prepared.Close()
	if prepared.(stmt).Readonly() {
		return sqlstore.Reads, nil
	}
	return sqlstore.Writes, nil
}

// shield is needed only by a write with a deadline: a failed statement undoes only
// itself, but an interrupted write undoes the whole transaction. So such a write
// runs to its end, and is undone if that came too late.
func shield(h sqlstore.Hazards) sqlstore.Shield {
	if h.Effect == sqlstore.Reads || h.Timeout == 0 {
		return sqlstore.Shield{}
	}
	const release = "RELEASE idemkit_statement"
	return sqlstore.Shield{Before: "SAVEPOINT idemkit_statement", Keep: release, Undo: "ROLLBACK TO idemkit_statement; " + release}
}

// isolate has nothing to set: with one writer, every transaction is serializable.
func isolate(_ context.Context, _ sqlstore.Conn, level sql.IsolationLevel, _ bool) error {
	if level > sql.LevelSerializable {
		return fmt.Errorf("sqlitestore: SQLite has no isolation level %v", level)
	}
	return nil
}
