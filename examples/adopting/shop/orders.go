package shop

import (
	"context"
	"database/sql"
	"errors"
)

var errOutOfStock = errors.New("out of stock")

type orders struct{ db *sql.DB }

// take makes three commits, unless something joins them.
func (o orders) take(ctx context.Context, item, country string) (id int64, err error) {
	if err := o.audit("ordering " + item); err != nil {
		return 0, err
	}
	if id, err = o.place(ctx, item); err != nil {
		return 0, err
	}
	return id, o.pack(ctx, id, country)
}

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

func (o orders) pack(ctx context.Context, id int64, country string) error {
	_, err := o.db.ExecContext(ctx, `INSERT INTO parcels VALUES (?, country_code(?), false)`, id, country)
	return err
}

// audit passes no context, so at level 2 it joins the request by its goroutine.
func (o orders) audit(action string) error {
	_, err := o.db.Exec(`INSERT INTO audit VALUES (?)`, action)
	return err
}
