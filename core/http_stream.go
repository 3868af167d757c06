package core

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/idemkit/idemkit/core/internal/broadcast"
	"github.com/idemkit/idemkit/internal/wire"
)

// stream is a keyed response that reaches its client before it is stored: a
// [wire.Flow]. The handler writes to one buffer. The adapter relays that to the first
// client, and to each retry that attaches, so no client can hold up the handler.
type stream struct {
	request *request
	head    wire.Response // as it will be stored, but for the body and the trailers
	buffer  *broadcast.Buffer
	state   streamState

	// client is the reader of the request's own client, and awaitClient waits for its relay.
	client      *broadcast.Reader
	awaitClient func(panicking bool)
}

type streamState uint8

const (
	streamKept    streamState = iota
	streamPiped               // past MaxResponseBytes: only the first client gets the rest
	streamDropped             // past MaxResponseBytes in a transaction, which will roll back
)

// flowing has each stream of this process that a retry can attach to, by its streamID.
var flowing sync.Map

type streamID struct {
	engine *Engine
	id     ID
}

func (r *request) streamID() streamID { return streamID{r.engine, r.claim.ID} }

func (r *request) isStream(status int, contentType string) bool {
	media, _, _ := strings.Cut(contentType, ";")
	media = strings.TrimSpace(media)
	isStreamType := strings.EqualFold(media, "text/event-stream") || strings.EqualFold(media, "application/x-ndjson")
	return isStreamType && r.keyed && status/100 == 2 && status != http.StatusNoContent && r.policy.ShouldStore(status)
}

// MayFlow reports false while the transaction is open. The response then stays in the
// adapter's buffer, so that a commit which fails can still be answered with a status.
func (c *capture) MayFlow(status int, contentType string) bool {
	return (*request)(c).isStream(status, contentType) && !c.tx.used() && c.x.CanRelay()
}

// breakIfFailed is for a response that is still in the adapter's buffer. If that is a
// stream whose handler has failed, it is to break off like one that has flowed. Where
// the client could not see that, it gets 503, and breakIfFailed reports true.
func (r *request) breakIfFailed(out *wire.Output) (answered bool) {
	late := r.pastDeadline()
	if !late && out.Err == nil && !r.discarded.Load() || !r.isStream(out.Status, out.After.Get("Content-Type")) {
		return false
	}
	if r.x.CanRelay() {
		out.Body = slices.Clone(out.Body) // The router may reuse its buffer.
		(*capture)(r).Flow(*out)
		if late {
			out.Ending = wire.GaveUp
		}
		return false
	}
	if late {
		r.gaveUp()
	} else {
		r.settle(&wire.Output{Ending: wire.Passed, Err: out.Err})
	}
	problem := *commitFailed
	problem.outcome = r.event.Outcome
	r.refuse(&problem)
	return true
}

func (c *capture) Flow(head wire.Output) wire.Flow {
	s := (*request)(c).startStream(head)
	s.awaitClient = c.x.Relay(s.client)
	return s
}

// startStream sends the status and headers. The caller relays the body.
func (r *request) startStream(head wire.Output) *stream {
	s := &stream{request: r, buffer: broadcast.New(head.Body)}
	head.Body = nil
	response, firstOnly := r.responseOf(head)
	s.head = wire.Response{Status: response.Status, Header: slices.Clip(slices.Clone(response.Header))}
	s.client, r.stream = s.buffer.NewReader(), s
	flowing.Store(r.streamID(), s)
	r.send(response, firstOnly...)
	return s
}

// Write implements [wire.Flow].
func (s *stream) Write(p []byte) (int, error) {
	r := s.request
	if s.state == streamKept && int64(len(s.buffer.Bytes()))+int64(len(p)) > r.engine.config.MaxResponseBytes {
		s.unlist()
		s.state = streamDropped
		if r.stopKeeping(wire.Output{Status: s.head.Status}) {
			s.state = streamPiped
			s.buffer.StopKeeping(s.client)
		}
	}
	if s.state == streamDropped {
		return 0, errResponseTooLarge
	}
	return s.buffer.Write(p)
}

