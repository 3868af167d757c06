package adaptertest

import (
	"context"
	"io"
	"log"
	"mime/multipart"
	"net"
	"net/http"
	"time"

	"github.com/idemkit/idemkit/core"
)

// Router builds an [App] on one router.
type Router struct {
	Name  string
	Build func(App) Server
	// NetHTTP says that it runs on net/http, so it has HTTP/2 and streams uploads.
	NetHTTP bool
	// Stock says that it ships the middleware that [App.Stock] asks for.
	Stock bool
	// Decompresses says that it ships middleware that decompresses a request.
	Decompresses bool
}

// Side is where middleware goes, as seen from the adapter.
type Side string

// The sides.
const (
	Outside Side = "outside"
	Inside  Side = "inside"
)

// Server is a net/http or fasthttp server.
type Server interface{ Serve(net.Listener) error }

// App is an application in terms that every router can express. The router's
// recovery comes first, then the layers. Handler serves /things and all below it
// on every one of [Methods], and /readonly on GET.
type App struct {
	Layers  []Layer
	Handler Handler
	// Stock puts the router's logger, request id, CORS, gzip, and a rate limit of
	// [RateLimit] requests outside the layers.
	Stock bool
	// Timeout puts the router's timeout outside the layers, if it is not zero.
	Timeout time.Duration
	// TimeoutInside puts it inside them instead.
	TimeoutInside bool
	// Decompress puts the router's request decompression on one side of the
	// layers, if [Router.Decompresses].
	Decompress Side
	// Compress puts gzip outside the layers.
	Compress bool
	// Status, if set, is the engine whose Status the app serves at /keys, on every one of [Methods].
	Status *core.Engine
	// Streaming has fiber hand request bodies over as streams, as net/http does.
	Streaming bool
}

// TimeoutOn reports whether the app has the router's timeout on that side.
func (a App) TimeoutOn(side Side) bool { return a.Timeout > 0 && a.TimeoutInside == (side == Inside) }

// Methods are those that an [App] serves.
var Methods = []string{"GET", "POST", "PUT", "PATCH", "DELETE"}

// RateLimit is how many requests the stock rate limit lets through.
const RateLimit = 4

// Layer is the adapter, scoped by Authorization, if Engine is set, or else Func.
type Layer struct {
	Engine *core.Engine
	// SkipPath is a path for the adapter to skip.
	SkipPath string
	Func     func(c Call, next func())
}

// Handler answers a request.
type Handler func(Call)

// Call is one request, as a handler or middleware sees it.
type Call interface {
	Context() context.Context
	// Native is the router's own context, where that is a [context.Context].
	Native() context.Context
	SetContext(context.Context)
	Header(name string) string
	Body() io.Reader
	Form() (*multipart.Form, error)

	AddHeader(name, value string)
	DelHeader(name string)
	Reply(status int, body string)
	// Stream sends a body of unknown length in the router's streaming idiom.
	Stream(status int, body io.Reader)
	// Events streams what write sends, in the router's idiom for events. write may
	// run on another goroutine, after the handler has returned, so it must not use the call.
	Events(status int, write func(ctx context.Context, send Send))
	// Fail reports an error in the router's idiom. The app renders it as its
	// status, with its text as a text/plain body.
	Fail(Failure)
	// Return gives the router an error that the app does not render. Plain
	// net/http has no way to, so there it does nothing.
	Return(error)
	// StreamWithTrailer is Stream, with a trailer after the body.
	StreamWithTrailer(status int, body, name, value string)
}

// Send writes and flushes one event.
type Send func(event string) error

// Failure is an error with a status.
type Failure int

func (f Failure) Error() string { return "failed: " + http.StatusText(int(f)) }

// HTTP returns a quiet server for h that speaks HTTP/1 and HTTP/2.
func HTTP(h http.Handler) *http.Server {
	s := &http.Server{Handler: h, Protocols: new(http.Protocols), ErrorLog: log.New(io.Discard, "", 0)}
	s.Protocols.SetHTTP1(true)
	s.Protocols.SetUnencryptedHTTP2(true)
	return s
}
