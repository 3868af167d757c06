// Command checkout reserves stock, charges a card, writes an order and sends its
// receipt, once each, even if the request fails and nobody retries it. Start at
// checkout.go. It brings its own stand-in for the payment provider, and calls no other.
//
//	go run ./examples/checkout
//	curl -i localhost:8080/checkout -H 'Authorization: Bearer demo' -H 'Idempotency-Key: 1' \
//	    --json '{"item":"tea","quantity":2,"card":"pm_card_failsAfterCharging"}'
//	sleep 3; curl localhost:8080/orders
//
// That card is charged, and then the provider fails, so the answer is 503. Two
// seconds later the shop finishes the order by itself; the log shows one charge.
// With a new key, try pm_card_visa, which works, pm_card_chargeDeclined, or
// pm_card_parksTheJob, which leaves the order to a person at localhost:8080/admin.
// A client can ask what became of its key:
//
//	curl 'localhost:8080/keys?key=1' -H 'Authorization: Bearer demo'
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/sqlitestore"
)

var (
	addr        = flag.String("addr", "127.0.0.1:8080", "where to listen")
	shopDB      = flag.String("db", "checkout.db", "the SQLite file")
	providerDB  = flag.String("provider-db", "provider.db", "the stand-in provider's SQLite file")
	failures    = flag.Float64("fail", 0, "the share of calls, from 0 to 1, that the provider fails after charging")
	finishAfter = flag.Duration("finish-after", 2*time.Second, "the wait before a failed checkout is tried again")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	store, err := sqlitestore.Open(*shopDB, sqlitestore.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	url, err := startProvider(*providerDB, *failures)
	if err != nil {
		return err
	}
	// With Wait a duplicate gets the first answer, not a 409 that few clients retry.
	engine, err := core.New(core.Config{Store: store, Atomic: true, Wait: 10 * time.Second, FinishAfter: *finishAfter})
	if err != nil {
		return err
	}
	app, err := newApp(engine, &shop{db: store.DB(), charge: stripeCards(url), mail: printReceipt})
	if err != nil {
		return err
	}
	password := cmp.Or(os.Getenv("ADMIN_PASSWORD"), rand.Text())
	if os.Getenv("ADMIN_PASSWORD") == "" {
		log.Printf("ADMIN_PASSWORD is not set, so the password of /admin, for any user name, is %s", password)
	}
	mux := http.NewServeMux()
	mux.Handle("/", app)
	mux.Handle("/admin", adminPage(store.Admin(), password))
	return serve(engine, http.MaxBytesHandler(mux, 1<<20))
}

// serve runs until a signal, and then lets the requests and jobs in flight finish.
func serve(engine *core.Engine, app http.Handler) error {
	signalled, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		return err
	}
	log.Printf("listening on http://%s", listener.Addr())
	server := &http.Server{Handler: app, ReadTimeout: time.Minute}
	group, ctx := errgroup.WithContext(signalled)
	group.Go(func() error { return engine.Finish(ctx) })
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	group.Go(func() error {
		<-ctx.Done()
		limit, cancel := context.WithTimeout(context.Background(), 20*time.Second)
		defer cancel()
		return server.Shutdown(limit)
	})
	return group.Wait()
}

func newApp(engine *core.Engine, s *shop) (http.Handler, error) {
	if _, err := s.db.Exec(schema); err != nil {
		return nil, err
	}
	s.checkoutJob = core.NewJob(engine, "checkout", s.checkout)
	s.receiptJob = core.NewJob(engine, "receipt", s.sendReceipt)
	mux := http.NewServeMux()
	mux.HandleFunc("POST /checkout", s.postCheckout)
	mux.HandleFunc("GET /orders", s.show(ordersAsJSON))
	mux.HandleFunc("GET /stock", s.show(stockAsJSON))
	// Each Authorization header is a customer; nothing checks it.
	options := idemhttp.Options{Scope: idemhttp.ByAuthorization}
	mux.Handle("/keys", idemhttp.Status(engine, options))
	return idemhttp.New(engine, options)(mux), nil
}

// printReceipt stands in for a mail service.
func printReceipt(_ context.Context, key string, placed order) error {
	log.Printf("mail: sent the receipt of order %d, for key %q", placed.ID, key)
	return nil
}
