package exampletest

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
)

// Request is a JSON POST with the token demo, unless it says otherwise.
type Request struct {
	Method, Path, Key, Body string
	Header                  map[string]string
	// Chunked sends the body without its length.
	Chunked bool
}

// Response is a response that has been read.
type Response struct {
	Status int
	Header http.Header
	Body   string
}

// Do sends r to the server at url.
func (r Request) Do(ctx context.Context, transport http.RoundTripper, url string) (Response, error) {
	var body io.Reader = strings.NewReader(r.Body)
	if r.Chunked {
		body = io.MultiReader(body)
	}
	req, err := http.NewRequestWithContext(ctx, cmp.Or(r.Method, http.MethodPost), url+r.Path, body)
	if err != nil {
		return Response{}, err
	}
	req.Header.Set("Authorization", "Bearer demo")
	req.Header.Set("Content-Type", "application/json")
	if r.Key != "" {
		req.Header.Set("Idempotency-Key", r.Key)
	}
	for name, value := range r.Header {
		req.Header.Set(name, value)
	}
	res, err := (&http.Client{Transport: transport}).Do(req)
	if err != nil {
		return Response{}, err
	}
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	return Response{res.StatusCode, res.Header, string(text)}, err
}

// Send sends r once, and fails the test unless the answer has this status.
func (p *Process) Send(t *testing.T, r Request, status int) Response {
	t.Helper()
	res := p.send(t, r)
	r.expect(t, res, status)
	return res
}

func (p *Process) send(t *testing.T, r Request) Response {
	t.Helper()
	// On a reused connection, net/http may resend a keyed request by itself.
	res, err := r.Do(t.Context(), &http.Transport{DisableKeepAlives: true}, p.URL)
	if err != nil {
		t.Fatal(err)
	}
	return res
}

func (r Request) expect(t *testing.T, res Response, status int) {
	t.Helper()
	if res.Status != status {
		t.Fatalf("%s %s answered %d, want %d: %s", cmp.Or(r.Method, http.MethodPost), r.Path, res.Status, status, res.Body)
	}
}

// Replay sends r, and fails the test unless the answer is a replay of first.
func (p *Process) Replay(t *testing.T, r Request, first Response) Response {
	t.Helper()
	res := p.Send(t, r, first.Status)
	if first.Replayed() || !res.Replayed() {
		t.Errorf("marked as a replay: the first answer %t, the retry's %t", first.Replayed(), res.Replayed())
	}
	if res.Body != first.Body {
		t.Errorf("the retry got %q, want %q", res.Body, first.Body)
	}
	for _, name := range []string{"Content-Type", "Location"} {
		if got, want := res.Header.Get(name), first.Header.Get(name); got != want {
			t.Errorf("the retry got %s %q, want %q", name, got, want)
		}
	}
	return res
}

// Replayed reports whether r is marked as a replay.
func (r Response) Replayed() bool { return r.Header.Get("Idempotent-Replayed") == "true" }

// Get returns the JSON at path.
func Get[T any](t *testing.T, p *Process, path string) T {
	t.Helper()
	return Decode[T](t, p.Send(t, Request{Method: http.MethodGet, Path: path}, http.StatusOK))
}

// Decode returns the JSON in r.
func Decode[T any](t *testing.T, r Response) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.Body), &value); err != nil {
		t.Fatalf("%v in %q", err, r.Body)
	}
	return value
}
