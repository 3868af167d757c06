package pgxtx_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/pgstore"
	"github.com/idemkit/idemkit/pgstore/pgxtx"
)

func Example() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, "postgres://localhost/shop")
	if err != nil {
		panic(err)
	}
	defer pool.Close()
	store, err := pgstore.New(ctx, stdlib.OpenDBFromPool(pool), pgstore.Options{})
	if err != nil {
		panic(err)
	}
	defer store.Close()
	engine, err := core.New(core.Config{Store: store, Atomic: true})
	if err != nil {
		panic(err)
	}

	// The rows commit with the key, so a second delivery of this file adds none.
	fmt.Println(core.Do(ctx, engine, core.Call{Scope: "imports", Key: "march.csv"}, func(ctx context.Context) (int64, error) {
		tx, err := pgxtx.From(ctx)
		if err != nil {
			return 0, err
		}
		return tx.CopyFrom(ctx, pgx.Identifier{"orders"}, []string{"item"}, pgx.CopyFromRows([][]any{{"mug"}, {"pen"}}))
	}))
}

func ExampleFrom_worker() {
	if _, err := pgxtx.From(context.Background()); errors.Is(err, core.ErrNoRequest) {
		fmt.Println("no request: use the pool")
	}
	// Output: no request: use the pool
}
