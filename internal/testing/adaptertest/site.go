package adaptertest

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// patience bounds every wait, so that a fault fails a test and does not hang it.
const patience = 20 * time.Second

// Site is an engine, the server around it, and a client.
type Site struct {
	Engine *core.Engine

	t      *testing.T
	addr   string
	client *http.Client
	runs   atomic.Int64
	events chan core.Event
	log    journal
}

// NewSite makes an engine, on SQLite unless config has a store.
func NewSite(t *testing.T, config core.Config) *Site {
	t.Helper()
	s := &Site{t: t, events: make(chan core.Event, 64)}
	if config.Store == nil {
		config.Store = testdb.SQLite(t).Open(t)
	}
	config.Logger = slog.New(slog.NewTextHandler(&s.log, nil))
	config.Observe = func(_ context.Context, e core.Event) {
		select {
		case s.events <- e:
		default: // the test does not read them
		}
	}
	var err error
	s.Engine, err = core.New(config)
	must(t, err)
	s.client = &http.Client{
		Transport:     &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 8},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       patience,
	}
	return s
}

// Listen serves on loopback until the test ends.
func (s *Site) Listen(server Server) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(s.t, err)
	s.addr = listener.Addr().String()
	go func() { _ = server.Serve(listener) }() // ends with the listener
	s.t.Cleanup(func() {
		s.client.CloseIdleConnections()
		_ = listener.Close()
	})
}

// Count records a run of the handler, and returns its number.
func (s *Site) Count() int { return int(s.runs.Add(1)) }

// Ran checks how often the handler has run.
func (s *Site) Ran(want int) {
	s.t.Helper()
	Equal(s.t, "runs", int(s.runs.Load()), want)
}

// Event waits for the next request to end, and checks its outcome.
func (s *Site) Event(want core.Outcome) core.Event {
	s.t.Helper()
	e := Receive(s.t, s.events)
	Equal(s.t, "outcome", e.Outcome, want)
	return e
}

// Logged checks how often text has been logged.
func (s *Site) Logged(text string, want int) {
	s.t.Helper()
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	if got := strings.Count(s.log.text.String(), text); got != want {
		s.t.Fatalf("%q is logged %d times, want %d, in:\n%s", text, got, want, &s.log.text)
	}
}

type journal struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

// Equal ends the test unless got is want.
func Equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %.300q, want %.300q", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// Receive waits for a value from ch.
func Receive[T any](t *testing.T, ch <-chan T) T {
	t.Helper()
	select {
	case v := <-ch:
		return v
	case <-time.After(patience):
		t.Fatal("gave up waiting")
		panic("unreachable")
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// File returns the path of a new text file with the given content.
func File(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file.txt")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// NeedsScope checks that build panics, naming the choices.
func NeedsScope(t *testing.T, build func(*core.Engine)) {
	engine := NewSite(t, core.Config{}).Engine
	defer func() {
		Equal(t, "the panic names ByAuthorization", strings.Contains(fmt.Sprint(recover()), "ByAuthorization"), true)
	}()
	build(engine)
}
