package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemkit/idemkit/internal/testing/exampletest"
	"github.com/idemkit/idemkit/sqlitestore"
)

const (
	firstWord = "event: word\ndata: ONE\n\n"
	whole     = firstWord + "event: word\ndata: TWO\n\nevent: done\ndata: ok\n\n"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func TestACompletionIsReplayedAfterACrashAndBilledOnce(t *testing.T) {
	program, request := exampletest.Program{Dir: t.TempDir()}, exampletest.Request{Path: "/completions", Key: "k", Body: "one two"}
	server := program.Serve(t)
	first := server.Send(t, request, http.StatusOK)
	server.Kill()

	server = program.Serve(t)
	if retry := server.Send(t, request, http.StatusOK); first.Body != whole || retry.Body != whole {
		t.Errorf("got %q, and then %q", first.Body, retry.Body)
	}
	server.Send(t, exampletest.Request{Path: "/completions", Key: "k", Body: "three"}, http.StatusUnprocessableEntity)
	server.Send(t, exampletest.Request{Path: "/completions", Body: "three"}, http.StatusBadRequest)
	if billed := server.Query(t, "stream.db", `SELECT sum(words) FROM usage`); billed != "2" {
		t.Errorf("%s words were billed", billed)
	}
}

// paused is the app with a model that stops after its first word, until it is told how to end.
type paused struct {
	*testing.T
	url    string
	store  *sqlitestore.Store
	ending chan error
	runs   atomic.Int64
	// ended is closed when the context of the first request ends.
	ended chan struct{}
}

func newPaused(t *testing.T) *paused {
	p := &paused{T: t, ending: make(chan error, 1), ended: make(chan struct{})}
	var err error
	p.store, err = sqlitestore.Open(filepath.Join(t.TempDir(), "stream.db"), sqlitestore.Options{})
	p.must(err)
	t.Cleanup(func() { p.store.Close() })
	app, err := newApp(p.store, func(ctx context.Context, _ string, emit func(string)) error {
		p.runs.Add(1)
		emit("ONE")
		if err := errors.Join(<-p.ending, ctx.Err()); err != nil {
			return err
		}
		emit("TWO")
		return nil
	})
	p.must(err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if p.runs.Load() == 0 {
			context.AfterFunc(r.Context(), func() { close(p.ended) })
		}
		app.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	t.Cleanup(func() { close(p.ending) })
	p.url = server.URL
	return p
}

func (p *paused) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *paused) post() *http.Response {
	request, err := http.NewRequest(http.MethodPost, p.url+"/completions", strings.NewReader("one two"))
	p.must(err)
	request.Header = http.Header{"Authorization": {"demo"}, "Idempotency-Key": {"k"}}
	response, err := (&http.Client{Timeout: time.Minute}).Do(request)
	p.must(err)
	p.Cleanup(func() { response.Body.Close() })
	return response
}

func (p *paused) reads(response *http.Response, want string) {
	p.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(response.Body, got); err != nil || string(got) != want {
		p.Fatalf("read %q, %v; want %q", got, err, want)
	}
}

func (p *paused) billedOnceAfter(wantRuns int64) {
	p.Helper()
	var words int
	p.must(p.store.DB().QueryRow(`SELECT sum(words) FROM usage`).Scan(&words))
	if runs := p.runs.Load(); words != 2 || runs != wantRuns {
		p.Errorf("%d runs of the model billed %d words", runs, words)
	}
}

func TestWordsFlowAndAHangUpLosesNone(t *testing.T) {
	p := newPaused(t)
	first := p.post()
	p.reads(first, firstWord) // while the model is still at work
	first.Body.Close()
	<-p.ended
	retry := p.post()
	if retry.StatusCode != http.StatusConflict {
		t.Fatalf("a retry during the completion got %s", retry.Status)
	}

	p.ending <- nil
	for retry.StatusCode == http.StatusConflict {
		time.Sleep(10 * time.Millisecond)
		retry = p.post()
	}
	p.reads(retry, whole)
	p.billedOnceAfter(1)
}

func TestACompletionThatBreaksOffIsNotBilled(t *testing.T) {
	p := newPaused(t)
	p.ending <- errors.New("the model is overloaded")
	p.reads(p.post(), firstWord+"event: error\n")
	p.ending <- nil
	p.reads(p.post(), whole)
	p.billedOnceAfter(2)
}
