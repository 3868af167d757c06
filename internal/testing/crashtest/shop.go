//go:build unix

package crashtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testhook"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// The tables have no constraint, so nothing but idemkit stops a second row.
const (
	orders       = "orders"
	reservations = "reservations"
	receipts     = "receipts"
)

const (
	scope         = "caller"
	plainPath     = "/plain"
	statusPath    = "/status"
	cancelledBody = `{"state":"cancelled"}`
)

// rerunMark starts the receipt of an order whose key had been abandoned.
const rerunMark = "rerun "

// shop is a child's handler. Each run makes new receipts, so a replay can be told
// from a second run.
type shop struct {
	role
	// insert is how the mode writes, and insertAlone commits by itself.
	insert, insertAlone Insert
}

// serve starts to take orders, on the listener that the parent holds.
func (r role) serve(store testdb.Store, atomicInsert Insert) {
	config := core.Config{Store: store, Lease: r.Lease, Atomic: r.Atomic, RerunAbandoned: r.RerunAbandoned}
	if r.Atomic {
		config.Build = "crashtest"            // or each of thousands of starts would hash the test binary
		config.FinishAfter = time.Millisecond // It doubles, and the unluckiest of thousands of jobs fails a dozen times.
	}
	engine, err := core.New(config)
	must(err)
	listener, err := net.FileListener(os.NewFile(3, "listener"))
	must(err)
	s := shop{role: r, insert: atomicInsert, insertAlone: insertThrough(store.DB())}
	if !r.Atomic {
		s.insert = s.insertAlone
	}
	var handler http.Handler = s
	if r.AsJob {
		handler = s.asJobs(engine)
	}
	options := idemhttp.Options{Scope: func(*http.Request) string { return scope }}
	protect, routes := idemhttp.New(engine, options), http.NewServeMux()
	routes.Handle("/", protect(handler))
	plain := s
	plain.Provider = ""
	routes.Handle(plainPath, protect(plain))
	if r.OnlyLooks {
		routes.Handle(statusPath, withdrawByLooking(engine))
	} else {
		routes.Handle(statusPath, idemhttp.Status(engine, options))
	}
	go func() { must(http.Serve(listener, routes)) }()
}

// withdrawByLooking is the mistake that an app with only Lookup would make.
func withdrawByLooking(engine *core.Engine) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch found, err := engine.Lookup(r.Context(), scope, r.FormValue("key")); {
		case err != nil:
			w.WriteHeader(http.StatusServiceUnavailable)
		case found.State == core.KeyUnknown:
			_, _ = io.WriteString(w, cancelledBody)
		default:
			w.WriteHeader(http.StatusConflict)
		}
	}
}

func insertThrough(db core.DBTX) Insert {
	return func(ctx context.Context, table, key, receipt string) error {
		_, err := db.ExecContext(ctx, `INSERT INTO `+table+` VALUES ($1, $2)`, key, receipt)
		return err
	}
}

// ServeHTTP answers with the order's receipt, and then those of a checkout's reservation and charge.
func (s shop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, receipt := r.Context(), rand.Text()
	if core.Rerun(ctx) {
		receipt = rerunMark + receipt
	}
	var earlier string
	var err error
	if s.Provider != "" {
		earlier, err = s.reserveAndCharge(ctx, core.Key(ctx))
	}
	if err == nil {
		err = s.insert(ctx, orders, core.Key(ctx), receipt)
	}
	respond(w, receipt+earlier, err)
}

func respond(w http.ResponseWriter, body string, err error) {
	switch {
	case errors.Is(err, errProvider):
		http.Error(w, err.Error(), http.StatusBadGateway)
	case err != nil:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	default:
		testhook.Reach(testhook.InHandler)
		w.WriteHeader(http.StatusCreated)
		_, _ = io.WriteString(w, body)
	}
}

func (s shop) reserveAndCharge(ctx context.Context, order string) (bothReceipts string, err error) {
	step, insert := core.Step[string], s.insert
	if s.WithoutSteps {
		insert = s.insertAlone
		step = func(ctx context.Context, _ string, fn func(context.Context, string) (string, error)) (string, error) {
			return fn(ctx, rand.Text())
		}
	}
	hold, err := step(ctx, "reserve", func(ctx context.Context, _ string) (string, error) {
		receipt := rand.Text()
		defer testhook.Reach(testhook.InWritingStep)
		return receipt, insert(ctx, reservations, order, receipt)
	})
	if err != nil {
		return "", err
	}
	payment, err := step(ctx, "charge", func(ctx context.Context, key string) (string, error) {
		defer testhook.Reach(testhook.InCallingStep)
		return charge(ctx, s.Provider, key, order)
	})
	return fmt.Sprint(" ", hold, " ", payment), err
}
