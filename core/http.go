package core

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/idemkit/idemkit/core/internal/httpmsg"
	"github.com/idemkit/idemkit/internal/payload"
	"github.com/idemkit/idemkit/internal/wire"
)

// The files named http*.go are the attempt's caller for HTTP. This one turns a
// verdict into a response, and a handler's output into a commit or an abort.

// request is an attempt that an adapter is serving.
type request struct {
	attempt
	policy *Policy
	x      wire.Exchange

	// keyLine is the first line of the key's header. When a request meets an engine
	// again, an equal line shows that it is the same request, not an item of a batch.
	keyLine string
	body    httpmsg.Body
	upload  upload        // in place of body, for an atomic request with no key
	fields  [2]wire.Field // room for the headers of most responses

	// handlerCtx is the handler's context, and endHandler, if set, cancels it.
	handlerCtx context.Context
	endHandler context.CancelFunc
	// stream is set while the response flows. rest, if set, ends the attempt after serve has returned.
	stream *stream
	rest   func()
	// delivered says that the handler's output has been dealt with.
	delivered bool
	nested    atomic.Bool // another engine was met inside this one
}

// Machine connects the engine to the adapters of this module. Programs have no
// use for it, and what it returns is not part of the API.
func (e *Engine) Machine() wire.Machine {
	return wire.Machine{Covers: e.covers, Serve: e.serve, Status: e.serveStatus, Answers: e.config.Policy.answers}
}

// covers reports whether requests of this method go through serve. Those with no
// key do too, for their transaction, steps and jobs.
func (e *Engine) covers(method string) bool {
	return e.config.Atomic || slices.Contains(e.config.Policy.Methods, method)
}

// servedBy returns the request whose handler ctx belongs to, while that runs.
func servedBy(ctx context.Context) *request {
	if w := workFrom(ctx); w != nil && !w.attempt.ended.Load() {
		return w.attempt.request
	}
	return nil
}

func (e *Engine) serve(x wire.Exchange) bool {
	policy := &e.config.Policy
	keyLines := x.Header(policy.Header)
	keyed := policy.keyed(x.Method(), len(keyLines) > 0)
	// A request with another key than the one around it, such as an item of a
	// batch, is a request of its own.
	outer := servedBy(x.Context())
	nested := outer != nil && (len(keyLines) == 0 || first(x.Header(outer.policy.Header)) == outer.keyLine)
	switch {
	case !nested:
	case outer.engine == e:
		return false
	case !outer.mayCommit(): // Two engines clash only if both have something to commit.
		nested = false
	case !keyed && !e.config.Atomic:
		return false
	}
	r := &request{policy: policy, x: x, keyLine: first(keyLines)}
	r.enter(x.Context(), e)
	r.request, r.keyed = r, keyed
	r.showToWatch()
	x.Attach(&r.work)
	defer func() {
		r.x, r.fields = nil, [2]wire.Field{} // A retried save keeps r, and must not keep the router's buffers.
		if r.rest != nil {
			go r.rest()
		} else {
			r.finish()
		}
	}()

	switch {
	case nested:
		outer.nested.Store(true)
		e.advise("two engines cover one route; exclude it from the outer one with Options.Skip")
		r.refuse(nestedEngines)
	case !r.keyed:
		r.runHandler() // for its transaction and steps
	default:
		if b, problem := r.identify(keyLines); problem != nil {
			r.refuse(problem)
		} else {
			r.claimAndAnswer(b)
		}
	}
	return true
}

// finish comes last, however the request was answered.
func (r *request) finish() {
	r.body.Close()
	r.upload.close()
	r.end()
}

// claimAndAnswer lets a duplicate that waits stop waiting once it can attach to a stream.
func (r *request) claimAndAnswer(b bid) {
	var twin *stream
	canAttach := func() bool {
		if twin == nil && r.engine.config.Wait > 0 {
			twin = r.flowingTwin()
		}
		return twin != nil
	}
	if v, stored := r.begin(b, canAttach); v == verdictRunning && canAttach() {
		r.attach(twin)
	} else {
		r.answer(v, stored)
	}
}

// mayCommit reports whether the request has a response to store, or may have a transaction.
func (r *request) mayCommit() bool { return r.keyed || r.isAtomic() }

