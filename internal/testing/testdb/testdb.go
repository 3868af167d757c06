// Package testdb lets one test run on both SQL stores.
package testdb

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/pgtest"
	"github.com/idemkit/idemkit/pgstore"
	"github.com/idemkit/idemkit/sqlitestore"
)

// Store is what both SQL stores offer.
type Store interface {
	core.AtomicStore
	core.KeyStore
	DB() *sql.DB
	JoinedDB() *sql.DB
	Ready(context.Context) error
	Admin() core.Admin
	Close() error
}

// Database is a SQLite path or a PostgreSQL URL.
type Database string

// SQLite returns a file that does not exist yet.
func SQLite(t testing.TB) Database { return Database(filepath.Join(t.TempDir(), "test.db")) }

// Postgres returns an empty database.
func Postgres(t testing.TB) Database { return Database(pgtest.URL(t)) }

// Each runs test on a new database of each kind, in parallel.
func Each(t *testing.T, test func(*testing.T, Database)) {
	t.Parallel()
	for name, fresh := range map[string]func(testing.TB) Database{"sqlite": SQLite, "postgres": Postgres} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, fresh(t))
		})
	}
}

// IsPostgres tells the two kinds apart.
func (d Database) IsPostgres() bool { return strings.HasPrefix(string(d), "postgres://") }

// Connect opens the store, as one more process would.
func (d Database) Connect() (Store, error) { return d.connect(false) }

func (d Database) connect(operator bool) (Store, error) {
	if !d.IsPostgres() {
		return OpenSQLite(string(d), sqlitestore.Options{Operator: operator})
	}
	db, err := sql.Open("pgx", string(d))
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(8)
	db.SetMaxIdleConns(8)
	store, err := pgstore.New(context.Background(), db, pgstore.Options{Operator: operator})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return ownsPool{store}, nil
}

type ownsPool struct{ *pgstore.Store }

func (s ownsPool) Close() error { return errors.Join(s.Store.Close(), s.DB().Close()) }

// Open is Connect for the length of a test.
func (d Database) Open(t testing.TB) Store {
	t.Helper()
	return d.open(t, false)
}

// OpenAsOperator is Open with Options.Operator: it creates and sweeps nothing.
func (d Database) OpenAsOperator(t testing.TB) Store {
	t.Helper()
	return d.open(t, true)
}

func (d Database) open(t testing.TB, operator bool) Store {
	t.Helper()
	store, err := d.connect(operator)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := store.Close(); err != nil {
			t.Errorf("close the store: %v", err)
		}
	})
	return store
}

// NewClaim returns a claim on key, with a new owner, that outlasts any test.
func NewClaim(key string) core.Claim {
	return core.Claim{
		ID: core.ID{Scope: core.HashScope("caller"), Key: key}, Fingerprint: sha256.Sum256([]byte(key)),
		Owner: rand.Int64() | 1, Lease: time.Hour, Retention: time.Hour,
	}
}

// Expect fails the test unless claiming c finds want.
func Expect(t testing.TB, store core.Store, c core.Claim, want core.State) core.Record {
	t.Helper()
	record, err := store.Claim(context.Background(), c)
	if err != nil || record.State != want {
		t.Fatalf("claim %q: got %q, %v; want %q", c.ID.Key, record.State, err, want)
	}
	return record
}

// Finish claims c and saves response.
func Finish(t testing.TB, store core.Store, c core.Claim, response []byte) {
	t.Helper()
	Expect(t, store, c, core.Claimed)
	Must(t, store.Save(context.Background(), c, response))
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Names fails the test unless err mentions cause.
func Names(t testing.TB, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Fatalf("got error %v, want one that says %q", err, cause)
	}
}

// Exec runs a statement that must succeed.
func Exec(t testing.TB, db core.DBTX, query string, args ...any) {
	t.Helper()
	_, err := db.ExecContext(context.Background(), query, args...)
	Must(t, err)
}

// Count runs a query for one number.
func Count(t testing.TB, db core.DBTX, query string, args ...any) (n int) {
	t.Helper()
	Must(t, db.QueryRowContext(context.Background(), query, args...).Scan(&n))
	return n
}

// Begin starts a transaction that must begin.
func Begin(t testing.TB, store core.AtomicStore, timeout time.Duration) core.Transaction {
	t.Helper()
	tx, err := store.Begin(context.Background(), timeout)
	Must(t, err)
	return tx
}

// Eventually polls for what another goroutine or process brings about.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
