//go:build linux && (amd64 || arm64)

package powerloss

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/sqlitestore"
)

// No table has a constraint, so nothing but idemkit stops a second row.
const createTables = `
CREATE TABLE orders (key TEXT, receipt TEXT);
CREATE TABLE reservations (key TEXT, receipt TEXT);
CREATE TABLE mails (key TEXT, receipt TEXT);
CREATE TABLE ballast (content BLOB);
INSERT INTO ballast VALUES (NULL)`

// route is a kind of request. A request's key starts with its route and a dash.
type route string

const (
	// In the default mode a handler writes its row through DB().
	defaultOrder    route = "default"
	defaultCheckout route = "defaultsteps"
	atomicOrder     route = "atomic"
	atomicCheckout  route = "atomicsteps"
	// jobCheckout runs its steps in a job. Like queuingOrder, it queues a mail in its order's commit.
	jobCheckout  route = "job"
	queuingOrder route = "queuing"
	// plainWrite goes through DB(), and not through idemkit.
	plainWrite route = "plain"
	// ballast fills the WAL and not the database, so that checkpoints come soon and images stay small.
	ballast route = "ballast"
	// readiness answers 201 if the store says that it is ready.
	readiness route = "ready"
)

func routeOf(key string) route {
	name, _, _ := strings.Cut(key, "-")
	return route(name)
}

func (r route) atomic() bool     { return r == atomicOrder || r == atomicCheckout || r.queuesMail() }
func (r route) queuesMail() bool { return r == jobCheckout || r == queuingOrder }
func (r route) hasSteps() bool {
	return r == defaultCheckout || r == atomicCheckout || r == jobCheckout
}
func (r route) keyed() bool { return r != plainWrite && r != ballast && r != readiness }

// note is what a server tells the trace, at the moment that it happens.
type note struct {
	Kind       noteKind
	Key, Value string
}

type noteKind int

const (
	// arrived is a keyed request, before its claim.
	arrived noteKind = iota
	// ran is the start of a handler in the default mode, with what core.Rerun told it.
	ran
	// failed is the end of such a handler in a 5xx, after which its key may run again.
	failed
	// acknowledged is a 201 with its body, before its first byte leaves.
	acknowledged
	// unsaved is a 201 of the default mode whose save failed, which promises nothing.
	unsaved
	// stepSaw is a downstream key that a step was given, or a result that it returned.
	stepSaw
	// committed is the receipt of a row whose write through DB() has returned.
	committed
	// mailed is the receipt and the downstream key with which a queued job's step ran.
	mailed
	// swept says that the sweep has removed expired records.
	swept
	noteKinds
)

// failHeader asks a checkout to answer 500 after its steps, so that a retry resumes it.
const failHeader = "Fail-After-Steps"

var errAsAsked = errors.New("failed as asked")

// app runs in the recorded servers, and again on each image.
type app struct {
	*sqlitestore.Store
	http.Handler
	tell func(note)
	// failedSaves holds the keys for which Save has failed.
	failedSaves sync.Map
	// unsyncedClaims takes the sync from the default mode's claims.
	unsyncedClaims bool

	checkout *core.Job[string, string]
	mail     *core.Job[letter, struct{}]
	finish   func(context.Context) error
}

func (a *app) Claim(ctx context.Context, c core.Claim) (core.Record, error) {
	c.Durable = c.Durable && !a.unsyncedClaims
	return a.Store.Claim(ctx, c)
}

func (a *app) Save(ctx context.Context, c core.Claim, response []byte) error {
	err := a.Store.Save(ctx, c, response)
	if err != nil {
		a.failedSaves.Store(c.ID.Key, true)
	}
	return err
}

