package main

import (
	"context"
	"database/sql"
	"errors"

	"github.com/gofiber/fiber/v2"
	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/pgstore"
)

// openPool gives both PostgreSQL contenders the same pool.
func openPool(url string) (*sql.DB, error) {
	const connections = 32
	db, err := sql.Open("pgx", url)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return db, nil
}

func (c *contender) usePostgres(url string) error {
	db, err := openPool(url)
	if err != nil {
		return err
	}
	store, err := pgstore.New(context.Background(), db, pgstore.Options{})
	if err != nil {
		return err
	}
	c.close = func() error { return errors.Join(store.Close(), db.Close()) }
	c.engine, err = core.New(core.Config{Store: store})
	return err
}

// useInsertUpdate makes the two writes that any middleware needs and nothing
// else: it cannot even replay. pgx prepares and caches the statements.
func (c *contender) useInsertUpdate(url string) error {
	db, err := openPool(url)
	if err != nil {
		return err
	}
	c.close = db.Close
	c.fiberOnly = func(ctx *fiber.Ctx) error {
		scope, key, fingerprint := identify(ctx)
		if _, err := db.Exec(`INSERT INTO keys (scope, key, fingerprint) VALUES ($1, $2, $3)`, scope, key, fingerprint); err != nil {
			return err
		}
		if err := ctx.Next(); err != nil {
			return err
		}
		_, err := db.Exec(`UPDATE keys SET body = $1 WHERE scope = $2 AND key = $3`, ctx.Response().Body(), scope, key)
		return err
	}
	_, err = db.Exec(`CREATE TABLE keys (scope BYTEA, key TEXT COLLATE "C", fingerprint BYTEA NOT NULL, body BYTEA, PRIMARY KEY (scope, key))`)
	return err
}
