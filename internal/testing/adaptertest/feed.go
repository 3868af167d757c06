package adaptertest

import (
	"compress/gzip"
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/idemkit/idemkit/core"
)

const (
	eventStream = "text/event-stream"
	firstEvent  = "data: 1\n\n"
	lastEvent   = "data: 2\n\n"
)

// events is a handler that streams what write sends, with the type that X-Type asks for.
func events(write func(ctx context.Context, send Send)) Handler {
	return func(c Call) {
		contentType := c.Header("X-Type")
		if contentType == "" {
			contentType = eventStream
		}
		c.AddHeader("Content-Type", contentType)
		c.AddHeader("X-Model", "small")
		c.AddHeader("Set-Cookie", "a=1")
		c.Events(askedStatus(c), write)
	}
}

// puppet is the writer of a stream, which does one thing at a time, as the test says.
type puppet struct {
	t       *testing.T
	actions chan func(context.Context, Send) // nil ends the stream
}

func (r *rig) puppet() *puppet { return &puppet{r.T, make(chan func(context.Context, Send), 8)} }

// handler begins with firstEvent.
func (p *puppet) handler() Handler {
	return events(func(ctx context.Context, send Send) {
		_ = send(firstEvent)
		for {
			select {
			case action := <-p.actions:
				if action == nil {
					return
				}
				action(ctx, send)
			case <-p.t.Context().Done():
				return
			}
		}
	})
}

// do waits until the writer has done action, or has panicked in it.
func (p *puppet) do(action func(context.Context, Send) error) {
	p.t.Helper()
	done := make(chan error, 1)
	p.actions <- func(ctx context.Context, send Send) {
		defer close(done)
		done <- action(ctx, send)
	}
	must(p.t, Receive(p.t, done))
}

func (p *puppet) send(event string) {
	p.t.Helper()
	p.do(func(_ context.Context, send Send) error { return send(event) })
}

func (p *puppet) insert() {
	p.t.Helper()
	p.do(func(ctx context.Context, _ Send) error { return Insert(ctx) })
}

func (p *puppet) discard() {
	p.do(func(ctx context.Context, _ Send) error {
		core.Discard(ctx)
		return nil
	})
}

func (p *puppet) panic() { p.do(func(context.Context, Send) error { panic("on purpose") }) }

func (p *puppet) end() { p.actions <- nil }

// Feed is a response that is still arriving. Its Answer has the body so far.
type Feed struct {
	Answer
	body  io.Reader
	close func() error
}

// Open sends r, and returns once the headers have come. It undoes gzip.
func (s *Site) Open(r Request) *Feed {
	s.t.Helper()
	req, err := http.NewRequestWithContext(s.t.Context(), r.method, "http://"+s.addr+r.target, strings.NewReader(r.body))
	must(s.t, err)
	req.Header = r.header.Clone()
	response, err := s.client.Do(req)
	must(s.t, err)
	f := &Feed{Answer{Status: response.StatusCode, Header: response.Header, t: s.t}, response.Body, response.Body.Close}
	s.t.Cleanup(f.Leave)
	if response.Header.Get("Content-Encoding") == "gzip" {
		f.body, err = gzip.NewReader(f.body)
		must(s.t, err)
	}
	return f
}

// Gets waits for the next bytes, and checks them.
func (f *Feed) Gets(want string) *Feed {
	f.t.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(f.body, got)
	must(f.t, err)
	Equal(f.t, "the next bytes", string(got), want)
	f.Body += want
	return f
}

// Ends checks that the stream has this much more, and then a clean end.
func (f *Feed) Ends(rest string) Answer {
	f.t.Helper()
	got, err := io.ReadAll(f.body)
	must(f.t, err)
	Equal(f.t, "the rest", string(got), rest)
	f.Body += rest
	return f.Answer
}

// BreaksOff checks that the stream has nothing more, and no clean end.
func (f *Feed) BreaksOff() {
	f.t.Helper()
	got, err := io.ReadAll(f.body)
	if err == nil || len(got) > 0 || strings.Contains(err.Error(), "Client.Timeout") {
		f.t.Fatalf("the stream was to break off, but had %.100q and then the error %v", got, err)
	}
}

// Leave hangs up.
func (f *Feed) Leave() { _ = f.close() }
