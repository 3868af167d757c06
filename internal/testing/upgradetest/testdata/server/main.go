// Command server is an app that is built against a release. It takes a
// database, prints its URL, and serves until its input ends.
package main

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/pgstore"
	"github.com/idemkit/idemkit/sqlitestore"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	config := core.Config{Atomic: true}
	flag.DurationVar(&config.Lease, "lease", time.Minute, "")
	flag.DurationVar(&config.Policy.Retention, "retention", time.Hour, "")
	addFlags(&config)
	flag.Parse()
	var store interface {
		core.Store
		DB() *sql.DB
		Close() error
	}
	if db := flag.Arg(0); strings.HasPrefix(db, "postgres://") {
		store = must(pgstore.New(context.Background(), must(sql.Open("pgx", db)), pgstore.Options{}))
	} else {
		store = must(sqlitestore.Open(db, sqlitestore.Options{}))
	}
	defer store.Close()
	must(store.DB().Exec(`CREATE TABLE IF NOT EXISTS runs (key text)`))
	config.Store = store
	engine := must(core.New(config))
	server := httptest.NewServer(addRoutes(engine, idemhttp.New(engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})(http.HandlerFunc(run))))
	defer server.Close()
	fmt.Println(server.URL)
	must(io.Copy(io.Discard, os.Stdin))
}

func run(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Then") == "die" {
		os.Exit(0)
	}
	prepared := prepare(r.Context())
	if r.Header.Get("Then") == "fail" {
		http.Error(w, "failed: <nil>"+prepared, http.StatusBadGateway)
		return
	}
	recordRun(r.Context(), r.Header.Get("Idempotency-Key"))
	w.WriteHeader(http.StatusCreated)
	fmt.Fprint(w, "by the old server", prepared)
}

func recordRun(ctx context.Context, key string) {
	must(must(core.Tx(ctx)).ExecContext(ctx, `INSERT INTO runs VALUES ($1)`, key))
}
