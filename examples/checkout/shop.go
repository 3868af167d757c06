package main

import (
	"context"
	"database/sql"
	"errors"
	"log"

	"github.com/idemkit/idemkit/core"
)

const schema = `
	CREATE TABLE IF NOT EXISTS stock (item TEXT PRIMARY KEY, cents INTEGER NOT NULL, available INTEGER NOT NULL);
	CREATE TABLE IF NOT EXISTS reservations (id INTEGER PRIMARY KEY AUTOINCREMENT, item TEXT NOT NULL, quantity INTEGER NOT NULL);
	CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, reservation INTEGER NOT NULL, payment TEXT NOT NULL);
	INSERT OR IGNORE INTO stock VALUES ('tea', 450, 1000), ('teapot', 3200, 1)`

const (
	stockAsJSON  = `SELECT json_group_object(item, available) FROM stock`
	ordersAsJSON = `SELECT json_group_array(json_object('id', orders.id, 'item', item, 'quantity', quantity, 'payment', payment))
		FROM orders JOIN reservations ON reservations.id = reservation`
)

type shop struct {
	db     *sql.DB
	charge chargeFunc
	mail   mailFunc

	checkoutJob *core.Job[cart, outcome]
	receiptJob  *core.Job[order, struct{}]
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
	core.AfterCommit(ctx, func(context.Context) { log.Printf("shop: placed order %d, paid by %s", placed.ID, paid.ID) })
	return placed, err
}
