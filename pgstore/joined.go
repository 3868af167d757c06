package pgstore

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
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
// The first write begins the transaction, and so does a locking read or a BeginTx
// that is not read-only. A joined BeginTx is a savepoint.
//
// Prefer SET LOCAL: after a SET, a temporary table or anything else that would
// outlast the request, the store closes that connection.
//
// It has no connections of its own, so set limits on [Store.DB] and not on this.
// [Store.Close] closes it.
func (s *Store) JoinedDB() *sql.DB { return s.joined }

func (s *Store) openJoined(options Options) *sql.DB {
	return sqltx.OpenJoined(sqltx.Config{
		Pool: s.db, Lender: s.lender, Dialect: &dialect, Logger: cmp.Or(options.Logger, slog.Default()),
		RequireContext: options.RequireContext, CheckReachable: s.checkReachable,
	})
}

var dialect = sqltx.Dialect{Read: sqltext.Postgres, Ask: readFunctions, Bracket: bracket, Server: &sqltx.Server{
	SetIsolation: setIsolation, SaveSettings: saveSettings,
	TryDeferred: "SAVEPOINT idemkit_try; SET CONSTRAINTS ALL IMMEDIATE; ROLLBACK TO idemkit_try; ",
	// No command gives each constraint its initial mode again, so those that start immediate are named.
	RunDeferred: `SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED; DO $$ BEGIN EXECUTE coalesce((
		SELECT 'SET CONSTRAINTS ' || string_agg(format('%s.%I', connamespace::regnamespace, conname), ', ') || ' IMMEDIATE'
		FROM pg_constraint WHERE condeferrable AND NOT condeferred AND has_schema_privilege(connamespace, 'USAGE')), ''); END $$; `,
}}

// builtIn holds the names found to be only PostgreSQL's own keywords and functions.
var builtIn sync.Map

const selectFunctions = `SELECT json_agg(json_build_object('Name', name,
	'BuiltIn', name IN (SELECT word FROM pg_get_keywords()) OR name IN (SELECT proname FROM pg_proc WHERE proname = name AND pronamespace = 11),
	'Functions', (SELECT json_agg(json_build_object('Source', CASE prosrc WHEN '' THEN pg_get_functiondef(oid) ELSE prosrc END,
		 'Volatile', provolatile = 'v'))
		FROM pg_proc WHERE proname = name AND pronamespace <> 11)))::text -- 11 is pg_catalog
	FROM (SELECT value::name AS name FROM json_array_elements_text($1::text::json)) called`

// readFunctions reads the source of each function of the app's that a query calls,
// and of those that they call. One that could hide the refusal of its write counts
// as a write, and one that changes its connection belongs in the request's transaction.
func readFunctions(ctx context.Context, conn sqltx.Conn, st sqltx.Statement) (sqltext.Query, error) {
	q, seen := st.Text, map[string]bool{}
	for len(q.Calls) > 0 {
		names := slices.DeleteFunc(slices.Clone(q.Calls), func(name string) bool {
			_, skip := builtIn.Load(name)
			skip, seen[name] = skip || seen[name], true
			return skip
		})
		q.Calls = nil
		if len(names) == 0 {
			break
		}
		var called []struct {
			Name      string
			BuiltIn   bool
			Functions []struct {
				Source   string
				Volatile bool
			}
		}
		list, _ := json.Marshal(names) // Strings always encode.
		found, err := sqltx.QueryText(ctx, conn, selectFunctions, string(list))
		if err == nil {
			err = json.Unmarshal([]byte(found), &called)
		}
		if err != nil {
			return q, err
		}
		for _, c := range called {
			if c.BuiltIn && c.Functions == nil {
				builtIn.Store(c.Name, true)
			}
			for _, function := range c.Functions {
				f := sqltext.PostgresFunction(function.Source)
				q.Calls = append(q.Calls, f.Calls...)
				q.Effect, q.ChangesConnection = max(q.Effect, f.Effect), q.ChangesConnection || f.ChangesConnection
				if f.HidesRefusal && function.Volatile {
					q.Effect = sqltext.Writes
				}
			}
		}
	}
	return q, nil
}

