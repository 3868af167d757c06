package openapi_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/exampletest"
	"github.com/idemkit/idemkit/sqlitestore"
)

// maxBytes limits both a request and a response.
const maxBytes = 100

// server is an API on a socket. A request's query names the trouble that it meets.
type server struct {
	t     *testing.T
	url   string
	store *sqlitestore.Store
	// duplicate receives the answer to a request that was sent while its first ran.
	duplicate chan exampletest.Response
}

func newServer(t *testing.T, policy core.Policy) *server {
	store, err := sqlitestore.Open(filepath.Join(t.TempDir(), "orders.db"), sqlitestore.Options{})
	must(t, err)
	t.Cleanup(func() { store.Close() })
	_, err = store.DB().Exec(`CREATE TABLE carts (id INTEGER PRIMARY KEY);
		CREATE TABLE orders (cart INTEGER REFERENCES carts DEFERRABLE INITIALLY DEFERRED)`)
	must(t, err)
	s := &server{t: t, store: store, duplicate: make(chan exampletest.Response, 1)}

	policy.Required = true
	behind := func(txTimeout time.Duration, next http.Handler) http.Handler {
		engine, err := core.New(core.Config{Store: store, Policy: policy, Atomic: true, RefuseAbandoned: true, TxTimeout: txTimeout,
			MaxRequestBytes: maxBytes, MaxResponseBytes: maxBytes, Logger: slog.New(slog.DiscardHandler)})
		must(t, err)
		return idemhttp.New(engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})(next)
	}
	app := behind(0, http.HandlerFunc(s.order))
	twice, hasty := behind(0, app), behind(time.Millisecond, http.HandlerFunc(s.order))
	listening := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handler := app
		switch r.URL.RawQuery {
		case "two-engines":
			handler = twice
		case "slow-transaction":
			handler = hasty
		case "body-consumed":
			_, _ = io.Copy(io.Discard, r.Body)
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(listening.Close)
	s.url = listening.URL
	return s
}

func (s *server) order(w http.ResponseWriter, r *http.Request) {
	ctx, status, answer := r.Context(), http.StatusCreated, ""
	switch r.URL.RawQuery {
	case "duplicate":
		s.duplicate <- s.send(meeting("duplicate"))
	case "half-done":
		_, _ = core.Step(ctx, "charge", func(context.Context, string) (int, error) { return 0, errors.New("the provider is down") })
		status = http.StatusBadGateway
	case "large-answer":
		answer = strings.Repeat("x", maxBytes+1)
	case "write-and-large-answer":
		s.write(ctx, `INSERT INTO carts DEFAULT VALUES`)
		answer = strings.Repeat("x", maxBytes+1)
	case "orphan":
		s.write(ctx, `INSERT INTO orders VALUES (404)`)
	case "slow-transaction":
		for s.write(ctx, `INSERT INTO carts DEFAULT VALUES`) {
			time.Sleep(time.Millisecond)
		}
	}
	w.WriteHeader(status)
	_, _ = io.WriteString(w, answer)
}

func (s *server) write(ctx context.Context, statement string) (ok bool) {
	_, err := s.store.JoinedDB().ExecContext(ctx, statement)
	return err == nil
}

// meeting returns a request with a key of its own, which meets this trouble.
func meeting(trouble string) exampletest.Request {
	return exampletest.Request{Path: "/orders?" + trouble, Key: trouble, Body: "{}"}
}

func (s *server) send(r exampletest.Request) exampletest.Response {
	response, err := r.Do(s.t.Context(), &http.Transport{DisableKeepAlives: true}, s.url)
	if err != nil {
		s.t.Error(err)
	}
	return response
}

// provokeEveryError leaves the store closed.
func (s *server) provokeEveryError() []exampletest.Response {
	s.send(meeting("duplicate"))
	s.send(meeting("half-done"))
	s.send(meeting("large-answer"))
	answers := []exampletest.Response{<-s.duplicate}
	for _, r := range []exampletest.Request{
		{Path: "/orders"},
		{Path: "/orders", Key: strings.Repeat("k", 256)},
		{Path: "/orders", Key: "k", Header: map[string]string{"Authorization": ""}},
		{Path: "/orders", Key: "k", Body: strings.Repeat(" ", maxBytes+1)},
		{Path: "/orders", Key: "duplicate", Body: `"another request"`},
		meeting("body-consumed"), meeting("half-done"), meeting("large-answer"), meeting("write-and-large-answer"),
		meeting("two-engines"), meeting("orphan"), meeting("slow-transaction"),
	} {
		answers = append(answers, s.send(r))
	}
	must(s.t, s.store.Close())
	return append(answers, s.send(meeting("closed-store")))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
