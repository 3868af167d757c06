package main

import (
	"context"
	"net/http"

	"github.com/idemkit/idemkit/core"
)

type usage struct {
	PaidWrites int64 `json:"paid_writes"`
}

// paid charges for a write that succeeds. It runs inside the idempotency
// middleware, so a replay is free, and in the write's own transaction.
func paid(write handler) handler {
	return func(ctx context.Context, c call) (reply, error) {
		r, err := write(ctx, c)
		if err != nil {
			return r, err
		}
		tx, err := core.Tx(ctx)
		if err != nil {
			return r, err
		}
		_, err = tx.ExecContext(ctx, `INSERT INTO usage (account, paid_writes) VALUES ($1, 1)
			ON CONFLICT (account) DO UPDATE SET paid_writes = usage.paid_writes + 1`, c.account)
		return r, err
	}
}

func (a *api) showUsage(ctx context.Context, c call) (reply, error) {
	var u usage
	err := a.db.QueryRowContext(ctx, `SELECT coalesce(max(paid_writes), 0) FROM usage WHERE account = $1`, c.account).Scan(&u.PaidWrites)
	return jsonReply(http.StatusOK, u), err
}
