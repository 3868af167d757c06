package datalayers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/exampletest"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

func TestEachDataLayerCommitsWithItsRequestOrStep(t *testing.T) {
	for name, layer := range layers {
		for store, fresh := range map[string]func(testing.TB) testdb.Database{"sqlite": testdb.SQLite, "postgres": testdb.Postgres} {
			if layer.postgresOnly && store != "postgres" {
				continue
			}
			t.Run(name+" on "+store, func(t *testing.T) {
				t.Parallel()
				database := fresh(t)
				store := database.Open(t)
				id := choose(database.IsPostgres(), "serial", "integer")
				testdb.Exec(t, store.DB(), `CREATE TABLE orders (id `+id+` PRIMARY KEY, item text NOT NULL)`)
				url := serve(t, store, layer.open(t, store.JoinedDB(), database.IsPostgres()))

				for _, c := range []struct {
					why, path, key string
					status, rows   int
					seen           string // by the layer itself
				}{
					{"a 500 leaves no rows", "/request", "a", 500, 0, "2"},
					{"a 201 keeps them", "/request", "a", 201, 2, "2"},
					{"a retry adds none", "/request", "a", 201, 2, "2"},
					{"a step that fails leaves none", "/failing-step", "b", 500, 2, "0"},
					{"a step keeps them, though its request fails", "/step", "c", 500, 4, "4"},
					{"the request resumes after that step", "/step", "c", 201, 4, "4"},
				} {
					request := exampletest.Request{Path: c.path, Key: c.key, Header: map[string]string{"Status": strconv.Itoa(c.status)}}
					response, err := request.Do(t.Context(), http.DefaultTransport, url)
					testdb.Must(t, err)
					rows := testdb.Count(t, store.DB(), `SELECT count(*) FROM `+cmp.Or(layer.table, "orders"))
					if response.Status != c.status || rows != c.rows || response.Body != c.seen {
						t.Fatalf("%s: got status %d, %d rows and %q; want %d, %d and %q",
							c.why, response.Status, rows, response.Body, c.status, c.rows, c.seen)
					}
				}
			})
		}
	}
}

// serve answers with the status that the request asks for, and the rows that write saw.
func serve(t *testing.T, store testdb.Store, write write) (url string) {
	engine, err := core.New(core.Config{Store: store, Atomic: true, Lease: 3 * time.Minute})
	testdb.Must(t, err)
	inStep := func(outcome error) func(context.Context) (int, error) {
		return func(ctx context.Context) (int, error) {
			return core.Step(ctx, "write", func(ctx context.Context, _ string) (int, error) {
				seen, err := write(ctx)
				return seen, cmp.Or(err, outcome)
			})
		}
	}
	routes := map[string]func(context.Context) (int, error){"/request": write, "/step": inStep(nil), "/failing-step": inStep(errUndo)}
	middleware := idemhttp.New(engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})
	server := httptest.NewServer(middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen, err := routes[r.URL.Path](r.Context())
		if err != nil && !errors.Is(err, errUndo) {
			t.Error(err)
		}
		status, _ := strconv.Atoi(r.Header.Get("Status"))
		w.WriteHeader(status)
		fmt.Fprint(w, seen)
	})))
	t.Cleanup(server.Close)
	return server.URL
}
