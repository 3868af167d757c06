// Package idemclient is the client's half: an [http.RoundTripper] that gives
// each write an idempotency key, and retries it with that key and the same
// bytes until it has an answer. It logs nothing.
package idemclient

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-retryablehttp"
)

// Options configures [New]. A field that is zero or negative takes its default.
type Options struct {
	// Transport makes each attempt. The default is [http.DefaultTransport].
	Transport http.RoundTripper
	// Header carries the key. The default is Idempotency-Key.
	Header string
	// Methods get a key. The default is POST, PATCH and DELETE. List only those
	// on which the server honours it: QX and Stripe do so on POST alone.
	Methods []string
	// MaxAttempts includes the first. The default is 12, which with the default
	// waits outlasts the 30-second lease of a server that died.
	MaxAttempts int
	// MinWait is the backoff after the first attempt. It doubles up to MaxWait,
	// and up to half is taken off at random. The defaults are 100ms and 10s.
	MinWait, MaxWait time.Duration
	// RetryPlainConflict takes a write's 409 that has no code in its body for
	// "still running", as the IETF draft sends it. It is off by default, because a
	// handler's own conflict can look the same.
	RetryPlainConflict bool
}

// New returns a transport for an [http.Client], safe for concurrent use.
//
// A request on one of Methods keeps its key or gets a random one, which then
// shows in [http.Response.Request]. Such a request, and any GET, HEAD, OPTIONS
// or PUT, is retried after a network error, 408, 425, 429, "still running", or a
// 5xx that waiting can mend. Stripe-Should-Retry overrules the status of an
// error, and a replay is never retried. Any other request is sent once. A body
// without GetBody is held in memory.
//
// Retry-After is added to the backoff. The transport gives up, and returns the
// last attempt's response or error, after MaxAttempts, when the wait would pass
// the context's deadline, or when Retry-After is past both a minute and MaxWait.
func New(options Options) http.RoundTripper {
	if options.Transport == nil {
		options.Transport = http.DefaultTransport
	}
	if options.Methods = slices.Clone(options.Methods); len(options.Methods) == 0 {
		options.Methods = []string{http.MethodPost, http.MethodPatch, http.MethodDelete}
	}
	options.Header = cmp.Or(options.Header, "Idempotency-Key")
	options.MaxAttempts = cmp.Or(max(options.MaxAttempts, 0), 12)
	options.MinWait = cmp.Or(max(options.MinWait, 0), 100*time.Millisecond)
	options.MaxWait = cmp.Or(max(options.MaxWait, 0), max(options.MinWait, 10*time.Second))
	return &transport{options}
}

type transport struct{ options Options }

func (t *transport) RoundTrip(original *http.Request) (*http.Response, error) {
	keyed := slices.ContainsFunc(t.options.Methods, func(m string) bool { return strings.EqualFold(m, original.Method) })
	if !keyed && !repeatable(original.Method) {
		return t.options.Transport.RoundTrip(original)
	}
	request, err := rewindable(original)
	if err != nil {
		return nil, fmt.Errorf("idemclient: read the request body: %w", err)
	}
	if keyed {
		t.giveKey(request.Request)
	}

	c := &call{options: &t.options, keyed: keyed}
	response, err := (&retryablehttp.Client{
		// Redirects are left to the caller's client, which has the rules and the cookies.
		HTTPClient: &http.Client{
			Transport:     c,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		RetryMax:     t.options.MaxAttempts - 1,
		CheckRetry:   c.shouldRetry,
		Backoff:      func(_, _ time.Duration, _ int, _ *http.Response) time.Duration { return c.wait },
		ErrorHandler: retryablehttp.PassthroughErrorHandler,
	}).Do(request)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return nil, wrapped.Err // the caller's client wraps it again
	}
	return response, err
}

// CloseIdleConnections is what [http.Client.CloseIdleConnections] looks for.
func (t *transport) CloseIdleConnections() {
	(&http.Client{Transport: t.options.Transport}).CloseIdleConnections()
}

func repeatable(method string) bool {
	switch method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodPut:
		return true
	}
	return false
}

func (t *transport) giveKey(request *http.Request) {
	name := t.options.Header
	for present, values := range request.Header {
		if strings.EqualFold(present, name) && len(values) > 0 && values[0] != "" {
			return
		}
	}
	// A redirect is still the same write: an attempt before it may have run.
	var key string
	if redirect := request.Response; redirect != nil && redirect.Request != nil {
		key = redirect.Request.Header.Get(name)
	}
	request.Header.Set(name, cmp.Or(key, rand.Text()))
}

// rewindable returns a copy of original whose body can be sent many times.
func rewindable(original *http.Request) (*retryablehttp.Request, error) {
	request := &retryablehttp.Request{Request: original.Clone(original.Context())}
	request.RequestURI = "" // a proxy's request has one, and http.Client refuses it
	if request.Header == nil {
		request.Header = http.Header{}
	}
	if original.Body == nil || original.Body == http.NoBody {
		return request, nil
	}
	closeBody := sync.OnceFunc(func() { _ = original.Body.Close() })
	defer closeBody()

	if original.GetBody != nil {
		err := request.SetBody(func() (io.Reader, error) { return original.GetBody() })
		request.ContentLength = original.ContentLength
		return request, err
	}
	// Closing is the only way to interrupt the read of a pipe.
	defer context.AfterFunc(original.Context(), closeBody)()
	body, err := io.ReadAll(original.Body)
	switch {
	case err != nil:
		return nil, cmp.Or(original.Context().Err(), err)
	case original.ContentLength > 0 && original.ContentLength != int64(len(body)):
		return nil, fmt.Errorf("it has %d bytes, but ContentLength is %d", len(body), original.ContentLength)
	}
	request.Trailer = original.Trailer.Clone() // its values are set during the read
	return request, request.SetBody(bytes.NewReader(body))
}
