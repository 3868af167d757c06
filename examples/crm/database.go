package main

import (
	"context"
	"database/sql"
	"strings"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/pgstore"
	"github.com/idemkit/idemkit/sqlitestore"
)

// The schema and every query suit both databases. SQLite numbers $1, $2... in
// the order in which they first appear, so they always appear in order.
const schema = `
	CREATE TABLE IF NOT EXISTS contacts (
		id TEXT PRIMARY KEY, account TEXT NOT NULL, name TEXT NOT NULL, phone TEXT NOT NULL,
		UNIQUE (account, phone));
	CREATE TABLE IF NOT EXISTS files (
		id TEXT PRIMARY KEY, contact TEXT NOT NULL REFERENCES contacts ON DELETE CASCADE,
		name TEXT NOT NULL, content BYTEA NOT NULL);
	CREATE INDEX IF NOT EXISTS files_by_contact ON files (contact);
	CREATE TABLE IF NOT EXISTS usage (account TEXT PRIMARY KEY, paid_writes BIGINT NOT NULL)`

// database holds both the app's tables and the stored responses, which is what
// lets one commit cover the two.
type database interface {
	core.AtomicStore
	JoinedDB() *sql.DB
	Close() error
}

func openDatabase(ctx context.Context, source string) (database, error) {
	if !strings.HasPrefix(source, "postgres://") && !strings.HasPrefix(source, "postgresql://") {
		store, err := sqlitestore.Open(source, sqlitestore.Options{})
		if err == nil {
			_, err = store.DB().ExecContext(ctx, schema)
		}
		return store, err
	}
	pool, err := sql.Open("pgx", source)
	if err != nil {
		return nil, err
	}
	pool.SetMaxOpenConns(16)
	pool.SetMaxIdleConns(16)
	// IF NOT EXISTS alone fails when two processes start together.
	if _, err := pool.ExecContext(ctx, `SELECT pg_advisory_xact_lock(hashtext('crm schema'));`+schema); err != nil {
		return nil, err
	}
	return pgstore.New(ctx, pool, pgstore.Options{})
}
