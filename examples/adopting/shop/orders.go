// Package shop is an ordinary service: a repository, and a handler over it. It
// knows nothing of idemkit, and is the same before and after docs/adopting.md.
package shop

import (
	"context"
	"database/sql"
	"errors"
)

const schema = `
CREATE TABLE IF NOT EXISTS stock (item text PRIMARY KEY, remaining integer NOT NULL);
CREATE TABLE IF NOT EXISTS orders (id integer PRIMARY KEY, item text NOT NULL);
CREATE TABLE IF NOT EXISTS shipments (order_id integer NOT NULL, address text NOT NULL CHECK (address <> ''));
INSERT INTO stock VALUES ('mug', 100) ON CONFLICT DO NOTHING`

var errOutOfStock = errors.New("out of stock")

type orders struct{ db *sql.DB }

func (o orders) place(ctx context.Context, item string) (id int64, err error) {
	tx, err := o.db.BeginTx(ctx, nil)
	if err != nil {
		return 0, err
	}
	defer tx.Rollback() //nolint:errcheck // It fails after a commit.
	err = tx.QueryRow(`UPDATE stock SET remaining = remaining - 1 WHERE item = ? AND remaining > 0 RETURNING item`, item).Scan(&item)
	if errors.Is(err, sql.ErrNoRows) {
		return 0, errOutOfStock
	} else if err != nil {
		return 0, err
	}
	if err := tx.QueryRow(`INSERT INTO orders (item) VALUES (?) RETURNING id`, item).Scan(&id); err != nil {
		return 0, err
	}
	return id, tx.Commit()
}

func (o orders) ship(ctx context.Context, id int64, address string) error {
	_, err := o.db.ExecContext(ctx, `INSERT INTO shipments VALUES (?, ?)`, id, address)
	return err
}
