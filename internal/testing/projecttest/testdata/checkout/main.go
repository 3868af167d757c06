// Command checkout runs a Do of two steps on the SQLite driver that its build chose,
// and prints the result and the number of rows.
//
//	checkout FILE KEY [die]
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/sqlitestore"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	key, dies := os.Args[2], len(os.Args) > 3
	store := must(testdb.OpenSQLite(os.Args[1], sqlitestore.Options{}))
	defer store.Close()
	db := store.JoinedDB()
	must(db.Exec(`CREATE TABLE IF NOT EXISTS done (key, step)`))
	engine := must(core.New(core.Config{Store: store, Atomic: true, Lease: time.Second, Wait: time.Minute}))

	// step returns the name of the driver on which it really ran.
	step := func(ctx context.Context, name string) string {
		return must(core.Step(ctx, name, func(ctx context.Context, _ string) (string, error) {
			_, err := db.ExecContext(ctx, `INSERT INTO done VALUES (?, ?)`, key, name)
			return testdb.Driver, err
		}))
	}
	result := must(core.Do(context.Background(), engine, core.Call{Scope: "shop", Key: key}, func(ctx context.Context) (string, error) {
		reserved := step(ctx, "reserve")
		if dies {
			os.Exit(0) // The store stays open, so the step is only in the -wal file.
		}
		return reserved + " " + step(ctx, "charge"), nil
	}))
	var rows int
	must(0, db.QueryRow(`SELECT count(*) FROM done WHERE key = ?`, key).Scan(&rows))
	fmt.Println(result, rows)
}
