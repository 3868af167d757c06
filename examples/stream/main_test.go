package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/idemkit/idemkit/internal/testing/exampletest"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/sqlitestore"
)

const (
	prompt    = "one two three four five six"
	firstWord = "event: word\ndata: ONE\n\n"
	done      = "event: done\ndata: ok\n\n"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

// open posts the prompt, and reads the first word while the model is still at work.
func open(t *testing.T, url string) *http.Response {
	t.Helper()
	request, err := http.NewRequest(http.MethodPost, url+"/completions", strings.NewReader(prompt))
	testdb.Must(t, err)
	request.Header = http.Header{"Authorization": {"Bearer demo"}, "Idempotency-Key": {"k"}, "Content-Type": {"application/json"}}
	response, err := (&http.Client{Timeout: time.Minute}).Do(request)
	testdb.Must(t, err)
	t.Cleanup(func() { response.Body.Close() })
	got := make([]byte, len(firstWord))
	if _, err := io.ReadFull(response.Body, got); err != nil || string(got) != firstWord {
		t.Fatalf("%s began with %q, %v", response.Status, got, err)
	}
	return response
}

func breaksOff(t *testing.T, response *http.Response) {
	t.Helper()
	if rest, err := io.ReadAll(response.Body); err == nil || strings.Contains(string(rest), done) {
		t.Fatalf("the stream was to break off, but went on with %q and the error %v", rest, err)
	}
}

func TestAKillInMidStreamLeavesNoBillAndTheRetryGetsOneWholeStream(t *testing.T) {
	program := exampletest.Program{Dir: t.TempDir()}
	server := program.Serve(t)
	cut := open(t, server.URL)
	server.Kill()
	breaksOff(t, cut)

	server = program.Serve(t)
	billed := func(want string) {
		t.Helper()
		if got := server.Query(t, "stream.db", `SELECT count(*) || ' for ' || coalesce(sum(words), 0) FROM usage`); got != want {
			t.Fatalf("the bills are %s words, want %s", got, want)
		}
	}
	billed("0 for 0")
	var whole string
	for word := range strings.FieldsSeq(strings.ToUpper(prompt)) {
		whole += "event: word\ndata: " + word + "\n\n"
	}
	request := exampletest.Request{Path: "/completions", Key: "k", Body: prompt}
	retry := server.Send(t, request, http.StatusOK)
	if retry.Body != whole+done || retry.Replayed() { // A replay would show that something had been stored.
		t.Fatalf("the retry got %q, with %v", retry.Body, retry.Header)
	}
	server.Kill()

	server = program.Serve(t)
	server.Replay(t, request, retry)
	billed("1 for 6")
}

func TestAClientThatReconnectsAttachesAndAFailureIsNotBilled(t *testing.T) {
	store, err := sqlitestore.Open(filepath.Join(t.TempDir(), "stream.db"), sqlitestore.Options{})
	testdb.Must(t, err)
	t.Cleanup(func() { store.Close() })
	ending := make(chan error)
	app, err := newApp(store, func(_ context.Context, _ string, emit func(string)) error {
		emit("ONE")
		return <-ending
	})
	testdb.Must(t, err)
	server := httptest.NewServer(app)
	t.Cleanup(server.Close)
	t.Cleanup(func() { close(ending) })

	failed := open(t, server.URL)
	ending <- errors.New("the model is overloaded")
	breaksOff(t, failed)

	open(t, server.URL).Body.Close()
	attached := open(t, server.URL)
	ending <- nil
	if rest, err := io.ReadAll(attached.Body); err != nil || string(rest) != done {
		t.Errorf("the rest is %q, %v", rest, err)
	}
	if bills := testdb.Count(t, store.DB(), `SELECT count(*) FROM usage`); bills != 1 {
		t.Errorf("there are %d bills", bills)
	}
}
