// Command crm is a small contacts API whose writes are safe to retry. The same
// code runs on gin, echo and fiber, and on SQLite and PostgreSQL.
//
//	go run ./examples/crm -framework fiber -policy rumo
//	curl -i localhost:8080/api/v1/contacts -H 'Authorization: Bearer demo' \
//	    -H 'Idempotency-Key: 1' --json '{"name":"Ana","phone":"+15550100"}'
//	curl 'localhost:8080/api/v1/idempotency?key=1' -H 'Authorization: Bearer demo'
//
// The token demo works unless CRM_TOKENS lists others, as account:token pairs
// separated by commas.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/idemkit/idemkit/core"
)

// server is a router that is wired to the API.
type server interface {
	Serve(net.Listener) error
	Shutdown(context.Context) error
}

var (
	frameworks = map[string]func(*api) server{"gin": newGin, "echo": newEcho, "fiber": newFiber}
	policies   = map[string]func() core.Policy{"qx": core.QX, "rumo": core.Rumo, "stripe": core.Stripe, "ietf": core.IETF}
)

const (
	readTimeout     = time.Minute
	shutdownTimeout = 15 * time.Second
)

type settings struct {
	framework, policy, db, addr string
	rate                        int
	lease                       time.Duration
}

func main() {
	var s settings
	flag.StringVar(&s.framework, "framework", "gin", "the router: gin, echo or fiber")
	flag.StringVar(&s.policy, "policy", "ietf", "the contract with clients: qx, rumo, stripe or ietf")
	flag.StringVar(&s.db, "db", "crm.db", "a SQLite file, or a postgres:// URL")
	flag.StringVar(&s.addr, "addr", "127.0.0.1:8080", "where to listen")
	flag.IntVar(&s.rate, "rate", 600, "requests a minute for each account")
	flag.DurationVar(&s.lease, "lease", 30*time.Second, "how long a dead process holds a key")
	flag.Parse()
	if flag.NArg() > 0 {
		log.Fatal("crm takes only flags; -help lists them")
	}
	if err := run(s); err != nil {
		log.Fatal(err)
	}
}

func run(s settings) (err error) {
	newServer, policy := frameworks[s.framework], policies[s.policy]
	switch {
	case newServer == nil:
		return fmt.Errorf("-framework is %q; choose gin, echo or fiber", s.framework)
	case policy == nil:
		return fmt.Errorf("-policy is %q; choose qx, rumo, stripe or ietf", s.policy)
	}
	gate, err := newGate(cmp.Or(os.Getenv("CRM_TOKENS"), "demo:demo"), s.rate)
	if err != nil {
		return err
	}
	observe, metrics, err := newMetrics()
	if err != nil {
		return err
	}
	store, err := openDatabase(context.Background(), s.db)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()

	engine, err := core.New(core.Config{
		Store: store, Policy: policy(), Atomic: true, Lease: s.lease, Observe: observe,
		Wait: 10 * time.Second, // Few clients retry the 409 that a duplicate would get without it.
	})
	if err != nil {
		return err
	}
	return serve(newServer(&api{db: store.JoinedDB(), engine: engine, gate: gate, metrics: metrics}), s.addr)
}

// serve runs until a signal, and then lets the requests in flight finish.
func serve(srv server, addr string) error {
	signalled, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	log.Printf("listening on http://%s", listener.Addr())
	failed := make(chan error, 1)
	go func() { failed <- srv.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-signalled.Done():
	}

	stop() // A second signal ends the process at once.
	log.Print("shutting down")
	ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	return srv.Shutdown(ctx)
}
