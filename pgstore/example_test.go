package pgstore_test

import (
	"context"
	"database/sql"
	"log"
	"os"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/pgstore"
)

func Example() {
	db, err := sql.Open("pgx", os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Panic(err)
	}
	defer db.Close()
	db.SetMaxOpenConns(20)
	db.SetMaxIdleConns(20)

	store, err := pgstore.New(context.Background(), db, pgstore.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer store.Close()

	if _, err := core.New(core.Config{Store: store, Atomic: true}); err != nil {
		log.Panic(err)
	}
}
