package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/idempotency"

	"github.com/idemkit/idemkit/benchmarks/internal/load"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/sqlitestore"
)

const (
	keyHeader      = "Idempotency-Key"
	createContacts = `CREATE TABLE contacts (id INTEGER PRIMARY KEY, body BLOB NOT NULL)`
	insertContact  = `INSERT INTO contacts (body) VALUES (?)`
)

// contender is the handler, behind our engine, a peer's middleware or nothing.
type contender struct {
	engine    *core.Engine
	fiberOnly fiber.Handler
	// insert, if set, is the handler's write to db.
	insert func(ctx context.Context, body []byte) error
	db     *sql.DB
	close  func() error
	runs   atomic.Uint64
}

func newContender(middleware, source string, insert bool) (*contender, error) {
	c := &contender{close: func() error { return nil }}
	if insert && middleware != "textbook" && middleware != "sqlite" {
		return nil, errors.New("-insert needs -middleware textbook or sqlite")
	}
	switch middleware {
	case "none":
		return c, nil
	case "in-memory":
		c.fiberOnly = idempotency.New(idempotency.Config{KeyHeader: keyHeader})
		return c, nil
	case "textbook":
		return c, c.useTextbook(source, insert)
	case "sqlite":
		return c, c.useSQLite(source, insert)
	case "insert-update":
		return c, c.useInsertUpdate(source)
	case "postgres":
		return c, c.usePostgres(source)
	}
	return nil, fmt.Errorf("-middleware %q is unknown", middleware)
}

// useSQLite is idemkit with every default, so with an fsync before each answer.
func (c *contender) useSQLite(path string, insert bool) error {
	store, err := sqlitestore.Open(path, sqlitestore.Options{})
	if err != nil {
		return err
	}
	c.db, c.close = store.DB(), store.Close
	if insert {
		if _, err := c.db.Exec(createContacts); err != nil {
			return err
		}
		c.insert = func(ctx context.Context, body []byte) error {
			tx, err := core.Tx(ctx)
			if err == nil {
				_, err = tx.ExecContext(ctx, insertContact, body)
			}
			return err
		}
	}
	c.engine, err = core.New(core.Config{Store: store, Atomic: insert})
	return err
}

// handle is the handler of every contender.
func (c *contender) handle(ctx context.Context, body []byte) ([]byte, error) {
	if c.insert != nil {
		if err := c.insert(ctx, body); err != nil {
			return nil, err
		}
	}
	return load.Answer(body, c.runs.Add(1)), nil
}

func (c *contender) checkRows(ctx context.Context) error {
	if c.insert == nil {
		return nil
	}
	var rows uint64
	if err := c.db.QueryRowContext(ctx, `SELECT count(*) FROM contacts`).Scan(&rows); err != nil {
		return err
	}
	if runs := c.runs.Load(); rows != runs {
		return fmt.Errorf("%d runs of the handler left %d rows", runs, rows)
	}
	return nil
}
