package core

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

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

	// keyLine is the first line of the key's header, by which a request that
	// meets an engine twice is told from another inside it.
	keyLine string
	body    body
	fields  [2]wire.Field // room for the headers of most responses

	// handlerCtx is the handler's context, and endHandler, if set, cancels it.
	handlerCtx context.Context
	endHandler context.CancelFunc
	// delivered says that the handler's output has been dealt with.
	delivered bool
	nested    atomic.Bool // another engine was met inside this one
}

// Machine connects the engine to the adapters of this module. Programs have no
// use for it, and what it returns is not part of the API.
func (e *Engine) Machine() wire.Machine {
	return wire.Machine{KeyHeader: e.config.Policy.Header, Needs: e.needs, Mark: e.mark, Serve: e.serve, Answers: e.config.Policy.answers}
}

func (e *Engine) needs(method string, hasKey bool) wire.Need {
	switch p := &e.config.Policy; {
	case e.config.Atomic || p.keyed(method, hasKey):
		return wire.Serving
	case !slices.Contains(p.Methods, method):
		return wire.Nothing
	case e.jobs.inUse.Load(): // A job needs the request's scope, so that a purge finds it.
		return wire.Serving
	}
	return wire.Marking
}

// marked is a request that has neither a key nor a transaction, only steps.
type marked struct{ attempt }

func (e *Engine) mark(ctx context.Context) wire.Mark {
	if servedBy(ctx) != nil {
		return nil
	}
	m := new(marked)
	m.enter(ctx, e)
	return m
}

// End implements [wire.Mark].
func (m *marked) End() { m.close() }

// servedBy returns the request whose handler ctx belongs to, while that runs.
func servedBy(ctx context.Context) *request {
	if w := workFrom(ctx); w != nil && !w.attempt.ended.Load() {
		return w.attempt.request
	}
	return nil
}

func (e *Engine) serve(x wire.Exchange) bool {
	// A request with another key than the one around it, such as an item of a
	// batch, is a request of its own.
	outer, policy := servedBy(x.Context()), &e.config.Policy
	nested := outer != nil && (len(x.Header(policy.Header)) == 0 || first(x.Header(outer.policy.Header)) == outer.keyLine)
	if nested && outer.engine == e {
		return false
	}
	keyLines := x.Header(policy.Header)
	r := &request{policy: policy, x: x, keyLine: first(keyLines)}
	r.enter(x.Context(), e)
	r.request, r.keyed = r, policy.keyed(x.Method(), len(keyLines) > 0)
	r.showToWatch()
	x.Attach(&r.work)
	defer func() {
		r.body.close()
		r.x, r.fields = nil, [2]wire.Field{} // A retried save keeps r, and must not keep the router's buffers.
		r.end()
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
			r.answer(r.begin(b, x.Gone))
		}
	}
	return true
}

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
	var out wire.Output
	var delivered *wire.Output // nil after a panic
	defer func() {
		r.handlerReturned()
		r.settle(delivered)
	}()
	r.runApp(func() { out = r.x.Run(r.handlerCtx, r.body.forHandler(), (*capture)(r)) })
	r.deliver(out)
	delivered = &out
}

// handlerReturned comes before the last write, which a transaction that the
// handler left open on its context would otherwise hold up.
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

	switch out.Ending {
	case wire.Buffered:
		response, firstOnly := r.responseOf(out)
		if problem := r.conclude(out, &response); problem != nil {
			r.refuse(problem)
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

// awaitOuterTimeout lets a timeout outside us notice its deadline. The handler's
// context has a timer of its own, and if we returned between the two, that
// middleware would take our silence for a 200.
func (r *request) awaitOuterTimeout() {
	if r.pastDeadline() {
		select {
		case <-r.Done():
		case <-time.After(time.Second):
		}
	}
}
