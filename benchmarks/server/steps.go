package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/idemkit/idemkit/benchmarks/internal/load"
	"github.com/idemkit/idemkit/core"
)

func (c *contender) takeSteps() {
	steps := new(load.Steps)
	c.check = func() error { return steps.Check(c.runs.Load()) }
	c.before = func(ctx context.Context, _ []byte) error {
		return steps.Take(func(name string, work func() int64) (int64, error) {
			return core.Step(ctx, name, func(context.Context, string) (int64, error) { return work(), nil })
		})
	}
}

// runAsJob takes the steps in a job that stores its input and its answer, as a workflow does.
func (c *contender) runAsJob() {
	c.takeSteps()
	c.job = core.NewJob(c.engine, "steps", func(ctx context.Context, body string) (string, error) {
		if err := c.before(ctx, nil); err != nil {
			return "", err
		}
		return string(load.Answer([]byte(body), c.runs.Add(1))), nil
	})
	stop, closeStore := c.startFinish(), c.close
	c.close = func() error { return errors.Join(stop(), closeStore()) }
}

// provider stands in for a payment provider: slow, and charging once for each key.
type provider struct {
	mu      sync.Mutex
	charges map[string]bool
}

func (p *provider) charge(_ context.Context, key string) (string, error) {
	time.Sleep(400 * time.Millisecond)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.charges[key] = true
	return "charge-" + key, nil
}

// checkOut reserves stock in one step, charges a card in another, and writes the order.
func (c *contender) checkOut() error {
	cards := &provider{charges: map[string]bool{}}
	c.before = func(ctx context.Context, cart []byte) error {
		hold, err := core.Step(ctx, "reserve", func(ctx context.Context, _ string) (int64, error) {
			return insertRow(ctx, `INSERT INTO holds (cart) VALUES (?)`, cart)
		})
		if err != nil {
			return err
		}
		charge, err := core.Step(ctx, "charge", cards.charge)
		if err == nil {
			_, err = insertRow(ctx, `INSERT INTO orders (hold, charge) VALUES (?, ?)`, hold, charge)
		}
		return err
	}
	c.check = func() error {
		cards.mu.Lock()
		defer cards.mu.Unlock()
		if runs := c.runs.Load(); uint64(len(cards.charges)) != runs {
			return fmt.Errorf("%d checkouts made %d charges", runs, len(cards.charges))
		}
		return errors.Join(c.checkCount("holds", `SELECT count(*) FROM holds`),
			c.checkCount("orders", `SELECT count(*) FROM orders JOIN holds ON holds.id = hold`))
	}
	_, err := c.db.Exec(`CREATE TABLE holds (id INTEGER PRIMARY KEY, cart BLOB NOT NULL);
		CREATE TABLE orders (id INTEGER PRIMARY KEY, hold INTEGER NOT NULL UNIQUE, charge TEXT NOT NULL UNIQUE)`)
	return err
}

func insertRow(ctx context.Context, query string, args ...any) (id int64, err error) {
	tx, err := core.Tx(ctx)
	if err != nil {
		return 0, err
	}
	result, err := tx.ExecContext(ctx, query, args...)
	if err != nil {
		return 0, err
	}
	return result.LastInsertId()
}
