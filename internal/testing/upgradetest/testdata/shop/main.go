// Command shop is an app that is built against a release: with the tag steps from the
// second on, and jobs from the third. It fills the database that it is given, prints
// its URL, and serves until its input ends.
package main

import (
	"context"
	"database/sql"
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

const century = 100 * 365 * 24 * time.Hour

var (
	ctx   = context.Background()
	store interface {
		core.Store
		DB() *sql.DB
		Admin() core.Admin
		Close() error
	}
	// The files for later releases add to these.
	fills    []func()
	operates []func()
	// newWork returns what a handler on this engine does for a key.
	newWork = func(*core.Engine) func(ctx context.Context, key string) (string, error) {
		return func(context.Context, string) (string, error) { return "old", nil }
	}
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	if db := os.Args[1]; strings.HasPrefix(db, "postgres://") {
		store = must(pgstore.New(ctx, must(sql.Open("pgx", db)), pgstore.Options{}))
	} else {
		store = must(sqlitestore.Open(db, sqlitestore.Options{}))
	}
	must(store.DB().Exec(`CREATE TABLE calls (key text, what text, downstream text)`))
	orders := newHandler(core.Config{})
	post(orders, "ana", "done")
	post(orders, "ana", "fólded, fólded")
	post(orders, "gone", "purged")
	go post(orders, "ana", "interrupted")
	<-hanging
	for _, fill := range fills {
		fill()
	}
	must(store.Admin().Purge(ctx, core.HashScope("gone")))

	mux := http.NewServeMux()
	mux.Handle("/orders", orders)
	mux.HandleFunc("/operate", operate)
	fmt.Println(httptest.NewServer(mux).URL)
	must(io.Copy(io.Discard, os.Stdin))
	_ = store.Close()
}

var hanging, goOn, wentOn = make(chan struct{}), make(chan struct{}), make(chan struct{})

// operate lets the interrupted request end, and then tries all that an operator can do to a record.
func operate(http.ResponseWriter, *http.Request) {
	close(goOn)
	<-wentOn
	_, _ = store.Admin().Purge(ctx, core.HashScope("ana"))
	_ = store.Admin().Release(ctx, core.ID{Scope: core.HashScope("ana"), Key: "done"}, true)
	for _, operate := range operates {
		operate()
	}
}

func newEngine(config core.Config) *core.Engine {
	config.Store, config.Lease, config.Policy.Retention = store, time.Second, century
	return must(core.New(config))
}

func newHandler(config core.Config) http.Handler {
	engine := newEngine(config)
	work := newWork(engine)
	return idemhttp.New(engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		key := r.Header.Get("Idempotency-Key")
		note(key, "handler", "")
		if key == "interrupted" {
			close(hanging)
			<-goOn
		}
		answer, err := work(r.Context(), key)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, answer)
	}))
}

// note leaves a trace of each call, by which a later release is judged.
func note(key, what, downstream string) {
	must(store.DB().Exec(`INSERT INTO calls VALUES ($1, $2, $3)`, key, what, downstream))
}

func post(handler http.Handler, caller, key string) {
	r := httptest.NewRequest(http.MethodPost, "/orders?b=2&a=1", strings.NewReader(`{"item": "é"}`))
	r.Header = http.Header{"Authorization": {caller}, "Idempotency-Key": {key}, "Content-Type": {"application/json"}}
	handler.ServeHTTP(httptest.NewRecorder(), r)
	if key == "interrupted" {
		close(wentOn)
	}
}
