//go:build unix

package crashtest

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/crashpoint"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/sqlitestore"
)

const roleVariable = "IDEMKIT_TEST_CHILD"

// role is what a child is to do.
type role struct {
	DB                                testdb.Database
	Lease                             time.Duration
	Atomic, RefuseAbandoned, SkipSync bool
	DieAt                             crashpoint.Point
	// Seed, if set, makes it a racer of the linearizability check, not a server.
	Seed uint64
}

func TestMain(m *testing.M) {
	encoded := os.Getenv(roleVariable)
	if encoded == "" {
		os.Exit(m.Run())
	}
	var r role
	must(json.Unmarshal([]byte(encoded), &r))
	crashpoint.Hook = func(p crashpoint.Point) {
		if p == r.DieAt {
			must(syscall.Kill(os.Getpid(), syscall.SIGKILL))
			select {}
		}
	}
	store, err := r.connect()
	must(err)
	fmt.Println("ready")
	if r.Seed != 0 {
		race(store, r.Seed)
		return
	}
	go r.serve(store)
	_, _ = io.Copy(io.Discard, os.Stdin) // ends with the parent, however that ends
}

func (r role) connect() (testdb.Store, error) {
	if r.SkipSync {
		return sqlitestore.Open(string(r.DB), sqlitestore.Options{SkipSync: true})
	}
	return r.DB.Connect()
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// The table has no constraint, so nothing but idemkit stops a second row.
const createOrders = `CREATE TABLE orders (key text, receipt text)`

// serve takes orders on the listener that the parent holds. Each run makes a new
// receipt, so a replay can be told from a second run.
func (r role) serve(store testdb.Store) {
	engine, err := core.New(core.Config{Store: store, Lease: r.Lease, Atomic: r.Atomic, RefuseAbandoned: r.RefuseAbandoned})
	must(err)
	listener, err := net.FileListener(os.NewFile(3, "listener"))
	must(err)
	protect := idemhttp.New(engine, idemhttp.Options{Scope: func(*http.Request) string { return "caller" }})
	must(http.Serve(listener, protect(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		ctx, receipt := request.Context(), rand.Text()
		if core.Rerun(ctx) {
			receipt = "rerun " + receipt
		}
		var db core.DBTX = store.DB()
		var err error
		if r.Atomic {
			db, err = core.Tx(ctx)
		}
		if err == nil {
			_, err = db.ExecContext(ctx, `INSERT INTO orders VALUES ($1, $2)`, core.Key(ctx), receipt)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		crashpoint.Reach(crashpoint.InHandler)
		w.WriteHeader(http.StatusCreated)
		_, _ = io.Copy(w, strings.NewReader(receipt))
	}))))
}
