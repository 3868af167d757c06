package main

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/idemkit/idemkit/core"
)

const insertContact = `INSERT INTO contacts (body) VALUES (?)`

func (c *contender) createContacts() error {
	c.check = c.checkRows
	_, err := c.db.Exec(`CREATE TABLE IF NOT EXISTS contacts (id INTEGER PRIMARY KEY, body BLOB NOT NULL)`)
	return err
}

// checkRows fails unless each run of the handler left one row.
func (c *contender) checkRows() error {
	var count uint64
	if err := c.db.QueryRow(`SELECT count(*) FROM contacts`).Scan(&count); err != nil {
		return err
	}
	if runs := c.runs.Load(); count != runs {
		return fmt.Errorf("%d runs of the handler left %d rows", runs, count)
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
	c.before = insertContactInTx
	return c.createContacts()
}

func insertContactInTx(ctx context.Context, body []byte) error {
	tx, err := core.Tx(ctx)
	if err == nil {
		_, err = tx.ExecContext(ctx, insertContact, body)
	}
	return err
}

// readAndInsert is a data layer that knows nothing of idemkit, and looks before it writes.
func (c *contender) readAndInsert(db *sql.DB) error {
	c.before = func(ctx context.Context, body []byte) error {
		var newest sql.NullInt64
		if err := db.QueryRowContext(ctx, `SELECT max(id) FROM contacts`).Scan(&newest); err != nil {
			return err
		}
		_, err := db.ExecContext(ctx, insertContact, body)
		return err
	}
	return c.createContacts()
}
