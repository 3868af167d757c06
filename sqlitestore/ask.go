package sqlitestore

import (
	"context"

	"github.com/idemkit/idemkit/internal/sqltext"
	"github.com/idemkit/idemkit/internal/sqltx"
)

// ask compiles a query, after which SQLite knows whether it writes.
func ask(ctx context.Context, conn sqltx.Conn, query string) (sqltext.Effect, error) {
	prepared, err := conn.PrepareContext(ctx, query)
	if err != nil {
		return 0, err
	}
	defer prepared.Close()
	if prepared.(stmt).Readonly() {
		return sqltext.Reads, nil
	}
	return sqltext.Writes, nil
}
