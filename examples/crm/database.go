package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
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
	DB() *sql.DB
	Close() error
}

func openDatabase(ctx context.Context, source string) (db database, err error) {
	setup := schema
	if strings.HasPrefix(source, "postgres://") || strings.HasPrefix(source, "postgresql://") {
		db, err = openPostgres(ctx, source)
		// IF NOT EXISTS alone fails when two processes start together.
		setup = `SELECT pg_advisory_xact_lock(hashtext('crm schema'));` + schema
	} else {
		db, err = sqlitestore.Open(source, sqlitestore.Options{})
	}
	if err != nil {
		return nil, err
	}
	if _, err := db.DB().ExecContext(ctx, setup); err != nil {
		return nil, errors.Join(fmt.Errorf("create the tables: %w", err), db.Close())
	}
	return db, nil
}

// postgres is a pgstore that also closes its pool.
type postgres struct{ *pgstore.Store }

func (p postgres) Close() error { return errors.Join(p.Store.Close(), p.DB().Close()) }

func openPostgres(ctx context.Context, url string) (database, error) {
	const connections = 16
	pool, err := sql.Open("pgx", url)
	if err != nil {
		return nil, err
	}
	pool.SetMaxOpenConns(connections)
	pool.SetMaxIdleConns(connections)
	store, err := pgstore.New(ctx, pool, pgstore.Options{})
	if err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	return postgres{store}, nil
}

// violatesUnique reads SQLite's message because its driver's error type exists
// only with cgo, and without cgo sqlitestore.Open should get to explain.
func violatesUnique(err error) bool {
	var pg interface{ SQLState() string }
	if errors.As(err, &pg) {
		return pg.SQLState() == "23505"
	}
	return err != nil && strings.Contains(err.Error(), "UNIQUE constraint failed")
}
