package nethttp

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/idemkit/idemkit/adapters/internal/embedded"
	"github.com/idemkit/idemkit/internal/wire"
)

// CanRelay implements [wire.Exchange]. Under [http.TimeoutHandler] the innermost writer is a buffer.
func (x *Exchange) CanRelay() bool {
	innermost := x.Writer
	for w, ok := unwrap(innermost); ok; w, ok = unwrap(w) {
		innermost = w
	}
	_, flushes := innermost.(http.Flusher)
	return flushes && x.Request.ProtoAtLeast(1, 1)
}

// Relay implements [wire.Exchange]. It writes on a goroutine of its own, because the
// request's goroutine runs the handler, which must not wait for the client.
func (x *Exchange) Relay(stream wire.Stream) (await func(panicking bool)) {
	w, ctx := x.Writer, x.Request.Context()
	stop := context.AfterFunc(ctx, func() { _ = stream.Close() })
	ended := make(chan bool, 1)
	x.relaying = true
	go func() { ended <- relay(w, stream) }()
	return func(panicking bool) {
		whole := <-ended
		stop()
		x.relaying = false
		if x.inner != nil {
			x.Leave(x.inner)
		}
		// A panic is the last resort: recovery middleware may swallow it, and end the body cleanly.
		if !whole && !breakOff(w) && !panicking && ctx.Value(http.ServerContextKey) != nil {
			panic(http.ErrAbortHandler)
		}
	}
}

// relay reports whether w has taken the stream to a clean end.
func relay(w http.ResponseWriter, stream wire.Stream) (whole bool) {
	defer stream.Close()
	defer func() { _ = recover() }() // A panic in outer middleware's writer must not end the process.
	for buffer := make([]byte, 8<<10); ; {
		tryFlush(w)
		n, err := stream.Read(buffer)
		if errors.Is(err, io.EOF) {
			setFields(w.Header(), stream.Trailer())
			return true
		} else if err != nil {
			return false
		}
		if _, err := w.Write(buffer[:n]); err != nil {
			return false
		}
	}
}

// tryFlush ignores a writer in between that cannot flush. Echo panics then.
func tryFlush(w http.ResponseWriter) {
	defer func() { _ = recover() }()
	_ = http.NewResponseController(w).Flush() // The next write reports a client that has left.
}

// breakOff keeps the server from ending the response cleanly, whatever outer middleware
// goes on to do: a write deadline in the past closes the connection, or resets the
// stream on HTTP/2. It reports false if it could not reach the server's writer.
func breakOff(w http.ResponseWriter) bool {
	for ok := true; ok; w, ok = unwrap(w) {
		if d, can := w.(interface{ SetWriteDeadline(time.Time) error }); can && d.SetWriteDeadline(time.Unix(1, 0)) == nil {
			return true
		}
	}
	return false
}

// unwrap also gets past writers with no Unwrap, such as that of gin-contrib/gzip.
func unwrap(w http.ResponseWriter) (http.ResponseWriter, bool) {
	if wrapper, ok := w.(interface{ Unwrap() http.ResponseWriter }); ok {
		return wrapper.Unwrap(), true
	}
	return embedded.Field(w, "ResponseWriter")
}