func newApp(store *sqlitestore.Store, logger *slog.Logger, tell func(note)) (*app, error) {
	const build = "powerloss" // or each server would hash the test binary
	a := &app{Store: store, tell: tell}
	defaultEngine, defaultErr := core.New(core.Config{Store: a, Logger: logger, Build: build})
	atomicEngine, atomicErr := core.New(core.Config{Store: store, Logger: logger, Build: build, Atomic: true, FinishAfter: 20 * time.Millisecond})
	if err := errors.Join(defaultErr, atomicErr); err != nil {
		return nil, err
	}
	a.addJobs(atomicEngine)
	options := idemhttp.Options{Scope: func(*http.Request) string { return "caller" }}
	inDefaultMode := idemhttp.New(defaultEngine, options)(http.HandlerFunc(a.handle))
	inAtomicMode := idemhttp.New(atomicEngine, options)(http.HandlerFunc(a.handle))
	a.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		key := r.Header.Get("Idempotency-Key")
		if !routeOf(key).keyed() {
			a.handle(w, r)
			return
		}
		tell(note{arrived, key, ""})
		if w = (&witness{ResponseWriter: w, app: a, key: key}); routeOf(key).atomic() {
			inAtomicMode.ServeHTTP(w, r)
		} else {
			inDefaultMode.ServeHTTP(w, r)
		}
	})
	return a, nil
}

// handle answers with a new receipt, and then with all that the steps saw.
func (a *app) handle(w http.ResponseWriter, r *http.Request) {
	ctx, key, receipt := r.Context(), r.Header.Get("Idempotency-Key"), rand.Text()
	if routeOf(key) == jobCheckout {
		if r.Header.Get(failHeader) != "" {
			ctx = context.WithValue(ctx, asksToFail{}, true)
		}
		answer, err := a.checkout.Run(ctx, key)
		respond(w, answer, err)
		return
	}
	var seen string
	var err error
	if routeOf(key).keyed() && !routeOf(key).atomic() {
		a.tell(note{ran, key, fmt.Sprint(core.Rerun(ctx))})
		defer func() {
			if err != nil {
				a.tell(note{failed, key, ""})
			}
		}()
	}
	if routeOf(key).hasSteps() {
		seen, err = a.runSteps(ctx, key)
	}
	switch {
	case err != nil:
	case r.Header.Get(failHeader) != "":
		err = errAsAsked
	case routeOf(key) == queuingOrder:
		err = a.orderAndQueue(ctx, key, receipt)
	case routeOf(key) == readiness:
		err = a.Ready(ctx)
	case routeOf(key) == ballast:
		_, err = a.DB().ExecContext(ctx, `UPDATE ballast SET content = randomblob(100000)`)
	default:
		if err = a.insert(ctx, "orders", key, receipt); err == nil && !routeOf(key).atomic() {
			a.tell(note{committed, key, receipt})
		}
	}
	respond(w, receipt+" "+seen, err)
}

func respond(w http.ResponseWriter, answer string, err error) {
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.WriteHeader(http.StatusCreated)
	fmt.Fprint(w, answer)
}

func (a *app) runSteps(ctx context.Context, key string) (seen string, err error) {
	for _, name := range []string{"reserve", "charge"} {
		result, err := core.Step(ctx, name, func(ctx context.Context, downstream string) (string, error) {
			a.tell(note{stepSaw, key, downstream})
			receipt := rand.Text()
			if name == "reserve" {
				return receipt + " " + downstream, a.insert(ctx, "reservations", key, receipt)
			}
			return receipt + " " + downstream, nil
		})
		if err != nil {
			return "", err
		}
		a.tell(note{stepSaw, key, result})
		seen += result + " "
	}
	return seen, nil
}

func (a *app) insert(ctx context.Context, table, key, receipt string) (err error) {
	var db core.DBTX = a.DB()
	if routeOf(key).atomic() {
		if db, err = core.Tx(ctx); err != nil {
			return err
		}
	}
	_, err = db.ExecContext(ctx, `INSERT INTO `+table+` VALUES (?, ?)`, key, receipt)
	return err
}

// witness stands between idemkit and the socket, and notes each 201.
type witness struct {
	http.ResponseWriter
	app    *app
	key    string
	status int
}

func (w *witness) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (w *witness) Write(body []byte) (int, error) {
	if w.status == http.StatusCreated {
		kind := acknowledged
		if _, failed := w.app.failedSaves.Load(w.key); failed && w.Header().Get("Idempotent-Replayed") == "" {
			kind = unsaved
		}
		w.app.tell(note{kind, w.key, string(body)})
	}
	return w.ResponseWriter.Write(body)
}
