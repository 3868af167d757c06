package core_test

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"mime/multipart"
	"net/http"
	"strings"
	"testing"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
	"github.com/idemkit/idemkit/internal/wire"
)

// sent is a request. Its zero value is an empty POST to / with the key k.
type sent struct {
	method, target, media, body string
	header                      http.Header
	// form stands for the body, as on a router that has parsed it.
	form      *multipart.Form
	anonymous bool
	// handler returns the status. Without one it is 201.
	handler func(ctx context.Context, body string) int
}

func withKey(lines ...string) sent { return sent{header: http.Header{"Idempotency-Key": lines}} }

// answer is what came of a request.
type answer struct {
	core.Event
	header http.Header
	body   string
	ran    bool
}

// to takes a request through the engine with no router and no socket, so that
// any bytes can be sent and the clock can be fake.
func (s sent) to(engine *core.Engine) answer {
	x := &exchange{sent: s}
	engine.Machine().Serve(x)
	x.answer.Event, _ = core.Result(x.attached)
	return x.answer
}

type exchange struct {
	sent     sent
	answer   answer
	attached context.Context
}

func (x *exchange) Context() context.Context   { return context.Background() }
func (x *exchange) Method() string             { return cmp.Or(x.sent.method, "POST") }
func (x *exchange) Target() string             { return cmp.Or(x.sent.target, "/") }
func (x *exchange) EndsContext() bool          { return false }
func (x *exchange) Attach(ctx context.Context) { x.attached = ctx }

func (x *exchange) Relay(wire.Stream) func(bool) { panic("its handler never flushes") }

func (x *exchange) CanRelay() bool { return false }

func (x *exchange) Arriving() io.Reader { return nil }

func (x *exchange) Scope() string {
	if x.sent.anonymous {
		return ""
	}
	return "caller"
}

func (x *exchange) Header(name string) []string {
	if lines, ok := x.sent.header[name]; ok {
		return lines
	}
	return http.Header{"Idempotency-Key": {"k"}, "Content-Type": {x.sent.media}}[name]
}

func (x *exchange) Body() wire.Body {
	if x.sent.form != nil {
		return wire.Body{Form: x.sent.form}
	}
	return wire.Body{Stream: strings.NewReader(x.sent.body), Length: int64(len(x.sent.body))}
}

func (x *exchange) Run(ctx context.Context, body io.Reader, _ wire.Capture) wire.Output {
	x.answer.ran = true
	status := http.StatusCreated
	if x.sent.handler != nil {
		received, _ := io.ReadAll(body) // a short read shows in the comparison
		status = x.sent.handler(ctx, string(received))
	}
	return wire.Output{Status: status, Body: []byte("from the handler")}
}

func (x *exchange) Send(r wire.Response) {
	x.answer.header, x.answer.body = http.Header{}, string(r.Body)
	for _, f := range r.Header {
		x.answer.header[f.Name] = f.Values
	}
}

func newEngine(t testing.TB, config core.Config) *core.Engine {
	t.Helper()
	if config.Store == nil {
		config.Store = memstore.New()
	}
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	engine, err := core.New(config)
	if err != nil {
		t.Fatal(err)
	}
	return engine
}

func (a answer) is(t testing.TB, want core.Outcome) answer {
	t.Helper()
	if a.Outcome != want {
		t.Fatalf("the outcome is %q (%d %s), want %q", a.Outcome, a.Status, a.body, want)
	}
	return a
}

// sameRequest reports whether policy replays first's answer to second.
func sameRequest(t testing.TB, policy core.Policy, first, second sent) bool {
	t.Helper()
	engine := newEngine(t, core.Config{Policy: policy})
	first.to(engine).is(t, core.Ran)
	retry := second.to(engine)
	if retry.Outcome != core.Replayed {
		retry.is(t, core.Reused)
	}
	return retry.Outcome == core.Replayed
}
