package main

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/idemkit/idemkit/core"
)

const insertContact = `INSERT INTO contacts (body) VALUES (?)`

func (c *contender) createContacts() error {
	c.check = func() error { return c.checkCount("rows", `SELECT count(*) FROM contacts`) }
	_, err := c.db.Exec(`CREATE TABLE IF NOT EXISTS contacts (id INTEGER PRIMARY KEY, body BLOB NOT NULL)`)
	return err
}

// checkCount fails unless query counts one for each run of the handler.
func (c *contender) checkCount(what, query string) error {
	var count uint64
	if err := c.db.QueryRow(query).Scan(&count); err != nil {
		return err
	}
	if runs := c.runs.Load(); count != runs {
		return fmt.Errorf("%d runs of the handler left %d %s", runs, count, what)
	}
	return nil
}

// insertPlainly is the app with no idempotency: one prepared, synced insert.
func (c *contender) insertPlainly(path string) error {
	if err := c.openPlain(path); err != nil {
		return err
	}
	if err := c.createContacts(); err != nil {
		return err
	}
	stmt, err := c.db.Prepare(insertContact)
	c.before = func(ctx context.Context, body []byte) error {
		_, err := stmt.ExecContext(ctx, body)
		return err
	}
	return err
}

func (c *contender) insertThroughTx() error {
	c.before = func(ctx context.Context, body []byte) error {
		tx, err := core.Tx(ctx)
		if err == nil {
			_, err = tx.ExecContext(ctx, insertContact, body)
		}
		return err
	}
	return c.createContacts()
}

// insertThroughPool is a data layer that knows nothing of idemkit.
func (c *contender) insertThroughPool(db *sql.DB) error {
	c.before = func(ctx context.Context, body []byte) error {
		_, err := db.ExecContext(ctx, insertContact, body)
		return err
	}
	return c.createContacts()
}
