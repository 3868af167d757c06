package pgstore

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/sqltext"
	"github.com/idemkit/idemkit/internal/sqltx"
)

// JoinedDB returns a pool for the app's data layer: its repositories, GORM, sqlx,
// bun or ent. A statement joins the transaction of the request, step or Do that its
// context belongs to, if that engine is atomic and on this store. Anywhere else,
// and under [core.Outside], it runs on [Store.DB] as it is.
//
// The first write begins the transaction, and so does a locking read or a BeginTx
// that is not read-only. A joined BeginTx is a savepoint. A write with no context
// cannot join: [Options.RequireContext] finds those.
//
// It has no connections of its own, so set limits on [Store.DB] and not on this.
// [Store.Close] closes it.
func (s *Store) JoinedDB() *sql.DB { return s.joined }

func (s *Store) openJoined(options Options) *sql.DB {
	return sqltx.OpenJoined(sqltx.Config{
		Pool: s.db, Lender: s.lender, Dialect: &dialect, RequireContext: options.RequireContext, CheckReachable: s.checkReachable,
	})
}

var dialect = sqltx.Dialect{
	Classify: sqltext.ClassifyPostgres, Conceals: conceals, Shield: shield, Isolate: isolate, Remote: true, FailureAborts: true,
}

var (
	called = regexp.MustCompile(`([\pL_][\pL\d_$]*)("?)\s*\(`)
	// builtIn holds the names found to be PostgreSQL's own keywords and functions.
	builtIn sync.Map
)

// conceals asks whether a query names a function that may write and that catches
// every error. Run read-only, it would report success without its write.
func conceals(ctx context.Context, db core.DBTX, query string) (found bool, err error) {
	var names []string
	for _, call := range called.FindAllStringSubmatch(query, -1) {
		name := call[1]
		if quoted := call[2] != ""; !quoted {
			name = strings.ToLower(name)
		}
		if _, known := builtIn.Load(name); !known {
			names = append(names, name)
		}
	}
	if names == nil {
		return false, nil
	}
	var own string
	err = db.QueryRowContext(ctx, `WITH called(name) AS (SELECT DISTINCT unnest(string_to_array($1, ' '))::name) SELECT
		EXISTS (SELECT FROM pg_proc JOIN called ON proname = name WHERE provolatile = 'v' AND prosrc ~* 'when\s+others'),
		(SELECT coalesce(string_agg(name, ' '), '') FROM called WHERE name IN (SELECT word FROM pg_get_keywords())
			OR EXISTS (SELECT FROM pg_proc WHERE proname = name AND pronamespace = 'pg_catalog'::regnamespace))`,
		strings.Join(names, " ")).Scan(&found, &own)
	if err != nil || found { // A user's function may be named as a keyword is.
		return found, err
	}
	for name := range strings.FieldsSeq(own) {
		builtIn.Store(name, true)
	}
	return false, nil
}

// shield puts every statement behind a savepoint, because any error aborts a
// transaction. The server enforces a deadline, as the driver would drop the connection.
func shield(h sqltx.Hazards) sqltx.Shield {
	const release = "RELEASE idemkit_statement"
	s := sqltx.Shield{Before: "SAVEPOINT idemkit_statement", Keep: release, Undo: "ROLLBACK TO idemkit_statement; " + release}
	if h.ReadOnly {
		s.Before += "; SET LOCAL transaction_read_only = on" // This ends with the savepoint.
	}
	if h.Timeout > 0 {
		s.Before += fmt.Sprint("; SET LOCAL statement_timeout = ", h.Timeout.Milliseconds()+1)
		s.Keep = fmt.Sprint("SET LOCAL statement_timeout = ", serverLimit(h.Limit), "; ", release)
	}
	return s
}

// levels are in order of strength.
var levels = []string{"read uncommitted", "read committed", "repeatable read", "serializable"}

var strengths = map[sql.IsolationLevel]int{
	sql.LevelReadUncommitted: 0, sql.LevelReadCommitted: 1, sql.LevelRepeatableRead: 2, sql.LevelSnapshot: 2, sql.LevelSerializable: 3,
}

func isolate(ctx context.Context, conn sqltx.Conn, level sql.IsolationLevel, fresh bool) error {
	wanted, known := strengths[level]
	if !known {
		return fmt.Errorf("pgstore: PostgreSQL has no isolation level %v", level)
	} else if wanted <= strengths[sql.LevelReadCommitted] {
		return nil // It gives nothing weaker.
	}
	rows, err := conn.QueryContext(ctx, "SHOW transaction_isolation", nil)
	if err != nil {
		return err
	}
	row := make([]driver.Value, 1)
	if err := errors.Join(rows.Next(row), rows.Close()); err != nil {
		return err
	}
	current := fmt.Sprintf("%s", row[0])
	if slices.Index(levels, current) >= wanted {
		return nil
	} else if !fresh {
		return fmt.Errorf("pgstore: cannot give isolation level %v: the request's transaction has begun as %s; "+
			"make this BeginTx before the first write", level, current)
	}
	_, err = conn.ExecContext(ctx, "SET TRANSACTION ISOLATION LEVEL "+levels[wanted], nil)
	return err
}
