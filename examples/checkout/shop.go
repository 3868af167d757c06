package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/idemkit/idemkit/core"
)

const schema = `
	CREATE TABLE IF NOT EXISTS stock (item TEXT PRIMARY KEY, cents INTEGER NOT NULL, available INTEGER NOT NULL);
	CREATE TABLE IF NOT EXISTS reservations (id INTEGER PRIMARY KEY AUTOINCREMENT, item TEXT NOT NULL, quantity INTEGER NOT NULL);
	CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, reservation INTEGER NOT NULL, payment TEXT NOT NULL);
	INSERT OR IGNORE INTO stock VALUES ('tea', 450, 1000), ('teapot', 3200, 1)`

type shop struct {
	db     *sql.DB
	charge chargeFunc
}

// reservation is a step's result, so its fields are exported for JSON.
type reservation struct {
	ID, Cents int64
	SoldOut   bool
}

type order struct {
	ID      int64  `json:"id"`
	Cents   int64  `json:"cents"`
	Payment string `json:"payment"`
}

func reserve(ctx context.Context, c cart) (held reservation, err error) {
	tx, err := core.Tx(ctx)
	if err != nil {
		return held, err
	}
	err = tx.QueryRowContext(ctx, `UPDATE stock SET available = available - $1 WHERE item = $2 AND available >= $1
		RETURNING cents * $1`, c.Quantity, c.Item).Scan(&held.Cents)
	if errors.Is(err, sql.ErrNoRows) {
		return reservation{SoldOut: true}, nil
	}
	if err != nil {
		return held, err
	}
	err = tx.QueryRowContext(ctx, `INSERT INTO reservations (item, quantity) VALUES ($1, $2) RETURNING id`,
		c.Item, c.Quantity).Scan(&held.ID)
	return held, err
}

func release(ctx context.Context, held reservation) error {
	tx, err := core.Tx(ctx)
	if err != nil {
		return err
	}
	var item string
	var quantity int
	err = tx.QueryRowContext(ctx, `DELETE FROM reservations WHERE id = $1 RETURNING item, quantity`, held.ID).Scan(&item, &quantity)
	if err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, `UPDATE stock SET available = available + $1 WHERE item = $2`, quantity, item)
	return err
}

func createOrder(ctx context.Context, held reservation, paid payment) (order, error) {
	placed := order{Cents: held.Cents, Payment: paid.ID}
	tx, err := core.Tx(ctx)
	if err != nil {
		return placed, err
	}
	err = tx.QueryRowContext(ctx, `INSERT INTO orders (reservation, payment) VALUES ($1, $2) RETURNING id`,
		held.ID, paid.ID).Scan(&placed.ID)
	return placed, err
}

func (s *shop) showStock(w http.ResponseWriter, r *http.Request) {
	var available []byte
	err := s.db.QueryRowContext(r.Context(), `SELECT json_group_object(item, available) FROM stock`).Scan(&available)
	if !failed(w, err) {
		reply(w, http.StatusOK, json.RawMessage(available))
	}
}
