// Package wire is the line between core and the adapters. An adapter reads a
// request, runs the next handler into a buffer and writes a response; core
// decides everything else. The package is internal so that the line can move.
package wire

import (
	"context"
	"errors"
	"io"
	"mime/multipart"
	"net/http"
)

// Machine is an engine as an adapter sees it.
type Machine struct {
	// Covers reports whether a request of this method needs Serve. If not, the
	// adapter calls the next handler.
	Covers func(method string) bool
	// Serve takes a request through the state machine. It returns false if the
	// same engine is already serving it, and the adapter calls the next handler.
	Serve func(Exchange) bool
	// Status answers a request that asks about a key, or withdraws it.
	Status func(Request)
	// Answers lists the errors that Serve can send in place of the handler's response.
	Answers func() []Answer
}

// Answer is one of core's own answers, as a client receives it.
type Answer struct {
	// Code and Detail are in the body, in whatever form the policy gives that.
	Code, Detail string
	Response
}

// Request is one request on one router. Core uses it, and every string and slice
// that it gives, only until Serve or Status returns, so all of that may be pooled.
type Request interface {
	Context() context.Context
	Method() string
	// Target is the request target as sent: no cleaning, no unescaping.
	Target() string
	// Header returns every line of a request header, given its canonical name.
	Header(name string) []string
	Scope() string
	// Send writes a response over the headers that outer middleware has set.
	Send(Response)
}

// Exchange is a [Request] that has a body and a next handler.
type Exchange interface {
	Request
	Body() Body
	// Arriving returns the body's stream if the client may still be sending it, or nil.
	Arriving() io.Reader
	// EndsContext reports whether the router ends the context when the handler returns.
	EndsContext() bool
	// Attach leaves ctx where middleware outside ours will find it.
	Attach(ctx context.Context)
	// Run calls the next handler with ctx, and with body unless that is nil.
	// body is an [*io.SectionReader] of what Body gave, or else reads from Arriving.
	// Run restores the router's writer, also when the handler panics.
	Run(ctx context.Context, body io.Reader, capture Capture) Output
	// CanRelay reports whether the client would get a stream as it is flushed, and
	// could tell one that breaks off from one that ends. On HTTP/1.0 it could not.
	CanRelay() bool
	// Relay follows a Send with no body. It starts to pass stream on to the client,
	// and returns at once. await returns once the router needs nothing more from the
	// request's goroutine. It may panic with [http.ErrAbortHandler], unless a panic
	// is under way already.
	Relay(stream Stream) (await func(panicking bool))
}

// Stream is a response body that is still being made. If Read fails, the response
// must break off, so that the client cannot take a part for the whole.
type Stream interface {
	io.ReadCloser
	// Trailer follows a Read that returned [io.EOF].
	Trailer() []Field
}

// ErrBrokenOff ends a [Stream] that is not stored.
var ErrBrokenOff = errors.New("idemkit: the stream broke off, and is not stored")

// Flow takes the body of a response that reaches the client as it is flushed.
type Flow interface {
	io.Writer
	Flush()
}

// Body is a request body in the form that the router has it: a stream, a
// parsed form, or bytes that stay valid until the handler runs.
type Body struct {
	Stream io.Reader
	Form   *multipart.Form
	Bytes  []byte
	// Length is the declared length, or negative.
	Length int64
	// Parsed says that earlier middleware has read Stream.
	Parsed bool
	// Decoded says that earlier middleware may have decompressed Stream, which
	// then differs from Length.
	Decoded bool
	// TooLarge, if set, recognises the error of the router's own body limit.
	TooLarge func(error) bool
}

// Capture is what an adapter may ask of core while the handler runs.
type Capture interface {
	// Limit is the size past which a response cannot be buffered. If it is zero, core
	// has no use for the response, and the adapter may leave the router's writer alone.
	Limit() int64
	// TryStopBuffering reports whether the response may go straight to the client.
	// Core agrees if the request has no key and no transaction, and from then on
	// refuses to begin one. Once the handler has returned, goroutines that it left
	// behind use a plain pool instead.
	TryStopBuffering(handlerReturned bool) bool
	// MayFlow reports whether a response that the handler is flushing is to reach the
	// client now. If so the adapter calls Flow, or returns an [Output] with a Source.
	MayFlow(status int, contentType string) bool
	// Flow sends the status and headers, and takes over the body so far.
	Flow(head Output) Flow
	// Overflow announces a body that cannot be kept. It returns the status and
	// headers to stream it under, or false if the body must be discarded.
	Overflow(head Output) (Response, bool)
	// Unrendered returns the status to leave with the router for an error that
	// outer middleware is yet to render, and may never.
	Unrendered(status int) int
	// GaveUp is asked when the handler returns, with the context as inner
	// middleware left it. silent says that it set no status and wrote nothing.
	// If it gave up because its context ended, the result is the error to pass
	// outwards, and the adapter drops what it wrote and reports [GaveUp].
	GaveUp(inner context.Context, silent bool, err error) error
	// Deliver takes the output early, from a router that is about to commit the
	// response by itself. What Run returns is then ignored.
	Deliver(Output)
}

// Ending says how the handler's response left the adapter.
type Ending uint8

const (
	// Buffered is a response that nobody has seen yet.
	Buffered Ending = iota
	// Passed is left to the router: buffering was stopped, or an error is still to be rendered.
	Passed
	// Overflowed went through [Capture.Overflow].
	Overflowed
	// Flowed went through [Capture.Flow], or has a Source.
	Flowed
	// Escaped reached the client around the buffer.
	Escaped
	// GaveUp has no response: see [Capture.GaveUp].
	GaveUp
	// Detached has no response yet: a timeout gave up on a handler that runs on.
	Detached
)

// Output is what the handler produced.
type Output struct {
	Ending Ending
	Status int
	// Before and After are the response headers around the handler. After holds
	// the Content-Type that the router would send.
	Before, After http.Header
	Trailer       http.Header
	Body          []byte
	// Frame, if set, ends with Body, and core may write in the rest of it.
	Frame []byte
	// Source, if set, has the body in place of Body. Core reads it after Serve has returned.
	Source io.ReadCloser
	// Miss marks the router's own 404 or 405.
	Miss bool
	// Err is the error that the handler returned or recorded.
	Err error
	// Advice names a mistake in the middleware order, to be logged once.
	Advice string
}

// Response is a response that core has put in its final form.
type Response struct {
	Status int
	Header []Field
	Body   []byte
}

// Field is one change to the headers that outer middleware has set. Without
// Append it replaces the header, or removes it if there are no values. A name
// that starts with [http.TrailerPrefix] is a trailer.
type Field struct {
	Name   string
	Values []string
	Append bool
}

// IsMissStatus reports whether a router could have answered status by itself.
func IsMissStatus(status int) bool {
	return status == http.StatusNotFound || status == http.StatusMethodNotAllowed
}

// MustHaveScope panics, naming the choices, if an adapter was given no Scope.
func MustHaveScope(adapter string, has bool) {
	if !has {
		panic(adapter + ": Options.Scope is required: use " + adapter + ".ByAuthorization for fixed API keys, " +
			"a function that returns the caller's account id, or one that returns a constant for a public API")
	}
}
