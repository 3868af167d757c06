package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"log/slog"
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
	// job, if set, makes the answer in the handler's place.
	job *core.Job[string, string]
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
	case "append":
		return c, c.useAppendLog(o.db)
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
	store, err := c.openStore(path)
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
	case "", "job":
	case "queue":
		config.Atomic = true
		if c.queue > 0 { // It would warn that this process never runs Finish.
			slog.SetLogLoggerLevel(slog.LevelError)
		}
	case "insert":
		config.Atomic, err = true, c.insertThroughTx()
	case "read-insert":
		config.Atomic, err = true, c.readAndInsert(store.JoinedDB())
	case "steps":
		c.takeSteps()
	default:
		err = fmt.Errorf("-work %q is unknown", c.work)
	}
	if err == nil {
		c.engine, err = core.New(config)
	}
	if err == nil && c.work == "job" {
		c.runAsJob()
	}
	return err
}

func (c *contender) openStore(path string) (*sqlitestore.Store, error) {
	if c.driver == "" {
		return sqlitestore.Open(path, sqlitestore.Options{})
	}
	return sqlitestore.OpenDriver(c.driver, path+"?_pragma=foreign_keys(1)", sqlitestore.Options{}) // as Open has them
}

// handle is the handler of every contender.
func (c *contender) handle(ctx context.Context, body []byte) ([]byte, error) {
	if c.job != nil {
		answer, err := c.job.Run(ctx, string(body))
		return []byte(answer), err
	}
	if c.before != nil {
		if err := c.before(ctx, body); err != nil {
			return nil, err
		}
	}
	return load.Answer(body, c.runs.Add(1)), nil
}
