package anyfiber

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/idemkit/idemkit/adapters/internal/embedded"
	"github.com/idemkit/idemkit/internal/wire"
)

// remainder replays the part of a response stream that was read, then goes on
// with it. It is for a stream that is too long to keep, or broke off.
type remainder struct {
	prefix io.Reader
	stream io.Reader
	size   int   // as declared, or negative
	err    error // why it broke off
}

// readStream reads at most one byte past limit. Response.Body would read without
// a bound, and return the text of an error as the body.
func readStream(response *fasthttp.Response, limit int64) ([]byte, *remainder) {
	stream, size := response.BodyStream(), response.Header.ContentLength()
	most := limit + 1
	if size >= 0 {
		most = min(most, int64(size))
	}
	body, err := io.ReadAll(io.LimitReader(stream, most))
	if err == nil && size >= 0 && int64(len(body)) < most {
		err = io.ErrUnexpectedEOF
	}
	if err == nil && int64(len(body)) <= limit {
		return body, nil
	}
	return body, &remainder{prefix: bytes.NewReader(body), stream: stream, size: size, err: err}
}

func (r *remainder) Read(p []byte) (int, error) {
	if n, _ := r.prefix.Read(p); n > 0 {
		return n, nil
	}
	if r.err != nil {
		return 0, r.err
	}
	return r.stream.Read(p)
}

// CloseWithError implements [fasthttp.ReadCloserWithError].
func (r *remainder) CloseWithError(cause error) error { return closeStream(r.stream, cause) }

// closeStream closes a stream in both of the ways that fasthttp would.
func closeStream(stream io.Reader, cause error) (err error) {
	if c, ok := stream.(io.Closer); ok {
		err = c.Close()
	}
	if c, ok := stream.(fasthttp.ReadCloserWithError); ok {
		err = errors.Join(err, c.CloseWithError(cause))
	}
	return err
}

// source is the handler's stream, as core takes it.
type source struct {
	io.Reader
	// ready, if set, comes before the first read.
	ready func()
}

func (s *source) Read(p []byte) (int, error) {
	if s.ready != nil {
		s.ready()
		s.ready = nil
	}
	return s.Reader.Read(p)
}

func (s *source) Close() error { return closeStream(s.Reader, nil) }

// keepFor lets a stream use c, which fiber v3 would give to another request. Its sse
// middleware has seen to that already, and calls its handler with c at the first read.
// That must follow outer middleware, which may take the attempt's context off c.
func (x *exchange[C]) keepFor(ctx context.Context, s *source) {
	a, c := x.adapter, x.c
	if a.Abandon == nil {
		return
	}
	if a.Abandoned(c) {
		started := make(chan struct{})
		x.onRelay = sync.OnceFunc(func() {
			a.SetContext(c, ctx)
			close(started)
		})
		s.ready = func() {
			select {
			case <-started:
			case <-time.After(time.Second): // fasthttp drops a response that has timed out, and never reads it.
			}
		}
	}
	a.Abandon(c)
}

// CanRelay implements [wire.Exchange].
func (r request) CanRelay() bool { return r.fast.Request.Header.IsHTTP11() }

// Relay implements [wire.Exchange]. fasthttp reads the stream once all middleware has returned.
func (x *exchange[C]) Relay(stream wire.Stream) (await func(panicking bool)) {
	conn := x.fast.Conn()
	if inner, ok := embedded.Field(conn, "Conn"); ok { // fasthttp gives its own wrapper to another client once this one has left.
		conn = inner
	}
	x.fast.Response.ImmediateHeaderFlush = true
	x.fast.Response.SetBodyStream(relayed{stream, conn, x.onRelay}, chunked)
	return func(bool) {}
}

// relayed closes the connection if its stream breaks off. An error is not enough:
// fasthttp's compression can take one for the end of the body.
type relayed struct {
	wire.Stream
	conn    net.Conn
	onRelay func() // may be nil
}

func (r relayed) Read(p []byte) (int, error) {
	if r.onRelay != nil {
		r.onRelay()
	}
	n, err := r.Stream.Read(p)
	if errors.Is(err, wire.ErrBrokenOff) && r.conn != nil {
		_ = r.conn.Close()
	}
	return n, err
}