// bracket puts a statement behind a savepoint, because any error aborts a
// transaction. The server enforces a deadline, as the driver would drop the connection.
func bracket(st sqltx.Statement, timeout time.Duration) sqltx.Bracket {
	for _, setting := range st.Text.Settings {
		if strings.HasPrefix(setting.Name, sqltext.Transaction) && st.In.HasSavepoint() {
			return sqltx.Bracket{} // READ ONLY ends with a savepoint, and that must be the app's own.
		} else if setting.Name == "statement_timeout" || strings.HasPrefix(setting.Name, "$") {
			timeout = 0 // Ending ours would undo it.
		}
	}
	const release = "RELEASE idemkit_statement"
	b := sqltx.Bracket{Before: "SAVEPOINT idemkit_statement", OnSuccess: release, OnFailure: "ROLLBACK TO idemkit_statement; " + release}
	if st.ReadOnly {
		b.Before += "; SET LOCAL transaction_read_only = on" // This ends with the savepoint.
	}
	if timeout > 0 && !st.Text.ChangesConnection {
		// The app's own timeout holds if it is the shorter, and is put back afterwards.
		b.Before += fmt.Sprintf(`; SELECT set_config('statement_timeout', least(%d, nullif(1000 * extract(epoch FROM
			set_config('idemkit.timeout', current_setting('statement_timeout'), true)::interval), 0))::int::text, true)`, timeout.Milliseconds()+1)
		b.OnSuccess = "SELECT set_config('statement_timeout', current_setting('idemkit.timeout'), true); " + release
	}
	return b
}

// saveSettings leaves out the transaction's own characteristics, which a savepoint restores by itself.
func saveSettings(ctx context.Context, conn sqltx.Conn, st sqltx.Statement) (restore string, err error) {
	argument := func(text string) string {
		if n, err := strconv.Atoi(strings.TrimPrefix(text, "$")); err == nil && 0 < n && n <= len(st.Args) {
			return fmt.Sprint(st.Args[n-1].Value)
		}
		return text
	}
	var names []string
	for _, setting := range st.Text.Settings {
		name := argument(setting.Name)
		if !strings.HasPrefix(name, sqltext.Transaction) && (setting.If == "" || argument(setting.If) == "true") {
			names = append(names, name)
		}
	}
	if names == nil {
		return "", nil
	}
	list, _ := json.Marshal(names) // Strings always encode.
	return sqltx.QueryText(ctx, conn, `SELECT coalesce(string_agg(format('SELECT set_config(%L, %L, true); ', name, value), '' ORDER BY n DESC), '')
		FROM json_array_elements_text($1::text::json) WITH ORDINALITY AS asked(name, n), current_setting(name, true) AS value
		WHERE value IS NOT NULL OR name LIKE '%.%'`, string(list))
}

// levels are in order of strength.
var levels = []string{"read uncommitted", "read committed", "repeatable read", "serializable"}

func setIsolation(ctx context.Context, conn sqltx.Conn, level sql.IsolationLevel, fresh bool) error {
	wanted := "serializable"
	if level < sql.LevelRepeatableRead {
		return nil // PostgreSQL gives nothing weaker than read committed.
	} else if level < sql.LevelSerializable {
		wanted = "repeatable read"
	}
	current, err := sqltx.QueryText(ctx, conn, "SHOW transaction_isolation")
	if err != nil || slices.Index(levels, current) >= slices.Index(levels, wanted) {
		return err
	} else if !fresh {
		return fmt.Errorf("pgstore: cannot give isolation level %v: the request's transaction has begun as %s; "+
			"make this BeginTx before the first write", level, current)
	}
	_, err = conn.ExecContext(ctx, "SET TRANSACTION ISOLATION LEVEL "+wanted, nil)
	return err
}
