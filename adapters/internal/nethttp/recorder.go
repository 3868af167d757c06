package nethttp

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/idemkit/idemkit/internal/wire"
)

var errDiscarded = errors.New("idemkit: the response is past Config.MaxResponseBytes, so its transaction rolls back")

type mode uint8

const (
	buffering   mode = iota
	passing          // core has no use for the response, which goes out untouched
	flowing          // a keyed stream, which core relays and keeps
	overflowing      // past the cap, under the headers that core gave
	discarding       // past the cap in a transaction
)

// Recorder holds a response back until core has dealt with it. It has no
// Unwrap, through which [http.ResponseController] would reach the socket.
type Recorder struct {
	outer    http.ResponseWriter
	capture  wire.Capture
	flow     wire.Flow
	routed   func() bool
	mode     mode
	returned bool // the handler has returned

	// The headers on entry, as the handler has them, and at WriteHeader.
	before, header, committed http.Header

	status int
	// body is the end of frame, which has room for core to encode it in place.
	body, frame []byte
}

func (r *Recorder) start(outer http.ResponseWriter, capture wire.Capture, routed func() bool) {
	*r = Recorder{outer: outer, capture: capture, routed: routed, header: outer.Header().Clone()}
	if len(r.header) > 0 {
		r.before = r.header.Clone()
	}
}

// Header implements [http.ResponseWriter].
func (r *Recorder) Header() http.Header { return r.header }

// WriteHeader implements [http.ResponseWriter]. It drops interim responses.
func (r *Recorder) WriteHeader(status int) {
	if r.Committed() {
		return
	}
	if status < 100 || status > 999 {
		panic(fmt.Sprintf("invalid WriteHeader code %v", status)) // as net/http does, but before the save
	}
	if status < 200 && status != http.StatusSwitchingProtocols {
		return
	}
	r.status, r.committed = status, r.header.Clone()
	if r.mode == passing {
		r.forward()
	}
}

// Committed reports whether the status and headers are fixed.
func (r *Recorder) Committed() bool { return r.status != 0 }

// Flowing reports whether the response is a keyed stream that has begun to reach the client.
// Another goroutine then has the outer writer.
func (r *Recorder) Flowing() bool { return r.mode == flowing }

// Write implements [http.ResponseWriter].
func (r *Recorder) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	if r.mode == buffering {
		if r.status == http.StatusNoContent || r.status == http.StatusNotModified {
			return len(p), nil
		}
		if int64(len(r.body))+int64(len(p)) <= r.capture.Limit() {
			r.buffer(p)
			return len(p), nil
		}
		if !r.TryStopBuffering() {
			r.overflow(p)
		}
	}
	switch r.mode {
	case discarding:
		return 0, errDiscarded
	case flowing:
		return r.flow.Write(p)
	}
	return r.outer.Write(p)
}

func (r *Recorder) buffer(p []byte) {
	const roomAfter = 4
	size := len(r.body) + len(p)
	if cap(r.frame)-len(r.frame) < len(p)+roomAfter {
		// Doubling, because append grows a large slice in steps that copy it five times over.
		capacity := max(size, int(min(2*int64(len(r.body)), r.capture.Limit())))
		roomBefore := min(128+capacity/16, 16<<10)
		r.frame = append(make([]byte, roomBefore, roomBefore+capacity+roomAfter), r.body...)
	}
	r.frame = append(r.frame, p...)
	r.body = r.frame[len(r.frame)-size:]
}

func (r *Recorder) overflow(next []byte) {
	const sniffed = 512
	head := r.output(wire.Overflowed)
	r.sniff(append(r.body, next[:min(len(next), sniffed)]...))
	r.mode = discarding
	if response, ok := r.capture.Overflow(head); ok {
		r.mode, response.Body = overflowing, r.body
		if announced := r.committed["Trailer"]; announced != nil {
			r.outer.Header()["Trailer"] = announced
		}
		send(r.outer, response)
	}
	r.body, r.frame = nil, nil
}

// Flush implements [http.Flusher]. While the response is held back it only
// fixes the status and headers.
func (r *Recorder) Flush() { _ = r.FlushError() }

// FlushError is Flush for [http.ResponseController].
func (r *Recorder) FlushError() error {
	r.WriteHeader(http.StatusOK)
	if r.mode == buffering && r.capture.MayFlow(r.status, r.committed.Get("Content-Type")) {
		r.mode, r.flow = flowing, r.capture.Flow(r.output(wire.Flowed))
		r.body, r.frame = nil, nil
	}
	if r.mode == flowing {
		r.flow.Flush()
	} else if r.TryStopBuffering() || r.mode == overflowing {
		return http.NewResponseController(r.outer).Flush()
	}
	return nil
}

// Hijack implements [http.Hijacker], for a request with no key and no transaction.
func (r *Recorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if !r.TryStopBuffering() {
		return nil, nil, fmt.Errorf("idemkit: a request with a key or a transaction cannot be hijacked: %w", http.ErrNotSupported)
	}
	if lazy, ok := r.outer.(interface{ WriteHeaderNow() }); ok && r.Committed() {
		lazy.WriteHeaderNow() // gin would keep the 101 to itself
	}
	return http.NewResponseController(r.outer).Hijack()
}

