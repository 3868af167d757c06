package core_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// setup is one of the three stores in one mode, for the tests of steps, Do and secrets.
type setup struct {
	*testing.T
	config core.Config
	engine *core.Engine
	// sql and database are zero on memstore.
	sql      testdb.Store
	database testdb.Database
}

type setups map[string]struct {
	fresh  func(testing.TB) testdb.Database
	atomic bool
}

var (
	atomicSetups = setups{"sqlite atomic": {testdb.SQLite, true}, "postgres atomic": {testdb.Postgres, true}}
	sqlSetups    = setups{"sqlite": {testdb.SQLite, false}, "postgres atomic": {testdb.Postgres, true}}
	allSetups    = setups{
		"memory": {}, "sqlite": {testdb.SQLite, false}, "postgres": {testdb.Postgres, false},
		"sqlite atomic": {testdb.SQLite, true}, "postgres atomic": {testdb.Postgres, true},
	}
)

// run gives each setup one database, on which the cases run in turn. Each case
// has a scope of its own, and starts with no rows.
func (all setups) run(t *testing.T, cases map[string]func(setup)) {
	t.Parallel()
	for name, kind := range all {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := setup{config: core.Config{Store: memstore.New(), Atomic: kind.atomic}}
			if kind.fresh != nil {
				s.database = kind.fresh(t)
				s.sql = s.database.Open(t)
				s.config.Store = s.sql
				testdb.Exec(t, s.sql.DB(), `CREATE TABLE ledger (scope text)`)
			}
			for name, test := range cases {
				t.Run(name, func(t *testing.T) {
					s.T = t
					test(s.with(func(*core.Config) {}))
				})
			}
		})
	}
}

// with returns another engine on the same store.
func (s setup) with(edit func(*core.Config)) setup {
	edit(&s.config)
	s.engine = newEngine(s.T, s.config)
	return s
}

func (s setup) call(key string) core.Call { return core.Call{Scope: s.Name(), Key: key} }

type work func(context.Context) (string, error)

func (s setup) do(key string, fn work) (string, error) {
	return core.Do(s.Context(), s.engine, s.call(key), fn)
}

func (s setup) gives(want, key string, fn work) {
	s.Helper()
	if got, err := s.do(key, fn); got != want || err != nil {
		s.Fatalf("key %q gave %.100q, %v; want %.100q", key, got, err, want)
	}
}

func (s setup) fails(want error, key string, fn work) {
	s.Helper()
	_, err := s.do(key, fn)
	is(s, err, want)
}

// never is work that must not run.
func (s setup) never(context.Context) (string, error) {
	s.Error("it ran")
	return "", nil
}

// write adds a row in the transaction of ctx, in atomic mode.
func (s setup) write(ctx context.Context) {
	s.Helper()
	if s.config.Atomic {
		tx, err := core.Tx(ctx)
		testdb.Must(s, err)
		testdb.Exec(s, tx, `INSERT INTO ledger VALUES ($1)`, s.Name())
	}
}

func (s setup) holds(rows int) {
	s.Helper()
	if s.config.Atomic {
		equal(s, "rows", testdb.Count(s, s.sql.DB(), `SELECT count(*) FROM ledger WHERE scope = $1`, s.Name()), rows)
	}
}

var errWork = errors.New("the work failed")

func returning(result string) work {
	return func(context.Context) (string, error) { return result, nil }
}

func failing(context.Context) (string, error) { return "", errWork }

func is(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %.300s, want %.300s", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

func panics(t testing.TB, f func()) {
	t.Helper()
	defer func() { equal(t, "the panic", fmt.Sprint(recover()), "on purpose") }()
	f()
}