// Flush implements [wire.Flow]. An open transaction stays open until the handler
// returns, so all that is written from then on waits for the commit.
func (s *stream) Flush() {
	if !s.request.tx.used() {
		s.buffer.Flush()
	}
}

// unlist lets no more retries attach.
func (s *stream) unlist() { flowing.CompareAndDelete(s.request.streamID(), s) }

// conclude follows the handler. It ends the stream cleanly only if the key is then done.
func (s *stream) conclude(out wire.Output) {
	r := s.request
	s.unlist()
	s.Flush()
	out.Status, r.event.Status = s.head.Status, s.head.Status
	trailer := trailerFields(out.Trailer)
	switch {
	case s.state == streamDropped:
		r.fail(responseTooLarge, errResponseTooLarge)
	case out.Ending == wire.GaveUp:
		r.gaveUp()
		r.awaitOuterTimeout()
	case out.Err != nil: // The status has gone out, so nothing else can show that the handler failed.
		r.settle(nil)
	case s.state == streamPiped:
		r.runAfterCommit(out)
	default:
		response := wire.Response{Status: out.Status, Header: slices.Concat(s.head.Header, trailer), Body: s.buffer.Bytes()}
		if r.conclude(out, &response) == nil {
			r.runAfterCommit(out)
		}
	}
	r.settle(&out)
	isDone := r.event.Outcome == Ran || r.event.Outcome == TakenOver
	if isDone && out.Err == nil && !r.discarded.Load() {
		s.buffer.End(trailer)
	}
	s.close(false)
}

// close breaks the stream off unless it has ended, and waits for the first client's relay.
func (s *stream) close(panicking bool) {
	s.request.stream = nil
	s.unlist()
	s.buffer.BreakOff()
	if s.awaitClient != nil { // Outer middleware can panic before the relay has begun.
		s.awaitClient(panicking)
	}
}

// streamFrom is for a handler that has returned, and left its body to be read from
// out.Source, as on fiber. The attempt lasts until that ends, so it outlives serve,
// which must run the result on a goroutine of its own.
func (r *request) streamFrom(out wire.Output) (rest func()) {
	s, ended := r.startStream(out), make(chan struct{})
	s.awaitClient = r.x.Relay(outlasting{s.client, ended})
	source, handlerErr := out.Source, out.Err
	return func() {
		defer close(ended)
		defer func() { // No middleware is there to recover from a panic in source, Config.Observe or a store.
			if cause := recover(); cause != nil {
				r.engine.fault("a stream's attempt panicked", fixTheCause, r.claim.ID, fmt.Errorf("%v", cause))
			}
		}()
		defer r.finish()
		var delivered *wire.Output
		defer func() { r.afterHandler(delivered) }()
		end := wire.Output{Ending: wire.Flowed, Err: errors.Join(handlerErr, s.copyFrom(source))}
		if err := (*capture)(r).GaveUp(r.handlerCtx, true, end.Err); err != nil {
			end.Ending, end.Err = wire.GaveUp, err
		}
		r.deliver(end)
		delivered = &end
	}
}

func (s *stream) copyFrom(source io.ReadCloser) error {
	defer source.Close()
	_, err := io.Copy(flushing{s}, source)
	return err
}

type flushing struct{ stream *stream }

func (f flushing) Write(p []byte) (int, error) {
	defer f.stream.Flush()
	return f.stream.Write(p)
}

// outlasting is a reader whose Close waits for the attempt to end. The router then keeps
// the request's memory, which the stream's writer may be using, even if the client has left.
type outlasting struct {
	*broadcast.Reader
	ended <-chan struct{}
}

func (o outlasting) Close() error {
	err := o.Reader.Close()
	<-o.ended
	return err
}

// flowingTwin returns the stream of a request in this process that is the same as r, or nil.
func (r *request) flowingTwin() *stream {
	found, _ := flowing.Load(r.streamID())
	if s, ok := found.(*stream); ok && s.request.fingerprint == r.fingerprint {
		return s
	}
	return nil
}

// attach answers a retry with the stream of the request that it repeats, from the start.
func (r *request) attach(s *stream) {
	r.event.Outcome = Replayed
	r.send(s.head, wire.Field{Name: r.policy.ReplayHeader, Values: isTrue})
	r.x.Relay(s.buffer.NewReader())(false)
}
