package deploytest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

const (
	scope = "customer"
	lease = 2 * time.Second
)

// settings are a server's one argument, as JSON.
type settings struct {
	DB       testdb.Database
	Provider string
	// These go into core.Config, where zero means the default.
	Build                   string
	FinishWithin, Retention time.Duration
	// HideKeyStore keeps the store's salt from the engine, so that downstream keys are random.
	HideKeyStore bool
}

// withoutKeys is all of a SQL store that the shop needs, but for [core.KeyStore].
type withoutKeys interface {
	core.AtomicStore
	core.JobStore
}

// Serve runs the shop on the listener in descriptor 3, and prints a line once it is
// ready. After SIGTERM it shuts down in good order.
func Serve(change Change) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // ends with the test, however that ends
		os.Exit(1)
	}()

	var s settings
	if err := json.Unmarshal([]byte(os.Args[1]), &s); err != nil {
		return err
	}
	listener, err := net.FileListener(os.NewFile(3, "listener"))
	if err != nil {
		return err
	}
	store, err := s.DB.Connect()
	if err != nil {
		return err
	}
	config := core.Config{
		Store: store, Atomic: true, Policy: core.Policy{Retention: s.Retention}, Build: s.Build,
		Lease: lease, TxTimeout: lease / 3, FinishAfter: 10 * time.Millisecond, FinishWithin: s.FinishWithin,
	}
	if s.HideKeyStore {
		config.Store = struct{ withoutKeys }{store}
	}
	engine, err := core.New(config)
	if err != nil {
		return err
	}
	protect := idemhttp.New(engine, idemhttp.Options{Scope: func(*http.Request) string { return scope }})
	server := &http.Server{Handler: protect(shop{change, store.JoinedDB(), s.Provider}.handler(engine))}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return engine.Finish(ctx) })
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	fmt.Println("ready")
	<-ctx.Done()
	return errors.Join(server.Shutdown(context.Background()), group.Wait(), store.Close())
}
