package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"sync/atomic"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/idempotency"

	"github.com/idemkit/idemkit/benchmarks/internal/load"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/sqlitestore"
)

const keyHeader = "Idempotency-Key"

// contender is the handler, behind our engine, a peer's middleware or nothing.
type contender struct {
	options
	engine    *core.Engine
	fiberOnly fiber.Handler
	db        *sql.DB
	close     func() error
	runs      atomic.Uint64

	// before, if set, is what the handler does before it answers, and check
	// finds out at the end whether each run did it exactly once.
	before func(ctx context.Context, body []byte) error
	check  func() error
}

func newContender(o options) (*contender, error) {
	c := &contender{options: o, close: func() error { return nil }}
	if o.work != "" && o.middleware != "sqlite" && (o.work != "insert" || o.middleware != "none") {
		return nil, fmt.Errorf("-work %q does not run behind -middleware %q", o.work, o.middleware)
	}
	switch o.middleware {
	case "none":
		if o.work == "insert" {
			return c, c.insertPlainly(o.db)
		}
		return c, nil
	case "in-memory":
		c.fiberOnly = idempotency.New(idempotency.Config{KeyHeader: keyHeader})
		return c, nil
	case "textbook":
		return c, c.useTextbook(o.db)
	case "sqlite":
		return c, c.useSQLite(o.db)
	case "insert-update":
		return c, c.useInsertUpdate(o.db)
	case "postgres":
		return c, c.usePostgres(o.db)
	}
	return nil, fmt.Errorf("-middleware %q is unknown", o.middleware)
}

// useSQLite is idemkit with the store's defaults, so with an fsync before each answer.
func (c *contender) useSQLite(path string) error {
	store, err := sqlitestore.Open(path, sqlitestore.Options{})
	if err != nil {
		return err
	}
	c.db, c.close = store.DB(), store.Close
	config := core.Config{Store: store}
	if c.sealed {
		config.Secrets = [][]byte{make([]byte, 32)}
		rand.Read(config.Secrets[0])
	}
	switch c.work {
	case "":
	case "insert":
		config.Atomic, err = true, c.insertThroughTx()
	case "joined":
		config.Atomic, err = true, c.insertThroughPool(store.JoinedDB())
	case "steps":
		c.takeSteps()
	case "checkout":
		config.Atomic, err = true, c.checkOut()
	default:
		err = fmt.Errorf("-work %q is unknown", c.work)
	}
	if err == nil {
		c.engine, err = core.New(config)
	}
	return err
}

// handle is the handler of every contender.
func (c *contender) handle(ctx context.Context, body []byte) ([]byte, error) {
	if c.before != nil {
		if err := c.before(ctx, body); err != nil {
			return nil, err
		}
	}
	return load.Answer(body, c.runs.Add(1)), nil
}
