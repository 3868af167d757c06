//go:build unix

package crashtest

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/idemkit/idemkit/internal/testhook"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/pgstore"
	"github.com/idemkit/idemkit/sqlitestore"
)

const roleVariable = "IDEMKIT_TEST_CHILD"

// role is what a child is to do.
type role struct {
	DB                               testdb.Database
	Lease                            time.Duration
	Atomic, RerunAbandoned, SkipSync bool
	// The child sends itself SIGKILL at DieAt, and SIGSTOP when it first reaches StallAt.
	DieAt, StallAt testhook.Point
	// Unjoined hands the data layer the store's DB() in place of its JoinedDB().
	Unjoined bool
	// OnlyLooks makes a withdrawal say "cancelled" of an unknown key, and write nothing.
	OnlyLooks bool
	// Provider, if set, is the URL at which each request charges a card, as a checkout.
	Provider     string
	WithoutSteps bool
	// AsJob makes the checkout a job, which the child finishes unless WithoutFinish is set.
	// A request to plainPath is then an order with no checkout.
	AsJob, WithoutFinish bool
	// Seed, if set, makes it a racer of the linearizability check, not a server.
	Seed uint64
}

// Insert adds a row to a table whose columns are key and receipt, in the
// transaction of ctx's request or step.
type Insert func(ctx context.Context, table, key, receipt string) error

// DataLayer prepares what an atomic server writes through.
type DataLayer func(testdb.Database, testdb.Store) (Insert, error)

// Main is the TestMain of a package that starts children. It runs the tests or,
// in a child, a server that writes through layer.
func Main(m *testing.M, layer DataLayer) {
	r, isChild := ownRole()
	if !isChild {
		m.Run()
		return
	}
	store := r.open()
	forLayer := store
	if r.Unjoined {
		forLayer = unjoined{store}
	}
	insert, err := layer(r.DB, forLayer)
	must(err)
	r.serve(store, insert)
	fmt.Println("ready")
	_, _ = io.Copy(io.Discard, os.Stdin) // ends with the parent, however that ends
}

type unjoined struct{ testdb.Store }

func (s unjoined) JoinedDB() *sql.DB { return s.DB() }

func ownRole() (r role, isChild bool) {
	encoded, isChild := os.LookupEnv(roleVariable)
	if isChild {
		must(json.Unmarshal([]byte(encoded), &r))
	}
	return r, isChild
}

func (r role) open() testdb.Store {
	stall := sync.OnceFunc(func() {
		resumed := make(chan os.Signal, 1)
		signal.Notify(resumed, syscall.SIGCONT)
		must(syscall.Kill(os.Getpid(), syscall.SIGSTOP))
		<-resumed // This thread may outrun the signal.
	})
	testhook.Hook = func(p testhook.Point) {
		switch p {
		case r.DieAt:
			must(syscall.Kill(os.Getpid(), syscall.SIGKILL))
			select {}
		case r.StallAt:
			stall()
		}
	}
	if !r.DB.IsPostgres() {
		store, err := testdb.OpenSQLite(string(r.DB), sqlitestore.Options{SkipSync: r.SkipSync})
		must(err)
		return store
	}
	db, err := sql.Open("pgx", string(r.DB))
	must(err)
	const connections = 4 // Starting them is most of what a short life costs.
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	store, err := pgstore.New(context.Background(), db, pgstore.Options{})
	must(err)
	return store
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
