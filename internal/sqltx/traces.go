package sqltx

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"slices"

	"github.com/idemkit/idemkit/internal/sqltext"
)

// Traces is what statements may have left on a connection of a pool: a setting, a
// role, a temporary table. Nobody can list all that there is to reset, so a
// connection that a request has left traces on is closed instead.
type Traces struct {
	changed bool
	// calls are the functions that ran, whose sources have yet to be read.
	calls []string
}

// Add notes a query that has been sent.
func (t *Traces) Add(q sqltext.Query) {
	t.changed = t.changed || q.ChangesConnection
	if t.changed {
		return
	}
	for _, name := range q.Calls {
		if !slices.Contains(t.calls, name) {
			t.calls = append(t.calls, name)
		}
	}
}

// Remain reports whether conn has any, or may have.
func (t *Traces) Remain(ctx context.Context, d *Dialect, conn *sql.Conn) bool {
	if !t.changed && len(t.calls) > 0 {
		found, err := askOn(ctx, d, conn, Statement{Text: sqltext.Query{Calls: t.calls}})
		t.changed, t.calls = found.ChangesConnection || err != nil, nil
	}
	return t.changed
}

// Discard closes conn for good, where its Close would return it to the pool.
func Discard(ctx context.Context, d *Dialect, conn *sql.Conn) {
	if d.Server != nil {
		// A pgxpool.Pool behind the *sql.DB would keep the connection, unless it is in a transaction.
		_, _ = conn.ExecContext(ctx, "BEGIN")
	}
	_ = conn.Raw(func(any) error { return driver.ErrBadConn })
}

// askOn is [Dialect.Ask] on a connection of a pool.
func askOn(ctx context.Context, d *Dialect, conn *sql.Conn, st Statement) (found sqltext.Query, err error) {
	err = conn.Raw(func(raw any) (err error) {
		found, err = d.Ask(ctx, raw.(Conn), st)
		return err
	})
	return found, err
}