// SetReadDeadline serves [http.ResponseController].
func (r *Recorder) SetReadDeadline(t time.Time) error {
	return http.NewResponseController(r.outer).SetReadDeadline(t)
}

// SetWriteDeadline serves [http.ResponseController].
func (r *Recorder) SetWriteDeadline(t time.Time) error {
	return http.NewResponseController(r.outer).SetWriteDeadline(t)
}

// EnableFullDuplex serves [http.ResponseController].
func (r *Recorder) EnableFullDuplex() error {
	return http.NewResponseController(r.outer).EnableFullDuplex()
}

// TryStopBuffering stops buffering if core agrees, and reports whether it has stopped.
func (r *Recorder) TryStopBuffering() bool {
	if r.mode == buffering && r.capture.TryStopBuffering(r.returned) {
		r.mode = passing
		if r.Committed() {
			r.forward()
		}
	}
	return r.mode == passing
}

func (r *Recorder) forward() {
	r.setOuterHeader(r.committed)
	for name, values := range r.header {
		if strings.HasPrefix(name, http.TrailerPrefix) { // The server must know before it picks the framing.
			r.outer.Header()[name] = values
		}
	}
	r.outer.WriteHeader(r.status)
	if len(r.body) > 0 {
		_, _ = r.outer.Write(r.body) // the handler's next write reports a client that has left
	}
	r.body, r.frame = nil, nil
}

func (r *Recorder) setOuterHeader(h http.Header) {
	outer := r.outer.Header()
	for name := range r.before {
		delete(outer, name)
	}
	maps.Copy(outer, h)
}

// Pass leaves a response that is not yet committed to the router.
func (r *Recorder) Pass() wire.Output {
	r.setOuterHeader(r.header)
	return wire.Output{Ending: wire.Passed}
}

// Finish returns what the handler produced, once it has returned.
func (r *Recorder) Finish() wire.Output {
	r.returned = true
	switch {
	case r.TryStopBuffering() && !r.Committed():
		return r.Pass()
	case r.mode == passing:
		r.forwardTrailers()
		return wire.Output{Ending: wire.Passed, Status: r.status}
	case r.mode == flowing:
		return wire.Output{Ending: wire.Flowed, Trailer: r.trailers()}
	case r.mode == overflowing:
		r.forwardTrailers()
		fallthrough
	case r.mode == discarding:
		return wire.Output{Ending: wire.Overflowed, Status: r.status}
	}
	r.WriteHeader(http.StatusOK)
	r.sniff(r.body)
	out := r.output(wire.Buffered)
	out.Frame, out.Trailer = r.frame, r.trailers()
	return out
}

// GaveUp returns the error to pass outwards if the handler, which has returned
// err, gave up because its context ended. What it wrote is then dropped.
func (r *Recorder) GaveUp(inner context.Context, silent bool, err error) error {
	r.returned = true
	if r.Flowing() { // Nothing shows whether a stream is whole, so it is whole only if it ended in time.
		return r.capture.GaveUp(inner, true, err)
	}
	if r.TryStopBuffering() || r.mode != buffering {
		return nil
	}
	return r.capture.GaveUp(inner, silent && !r.Committed(), err)
}

// trailers returns those that the handler announced, or set with the prefix.
func (r *Recorder) trailers() (found http.Header) {
	add := func(name string, values []string) {
		if len(values) > 0 {
			if found == nil {
				found = http.Header{}
			}
			found[name] = values
		}
	}
	for _, line := range r.committed["Trailer"] {
		for name := range strings.SplitSeq(line, ",") {
			name = http.CanonicalHeaderKey(strings.TrimSpace(name))
			add(name, r.header[name])
		}
	}
	for name, values := range r.header {
		if name, ok := strings.CutPrefix(name, http.TrailerPrefix); ok {
			add(http.CanonicalHeaderKey(name), values)
		}
	}
	return found
}

func (r *Recorder) forwardTrailers() {
	for name, values := range r.trailers() {
		delete(r.outer.Header(), name) // or an announced one would be sent twice
		r.outer.Header()[http.TrailerPrefix+name] = values
	}
}

func (r *Recorder) output(ending wire.Ending) wire.Output {
	return wire.Output{
		Ending: ending, Status: r.status, Before: r.before, After: r.committed, Body: r.body,
		Miss: wire.IsMissStatus(r.status) && !r.routed(),
	}
}

// sniff guesses a missing Content-Type as the server would, so that the guess
// is stored. An encoding announced by outer middleware is not yet applied.
func (r *Recorder) sniff(body []byte) {
	_, typed := r.committed["Content-Type"]
	encoded := r.committed.Get("Content-Encoding") != r.before.Get("Content-Encoding")
	if !typed && !encoded && len(body) > 0 {
		r.committed.Set("Content-Type", http.DetectContentType(body))
	}
}

// Buffered returns the part of the body that is held back.
func (r *Recorder) Buffered() []byte { return r.body }
