package main

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/exampletest"
	"github.com/idemkit/idemkit/sqlitestore"
)

func TestMain(m *testing.M) {
	if os.Getenv(asControl) != "" {
		consumeWithoutDo()
	}
	exampletest.Main(m, main)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const ledgerRows = `SELECT coalesce(group_concat(event || ':' || cents, ' '), '') FROM ledger`

// newBroker returns a queue on a broker in the test's own process.
func newBroker(t *testing.T, ackWait time.Duration) (url string, q *queue) {
	broker, err := startBroker(t.TempDir())
	must(t, err)
	t.Cleanup(broker.Shutdown)
	q, err = openQueue(t.Context(), broker.ClientURL(), ackWait)
	must(t, err)
	t.Cleanup(q.stream.Conn().Close)
	return broker.ClientURL(), q
}

func TestTheEmbeddedBrokerSyncsAMessageBeforeItConfirmsIt(t *testing.T) {
	broker, err := startBroker(t.TempDir())
	must(t, err)
	defer broker.Shutdown()
	if config := broker.JetStreamConfig(); !config.SyncAlways {
		t.Errorf("it syncs only every %v", config.SyncInterval)
	}
}

// ledger is a database and an engine in the test's own process.
type ledger struct {
	*sqlitestore.Store
	engine *core.Engine
}

func newLedger(t *testing.T) ledger {
	store, err := sqlitestore.Open(filepath.Join(t.TempDir(), "ledger.db"), sqlitestore.Options{})
	must(t, err)
	t.Cleanup(func() { _ = store.Close() })
	_, err = store.DB().Exec(schema)
	must(t, err)
	engine, err := core.New(core.Config{Store: store, Atomic: true})
	must(t, err)
	return ledger{store, engine}
}

func (l ledger) want(t *testing.T, rows string) {
	t.Helper()
	var got string
	if must(t, l.DB().QueryRow(ledgerRows).Scan(&got)); got != rows {
		t.Errorf("the ledger has %q, want %q", got, rows)
	}
}

// hold keeps a call running, as another delivery would, until fail is called.
func (l ledger) hold(t *testing.T, call core.Call) (fail func()) {
	ctx, cancel := context.WithCancel(t.Context())
	running := make(chan struct{})
	var delivery sync.WaitGroup
	delivery.Go(func() {
		_, _ = core.Do(ctx, l.engine, call, func(ctx context.Context) (int64, error) {
			close(running)
			<-ctx.Done()
			return 0, ctx.Err()
		})
	})
	<-running
	return func() { cancel(); delivery.Wait() }
}

func TestOneCommandServesTheQueueAndTheWebhooksOverARestart(t *testing.T) {
	program := exampletest.Program{Dir: t.TempDir(), Env: []string{"WEBHOOK_SECRET=" + secret}}
	const queued, hooked = `{"id":"evt_1","cents":500}`, `{"id":"evt_2","cents":7}`
	var app *exampletest.Process
	for _, outcome := range []string{"ran", "replayed"} {
		if app != nil {
			app.Kill()
		}
		app = program.Serve(t)
		app.Send(t, exampletest.Request{Path: "/publish", Body: queued}, http.StatusAccepted)
		app.Await(t, `event "evt_1": `+outcome)
		app.Send(t, exampletest.Request{Path: "/webhooks", Body: hooked,
			Header: map[string]string{"Stripe-Signature": sign(secret, hooked)}}, http.StatusNoContent)
	}
	if got := app.Query(t, "consumer.db", ledgerRows); got != "evt_1:500 evt_2:7" {
		t.Errorf("the ledger has %q, want one row for each event", got)
	}
}
