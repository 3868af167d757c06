// Package nethttp is what the adapters for routers on net/http share: reading
// the request, recording the response and sending it.
package nethttp

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/idemkit/idemkit/internal/contexts"
	"github.com/idemkit/idemkit/internal/wire"
)

// copyBack keeps what the handler left in its request: the server removes the
// files only of a form that it can see, and metrics read the pattern and its values.
func copyBack(r, inner *http.Request) {
	r.Form, r.PostForm, r.MultipartForm = inner.Form, inner.PostForm, inner.MultipartForm
	if inner.Pattern != r.Pattern { // The values are in fields that only a whole copy reaches.
		routed := inner.WithContext(r.Context())
		routed.Body = r.Body
		*r = *routed
	}
}

// Exchange is the part of [wire.Exchange] that needs no router. An adapter
// embeds it and adds Scope and Run.
type Exchange struct {
	// Writer and Request are as outer middleware passed them.
	Writer  http.ResponseWriter
	Request *http.Request

	attached context.Context
	recorder Recorder
	// inner is the handler's request, while its copying back waits for the relay.
	inner    *http.Request
	relaying bool
}

// Context implements [wire.Exchange].
func (x *Exchange) Context() context.Context { return x.Request.Context() }

// Method implements [wire.Exchange].
func (x *Exchange) Method() string { return x.Request.Method }

// Target implements [wire.Exchange].
func (x *Exchange) Target() string {
	if x.Request.RequestURI == "" { // not from a server
		return x.Request.URL.RequestURI()
	}
	return x.Request.RequestURI
}

// Header implements [wire.Exchange].
func (x *Exchange) Header(name string) []string { return x.Request.Header[name] }

// Body implements [wire.Exchange].
func (x *Exchange) Body() wire.Body {
	r := x.Request
	return wire.Body{
		Stream: r.Body,
		Length: r.ContentLength,
		Parsed: len(r.PostForm) > 0 || r.MultipartForm != nil,
		// Middleware that decompresses leaves the one header, or removes both.
		Decoded: len(r.Header["Content-Encoding"]) > 0 || len(r.Header["Content-Length"]) == 0,
	}
}

// Arriving implements [wire.Exchange].
func (x *Exchange) Arriving() io.Reader {
	if x.Request.ContentLength == 0 {
		return nil
	}
	return x.Request.Body
}

// Attach implements [wire.Exchange].
func (x *Exchange) Attach(ctx context.Context) { x.attached = ctx }

// Send implements [wire.Exchange].
func (x *Exchange) Send(response wire.Response) { send(x.Writer, response) }

// Enter returns the writer and the request for the next handler. routed is asked
// about a possible miss, and reports whether it came from a route of the app.
func (x *Exchange) Enter(ctx context.Context, body io.Reader, capture wire.Capture, routed func() bool) (*Recorder, *http.Request) {
	inner := x.Request.WithContext(ctx)
	if body != nil {
		inner.Body = io.NopCloser(body)
	}
	x.recorder.start(x.Writer, capture, routed)
	return &x.recorder, inner
}

// Leave follows the next handler.
func (x *Exchange) Leave(inner *http.Request) {
	if x.relaying { // The server's writer reads the request.
		x.inner = inner
	} else {
		copyBack(x.Request, inner)
	}
}

// EndsContext implements [wire.Exchange].
func (x *Exchange) EndsContext() bool { return x.Request.Context().Done() != nil }

// Rejoin is Leave for a router that hands the request back to outer middleware.
func (x *Exchange) Rejoin(inner *http.Request) *http.Request {
	x.Leave(inner)
	return inner.WithContext(contexts.Rejoin(x.attached, inner.Context()))
}

// send leaves the framing to the server, because outer middleware may yet
// compress the body or add to it.
func send(w http.ResponseWriter, response wire.Response) {
	setFields(w.Header(), response.Header)
	w.WriteHeader(response.Status)
	if len(response.Body) > 0 {
		_, _ = w.Write(response.Body) // a client that has left will retry
	}
}

func setFields(h http.Header, fields []wire.Field) {
	for _, f := range fields {
		switch name, isTrailer := strings.CutPrefix(f.Name, http.TrailerPrefix); {
		case isTrailer:
			h["Trailer"], h[f.Name] = append(slices.Clip(h["Trailer"]), name), slices.Clone(f.Values)
		case f.Append:
			outer := h[f.Name]
			for _, v := range f.Values {
				if !slices.Contains(outer, v) {
					h[f.Name] = append(slices.Clip(h[f.Name]), v)
				}
			}
		case len(f.Values) > 0:
			h[f.Name] = slices.Clone(f.Values) // Core shares them between requests.
		case f.Name == "Content-Type":
			h[f.Name] = nil // or the server would guess one
		default:
			delete(h, f.Name)
		}
	}
}
