package sqlitestore

import (
	"context"
	"database/sql/driver"
	"fmt"
	"time"

	"github.com/idemkit/idemkit/core"
)

// defersForeignKeys reports whether a request has turned defer_foreign_keys on.
// No other request may then share the commit: the pragma would hold for that request
// too, and turning it off would forget the violations that it has deferred.
func (w *writer) defersForeignKeys() (bool, error) {
	if !w.conn.SawDeferForeignKeys { // The pragma is slow to read.
		return false, nil
	}
	on, err := w.pragma("PRAGMA defer_foreign_keys")
	return on != 0, err
}

// findOrphan looks first in the tables that declare a deferred foreign key.
const findOrphan = `WITH tables AS MATERIALIZED (SELECT name FROM sqlite_schema
		WHERE type = 'table' AND sql LIKE '%references%' ORDER BY sql LIKE '%deferred%' DESC)
	SELECT orphan."table", orphan.parent FROM tables CROSS JOIN pragma_foreign_key_check(tables.name) AS orphan LIMIT 1`

// explainRejection adds the tables to the error of a commit that failed on a foreign
// key, since SQLite names none. The transaction must still be open. The search reads
// whole tables while others wait for the writer, so it gives up after a second.
func (w *writer) explainRejection(err error) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if rows, failed := w.conn.QueryContext(ctx, findOrphan, nil); failed == nil {
		defer rows.Close()
		names := make([]driver.Value, 2)
		if rows.Next(names) == nil {
			err = fmt.Errorf("a row of %q refers to a missing row of %q: %w", names[0], names[1], err)
		}
	}
	return fmt.Errorf("%w: %w", core.ErrCommitRejected, err)
}