// answer acts on the verdict of begin.
func (r *request) answer(v verdict, stored []byte) {
	switch v {
	case verdictRun:
		r.runHandler()
	case verdictReplay:
		r.sendReplay(stored)
	case verdictRunning:
		r.refuse(r.policy.inProgress())
	case verdictReused:
		r.refuse(r.policy.reused())
	case verdictUnknown:
		r.refuse(outcomeUnknown)
	case verdictGone:
		r.refuse(responseUnavailable)
	case verdictCancelled:
		r.refuse(requestCancelled)
	case verdictUnavailable:
		r.refuse(storeUnavailable)
	}
}

// requestCancelled has the status and the code of responseUnavailable, which clients already take as final.
var requestCancelled = refused(410, CodeResponseUnavailable,
	"This request was cancelled before it finished, and will not be carried out. Do not send it again with this key.")

func (r *request) sendReplay(stored []byte) {
	response, err := payload.ParseResponse(stored)
	if err != nil {
		r.answer(r.unreadable(err), nil)
		return
	}
	if response.Status >= 500 && r.policy.RetryHeader != "" {
		response.Header = append(response.Header, set(r.policy.RetryHeader, "false"))
	}
	r.send(response, wire.Field{Name: r.policy.ReplayHeader, Values: isTrue})
}

var isTrue = []string{"true"}

// runHandler gives a keyed handler the values and the deadline of its request,
// but not the cancellation: a client that hung up is the one that will retry.
// Where the router would end that context once the handler returns, so do we.
func (r *request) runHandler() {
	switch deadline, timed := r.Deadline(); {
	case !r.keyed:
		r.handlerCtx = &r.work
	case timed:
		r.handlerCtx, r.endHandler = context.WithDeadline(r.detached, deadline)
	case r.x.EndsContext():
		r.handlerCtx, r.endHandler = context.WithCancel(r.detached)
	default:
		r.handlerCtx = r.detached
	}
	body := r.bodyForHandler()
	var out wire.Output
	var delivered *wire.Output // nil after a panic
	defer func() {
		if r.rest == nil {
			r.afterHandler(delivered)
		}
	}()
	r.runApp(func() { out = r.x.Run(r.handlerCtx, body, (*capture)(r)) })
	if out.Source != nil {
		r.rest = r.streamFrom(out)
		return
	}
	r.deliver(out)
	delivered = &out
}

// afterHandler follows every handler. delivered is nil if there was a panic.
func (r *request) afterHandler(delivered *wire.Output) {
	r.handlerReturned()
	if s := r.stream; s != nil {
		s.unlist()
		defer s.close(true)
	}
	r.settle(delivered)
}

// handlerReturned ends the handler's context. That rolls back any transaction of the
// app's that is still open on the context, and would block our own write to the store.
func (r *request) handlerReturned() {
	r.close()
	if r.endHandler != nil {
		r.endHandler()
	}
}

// deliver deals with the handler's output, once.
func (r *request) deliver(out wire.Output) {
	if r.delivered {
		return
	}
	r.delivered = true
	r.handlerReturned()
	r.event.Status, r.event.HandlerErr = out.Status, out.Err
	if out.Advice != "" {
		r.engine.advise(out.Advice)
	}

	if out.Ending == wire.Buffered && r.breakIfFailed(&out) {
		return
	}
	if r.stream != nil {
		r.stream.conclude(out)
		return
	}
	switch out.Ending {
	case wire.Buffered:
		response, firstOnly := r.responseOf(out)
		if problem := r.conclude(out, &response); problem != nil {
			r.refuse(cmp.Or(r.uploadProblem(), problem))
		} else {
			r.runAfterCommit(out)
			r.send(response, firstOnly...)
		}
	case wire.Escaped:
		if r.conclude(out, nil) == nil {
			r.runAfterCommit(out)
		}
	case wire.Overflowed:
		if r.tx.used() {
			r.refuse(r.fail(responseTooLarge, errResponseTooLarge))
		} else {
			r.runAfterCommit(out)
		}
	case wire.GaveUp:
		r.gaveUp()
		r.awaitOuterTimeout()
	case wire.Detached:
		r.detach()
	case wire.Passed:
		if out.Err == nil {
			r.runAfterCommit(out)
		}
	}
}

// runAfterCommit runs what the handler gave to [AfterCommit], if out is a success.
func (r *request) runAfterCommit(out wire.Output) {
	if out.Status < 400 && !r.discarded.Load() {
		r.tx.runAfterCommit()
	}
}

// awaitOuterTimeout waits until timeout middleware outside ours has seen its deadline.
// The handler's context has a timer of its own, which can fire first. If we returned
// then, that middleware would send an empty 200.
func (r *request) awaitOuterTimeout() {
	if r.pastDeadline() {
		select {
		case <-r.Done():
		case <-time.After(time.Second):
		}
	}
}
