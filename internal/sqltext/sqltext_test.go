package sqltext_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/idemkit/idemkit/internal/sqltext"
)

type settings = []sqltext.Setting

var sqliteQueries = map[string]sqltext.Query{
	"-- name: Get :one\nselect ';' /* ; delete */;\n": {Effect: sqltext.Reads},
	"SELECT [a;b], `c;d`; SELECT 2":                   {Effect: sqltext.Reads, Statements: 2},
	"WITH o AS (SELECT 1) SELECT * FROM o":            {Effect: sqltext.MayWrite},
	"WITH o AS (SELECT 1) DELETE FROM t":              {Effect: sqltext.Writes},
	"/* /* */ VACUUM":                                 {Effect: sqltext.Writes},
	"VALUES (1); VALUES (2)":                          {Effect: sqltext.Writes, Statements: 2},
	"INSERT INTO t VALUES ('it''s'); End":             {Effect: sqltext.Controls, Statements: 2},
	"rollback transaction to s":                       {Effect: sqltext.RollsBackTo, Savepoints: []sqltext.Savepoint{{Verb: "rollback", Name: "s"}}},
	"\ufeffCOMMIT":                                    {Effect: sqltext.Controls},
	"SELECT 1;\u00a0\u2003END":                        {Effect: sqltext.Controls, Statements: 2},
	"PRAGMA table_info(t)":                            {Effect: sqltext.MayWrite},
	"PRAGMA foreign_keys":                             {Effect: sqltext.MayWrite},
	"PRAGMA user_version = 3":                         {Effect: sqltext.Writes},
	"ATTACH 'f' AS other":                             {Effect: sqltext.Writes, ChangesConnection: true, Attaches: true},
	`CREATE TABLE IF NOT EXISTS "Temp".t (temp)`:      {Effect: sqltext.Writes, ChangesConnection: true},
	"CREATE TABLE temp (temp)":                        {Effect: sqltext.Writes},

	"CREATE TRIGGER t AFTER INSERT ON o BEGIN SELECT CASE 1 WHEN 1 THEN 2 END; END; SELECT 1": {Effect: sqltext.Writes, Statements: 2},

	"PRAGMA cache_size = -20": {Effect: sqltext.StaysOnPool, ChangesConnection: true, Pragmas: []sqltext.Pragma{{Name: "cache_size", Value: "-20", Tunes: true}}},
	"EXPLAIN QUERY PLAN PRAGMA main.Query_Only('On')": {
		Effect: sqltext.Joins, ChangesConnection: true, Pragmas: []sqltext.Pragma{{Name: "query_only", Value: "on"}},
	},
}

var postgresQueries = map[string]sqltext.Query{
	`SELECT E'\'; commit', $é$ $$; end $é$ /* /* */ ; abort */`: {Effect: sqltext.MayWrite},
	"SELECT 1 -- \r; COMMIT":                          {Effect: sqltext.Controls, Statements: 2},
	`SELECT Place(1), public."Try" (2), place(3)`:     {Effect: sqltext.MayWrite, Calls: []string{"place", "Try"}},
	"WITH o AS (DELETE FROM t) SELECT 1":              {Effect: sqltext.Writes, Calls: []string{"as"}},
	"INSERT INTO s.t (n) SELECT f(1)":                 {Effect: sqltext.Writes, Calls: []string{"f"}},
	"UPDATE t SET role = 1":                           {Effect: sqltext.Writes},
	"SELECT pg_advisory_lock(1)":                      {Effect: sqltext.StaysOnPool, Lock: sqltext.LockAlone},
	"SET CONSTRAINTS ALL DEFERRED":                    {Effect: sqltext.Joins},
	"SET SESSION ROLE r":                              {Effect: sqltext.Joins, ChangesConnection: true},
	"SELECT set_config('a.b', '1', x)":                {Effect: sqltext.Joins, ChangesConnection: true},
	"SELECT 1 INTO TEMP t":                            {Effect: sqltext.Joins, ChangesConnection: true},
	"DECLARE c CURSOR WITH HOLD FOR SELECT 1":         {Effect: sqltext.Joins, ChangesConnection: true},
	"CREATE TEMP TABLE t ON COMMIT DROP AS SELECT 1":  {Effect: sqltext.Writes},
	"DO $$ BEGIN IF x THEN RESET ALL; END IF; END $$": {Effect: sqltext.Joins, ChangesConnection: true},
	"CREATE PROCEDURE p BEGIN ATOMIC SELECT 1; END":   {Effect: sqltext.Writes},

	"SET LOCAL TIME ZONE 'UTC'; SET LOCAL App.Tenant TO 1; SELECT set_config($1, (1)::text, true)": {
		Effect: sqltext.Joins, Statements: 3, Settings: settings{{Name: "timezone"}, {Name: "app.tenant"}, {Name: "$1"}},
	},
}

func TestAQueryIsReadByItsCodeAndNotItsQuotesOrComments(t *testing.T) {
	check := func(read func(string) sqltext.Query, queries map[string]sqltext.Query) {
		for query, want := range queries {
			want.Statements = max(1, want.Statements)
			if got := read(query); !reflect.DeepEqual(got, want) {
				t.Errorf("%s\ngot  %+v\nwant %+v", query, got, want)
			}
		}
	}
	check(sqltext.SQLite, sqliteQueries)
	check(sqltext.Postgres, postgresQueries)
}

func TestAFunctionHidesARefusalOnlyIfItCatchesThatError(t *testing.T) {
	for handler, want := range map[string]bool{
		"WHEN /* x */ OTHERS THEN NULL": true, "WHEN a THEN NULL; WHEN b OR read_only_sql_transaction THEN NULL": true,
		"WHEN SQLSTATE '25000' THEN NULL": true, "WHEN unique_violation THEN RAISE 'when others'": false,
	} {
		if got := sqltext.PostgresFunction("BEGIN NULL; EXCEPTION " + handler + "; END").HidesRefusal; got != want {
			t.Errorf("%s: got %v", handler, got)
		}
	}
}

func TestOnlyVacuumIntoIsABackup(t *testing.T) {
	for query, want := range map[string]bool{
		"/* copy */ vacuum main INTO ?;": true, "VACUUM -- into": false, "VACUUM INTO 'f'; DELETE FROM t": false, "SELECT 'vacuum into'": false,
	} {
		if got := sqltext.IsBackup(query); got != want {
			t.Errorf("%s: got %v", query, got)
		}
	}
}

// No text may crash a reader, change its meaning behind a comment, or escape from a string.
func FuzzRead(f *testing.F) {
	for _, queries := range []map[string]sqltext.Query{sqliteQueries, postgresQueries} {
		for query := range queries {
			f.Add(query)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		sqltext.PostgresFunction(text)
		sqltext.IsBackup(text)
		quoted := "SELECT '" + strings.ReplaceAll(text, "'", "''") + "'"
		for _, read := range []func(string) sqltext.Query{sqltext.SQLite, sqltext.Postgres} {
			if plain, commented := read(text), read("/* ; */"+text); !reflect.DeepEqual(plain, commented) {
				t.Errorf("read %+v, and behind a comment %+v", plain, commented)
			}
			if got := read(quoted); !reflect.DeepEqual(got, read("SELECT 1")) {
				t.Errorf("in a string it was read as %+v", got)
			}
			if got := read(quoted + "; COMMIT"); got.Effect != sqltext.Controls {
				t.Errorf("a COMMIT after it was read as %+v", got)
			}
		}
	})
}
