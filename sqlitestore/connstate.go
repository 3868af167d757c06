package sqlitestore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/idemkit/idemkit/internal/sqltext"
	"github.com/idemkit/idemkit/internal/sqltx"
)

var errAttach = errors.New("sqlitestore: ATTACH and DETACH would reach the requests that share this one's connection: " +
	"attach in the driver's hook for new connections, or use a sql.Conn under core.Outside")

// connState is what a request has changed on the writer's connection, which the
// store and every other request use too. It undoes each change when the request
// ends, and refuses one that it could not undo.
type connState struct {
	conn sqltx.Conn
	undo []func() error
}

// restorable are the pragmas that hold inside a transaction, and can be put back.
var restorable = []string{
	"analysis_limit", "automatic_index", "busy_timeout", "cache_size", "cache_spill", "case_sensitive_like", "cell_size_check",
	"ignore_check_constraints", "journal_size_limit", "legacy_alter_table", "mmap_size", "query_only", "recursive_triggers",
	"reverse_unordered_selects", "secure_delete", "threads", "trusted_schema", "wal_autocheckpoint",
}

// save comes before a query that changes the connection.
func (c *connState) save(q sqltext.Query) error {
	if q.Attaches {
		return errAttach
	}
	for _, pragma := range q.Pragmas {
		if err := c.savePragma(pragma); err != nil {
			return err
		}
	}
	if q.Effect < sqltext.Writes {
		return nil
	}
	return c.saveTemporary()
}

func (c *connState) savePragma(pragma sqltext.Pragma) error {
	before, same := readPragma(c.conn, pragma)
	switch {
	case same:
		return nil
	case before == "" || !slices.Contains(restorable, pragma.Name):
		return fmt.Errorf("sqlitestore: PRAGMA %q cannot change inside the transaction of a request, step or Do: "+
			"put it in the DSN or Options.Pragmas, or use a sql.Conn under core.Outside", pragma.Name)
	}
	c.undo = append(c.undo, func() error { return c.exec("PRAGMA " + pragma.Name + " = " + before) })
	return nil
}

// readPragma returns the value that a pragma has on conn, or "" if that cannot be
// read, and whether it is the one asked for.
func readPragma(conn sqltx.Conn, pragma sqltext.Pragma) (value string, same bool) {
	query := `PRAGMA "` + strings.ReplaceAll(pragma.Name, `"`, `""`) + `"`
	if pragma.Name == "case_sensitive_like" { // It alone cannot be read back.
		query = `SELECT 'a' NOT LIKE 'A'`
	}
	value, err := sqltx.QueryText(context.Background(), conn, query)
	return value, err == nil && strings.EqualFold(value, cmp.Or(booleans[pragma.Value], pragma.Value))
}

// dropIdlePragmas returns q without the pragmas that would change nothing on conn.
// If the rest only tune, q need not begin the request's transaction.
func dropIdlePragmas(conn sqltx.Conn, q sqltext.Query) sqltext.Query {
	if len(q.Pragmas) != q.Statements {
		return q
	}
	q.Pragmas = slices.DeleteFunc(slices.Clone(q.Pragmas), func(pragma sqltext.Pragma) bool {
		_, same := readPragma(conn, pragma)
		return same
	})
	if !slices.ContainsFunc(q.Pragmas, func(pragma sqltext.Pragma) bool { return !pragma.Tunes }) {
		q.Effect, q.ChangesConnection = sqltext.StaysOnPool, len(q.Pragmas) > 0
	}
	return q
}

var booleans = map[string]string{"on": "1", "true": "1", "yes": "1", "off": "0", "false": "0", "no": "0"}

// saveTemporary arranges to drop the temporary tables, views, indexes and triggers
// that are made from here on. Those of the app's hook for new connections stay.
func (c *connState) saveTemporary() error {
	before, err := sqltx.QueryText(context.Background(), c.conn, `SELECT json_group_array(name) FROM temp.sqlite_schema`)
	if err != nil {
		return err
	}
	c.undo = append(c.undo, func() error {
		drops, err := sqltx.QueryText(context.Background(), c.conn, `
			SELECT coalesce(group_concat(printf('DROP %s IF EXISTS temp."%w";', type, name), ''), '')
			FROM (SELECT type, name FROM temp.sqlite_schema ORDER BY rowid DESC LIMIT -1) -- a table before the one that it refers to
			WHERE name NOT IN (SELECT value FROM json_each(?)) AND name NOT GLOB 'sqlite_*'`, before)
		if err != nil || drops == "" {
			return err
		}
		return c.exec(drops)
	})
	return nil
}

func (c *connState) exec(query string) error {
	_, err := c.conn.ExecContext(context.Background(), query, nil)
	return err
}

// restore undoes the changes, the latest first.
func (c *connState) restore() (err error) {
	for _, undo := range slices.Backward(c.undo) {
		err = errors.Join(err, undo())
	}
	return err
}
