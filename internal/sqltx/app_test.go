package sqltx_test

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/internal/txctx"
)

const (
	insertOrder = `INSERT INTO orders (n) VALUES ($1)`
	countOrders = `SELECT count(*) FROM orders`
)

// app is an atomic engine, and a data layer on its store's JoinedDB.
type app struct {
	t        *testing.T
	database testdb.Database
	store    testdb.Store
	db       *sql.DB
	engine   *core.Engine
}

func inEachApp(t *testing.T, test func(*testing.T, app)) {
	testdb.Each(t, func(t *testing.T, database testdb.Database) { test(t, newApp(t, database, database.Open(t))) })
}

func onPostgres(t *testing.T) app {
	t.Parallel()
	database := testdb.Postgres(t)
	return newApp(t, database, database.Open(t))
}

func onSQLite(t *testing.T) app {
	t.Parallel()
	database := testdb.SQLite(t)
	return newApp(t, database, database.Open(t))
}

func newApp(t *testing.T, database testdb.Database, store testdb.Store) app {
	testdb.Exec(t, store.DB(), `CREATE TABLE orders (n integer NOT NULL UNIQUE)`)
	return app{t: t, database: database, store: store, db: store.JoinedDB()}.with(func(*core.Config) {})
}

// with returns the app behind another engine.
func (a app) with(change func(*core.Config)) app {
	config := core.Config{Store: a.store, Atomic: true, Lease: 3 * time.Minute, Logger: slog.New(slog.DiscardHandler)}
	change(&config)
	engine, err := core.New(config)
	testdb.Must(a.t, err)
	a.engine = engine
	return a
}

// post runs a handler, which returns its status, and returns the status that the client gets.
func (a app) post(key string, handler func(context.Context) int) int {
	middleware := idemhttp.New(a.engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})
	request, response := httptest.NewRequestWithContext(a.t.Context(), http.MethodPost, "/", nil), httptest.NewRecorder()
	if request.Header.Set("Authorization", "Bearer demo"); key != "" {
		request.Header.Set("Idempotency-Key", key)
	}
	middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(handler(r.Context()))
	})).ServeHTTP(response, request)
	return response.Code
}

// answer runs work in a request with no key, which ends with status.
func (a app) answer(status int, work func(context.Context)) {
	a.t.Helper()
	if got := a.post("", func(ctx context.Context) int { work(ctx); return status }); got != status {
		a.t.Fatalf("the client got %d, want %d", got, status)
	}
}

// joins checks that work leaves nothing behind a 500, and these orders behind a 201.
func (a app) joins(work func(context.Context), orders ...int) {
	a.t.Helper()
	a.answer(http.StatusInternalServerError, work)
	a.has()
	a.answer(http.StatusCreated, work)
	a.has(orders...)
	testdb.Exec(a.t, a.store.DB(), `DELETE FROM orders`)
}

// has checks the committed orders.
func (a app) has(want ...int) {
	a.t.Helper()
	rows, err := a.store.DB().Query(`SELECT n FROM orders ORDER BY n`)
	testdb.Must(a.t, err)
	if got := a.collect(rows); !slices.Equal(got, want) {
		a.t.Fatalf("the orders are %v, want %v", got, want)
	}
}

func (a app) collect(rows *sql.Rows) (numbers []int) {
	a.t.Helper()
	for rows.Next() {
		var n int
		testdb.Must(a.t, rows.Scan(&n))
		numbers = append(numbers, n)
	}
	testdb.Must(a.t, errors.Join(rows.Err(), rows.Close()))
	return numbers
}

func insert(ctx context.Context, db core.DBTX, n int) error {
	_, err := db.ExecContext(ctx, insertOrder, n)
	return err
}

func (a app) insert(ctx context.Context, db core.DBTX, n int) {
	a.t.Helper()
	testdb.Must(a.t, insert(ctx, db, n))
}

func (a app) exec(ctx context.Context, db core.DBTX, query string) {
	a.t.Helper()
	_, err := db.ExecContext(ctx, query)
	testdb.Must(a.t, err)
}

// sees checks how many orders db can read under ctx.
func (a app) sees(ctx context.Context, db core.DBTX, want int) {
	a.t.Helper()
	var got int
	testdb.Must(a.t, db.QueryRowContext(ctx, countOrders).Scan(&got))
	if got != want {
		a.t.Fatalf("read %d orders, want %d", got, want)
	}
}

func (a app) begin(ctx context.Context, options *sql.TxOptions) *sql.Tx {
	a.t.Helper()
	tx, err := a.db.BeginTx(ctx, options)
	testdb.Must(a.t, err)
	return tx
}

func (a app) coreTx(ctx context.Context) core.DBTX {
	a.t.Helper()
	tx, err := core.Tx(ctx)
	testdb.Must(a.t, err)
	return tx
}

// elsewhere runs fn on a goroutine of its own, and waits for it.
func elsewhere(fn func()) {
	var started sync.WaitGroup
	started.Go(fn)
	started.Wait()
}

// begun reports whether the request's transaction is open.
func begun(ctx context.Context) bool {
	phase, _ := txctx.From(ctx).Transaction(ctx)
	return phase == txctx.Open
}
