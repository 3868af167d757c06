package core

import (
	"errors"
	"net/http"
	"time"

	"github.com/idemkit/idemkit/internal/crashpoint"
	"github.com/idemkit/idemkit/internal/live"
	"github.com/idemkit/idemkit/internal/payload"
	"github.com/idemkit/idemkit/internal/wire"
)

// The state machine, from top to bottom:
//
//	(none) --claim--> running --stored status--> done --retention--> (none)
//	                     |--other status, or panic--> (none)
//	                     '--owner died, lease ran out--> abandoned --same request--> running
//	                                                         '--retention--> (none)

func (e *Engine) serve(x wire.Exchange) bool {
	outer := requestFrom(x.Context())
	nested := outer != nil && !outer.ended.Load()
	if nested && outer.engine == e {
		return false
	}
	r := e.newRequest(x)
	defer r.end()
	keyLines := x.Header(r.policy.Header)
	r.keyed = e.keyed(x.Method(), len(keyLines) > 0)

	switch {
	case nested:
		outer.nested.Store(true)
		e.advise("two engines cover one route; exclude it from the outer one with Options.Skip")
		r.refuse(nestedEngines)
	case !r.keyed:
		r.run() // for the transaction alone
	default:
		if problem := r.identify(keyLines); problem != nil {
			r.refuse(problem)
		} else {
			r.serveKeyed()
		}
	}
	return true
}

func (r *request) serveKeyed() {
	record, err := r.acquireOrWait()
	switch {
	case err != nil:
		r.event.Err = err
		r.engine.outage("a key could not be claimed, so requests with a key get 503",
			"remove the cause that the error names; no restart is needed", r.claim.ID, err)
		r.refuse(storeUnavailable)
	case record.State == Claimed:
		crashpoint.Reach(crashpoint.AfterClaim)
		r.run()
	case record.State == Running: // even for a different request: the first may yet free the key
		r.refuse(r.policy.inProgress())
	case record.State == Done && len(record.Response) > 0:
		r.replay(record)
	case record.Fingerprint != r.claim.Fingerprint:
		r.refuse(r.policy.reused())
	case record.State == Done:
		r.refuse(responseUnavailable)
	default:
		r.refuse(outcomeUnknown)
	}
}

// acquireOrWait repeats acquire while another request holds the key, for as
// long as Config.Wait allows and the client stays. It polls, because the other
// request may be in another process.
func (r *request) acquireOrWait() (Record, error) {
	record, err := r.acquire()
	if record.State != Running {
		return record, err
	}
	deadline := time.Now().Add(r.engine.config.Wait)
	for pause := time.Millisecond; err == nil && record.State == Running && time.Until(deadline) > 0; {
		select {
		case <-r.Done():
		case <-time.After(min(pause, time.Until(deadline))):
		}
		if r.Err() != nil || r.x.Gone() {
			break
		}
		pause = min(2*pause, 50*time.Millisecond)
		record, err = r.acquire()
	}
	return record, err
}

// acquire claims the key, taking it over if the same request was abandoned.
func (r *request) acquire() (record Record, err error) {
	defer r.timeStore(time.Now())
	config := &r.engine.config
	claim := r.claim
	claim.Owner = live.NewOwner()
	for {
		record, err = config.Store.Claim(r.detached, claim)
		if err != nil || record.State != Abandoned {
			break
		}
		if live.Has(record.Owner) || record.Owner == claim.Replaces {
			record = Record{State: Running}
			break
		}
		if config.RefuseAbandoned || record.Fingerprint != claim.Fingerprint {
			break
		}
		claim.Replaces = record.Owner
	}
	if err != nil || record.State != Claimed {
		live.End(claim.Owner)
		return record, err
	}
	r.claim, r.lease = claim, r.engine.hold(claim)
	return record, nil
}

func (r *request) replay(record Record) {
	// Decoding comes first: it also vouches for the stored fingerprint.
	_, content, _ := payload.Decode(record.Response, record.Fingerprint[:])
	response, err := payload.ParseResponse(content)
	switch {
	case err != nil:
		r.event.Err = err
		r.engine.fault("a record is damaged, so its key gets 503",
			"restore it from a backup, or check the request's effect and run `idemkit release`", r.claim.ID, err)
		r.refuse(storeUnavailable)
	case record.Fingerprint != r.claim.Fingerprint:
		r.refuse(r.policy.reused())
	default:
		if response.Status >= 500 && r.policy.RetryHeader != "" {
			response.Header = append(response.Header, set(r.policy.RetryHeader, "false"))
		}
		r.event.Outcome = Replayed
		r.send(response, set(r.policy.ReplayHeader, "true"))
	}
}

// run calls the handler. Whatever is unsettled when it ends, by a panic or
// otherwise, is rolled back and freed.
func (r *request) run() {
	r.event.Outcome = Ran
	defer func() {
		_ = r.rollback()
		r.free()
	}()
	ctx, cancel := r.handlerContext()
	defer cancel()
	r.settle(r.x.Run(ctx, r.body.forHandler(), (*capture)(r)))
}

// settle deals with the handler's output, once.
func (r *request) settle(out wire.Output) {
	if r.settled {
		return
	}
	r.settled = true
	r.tx.seal()
	r.event.Status, r.event.HandlerErr = out.Status, out.Err
	if out.Advice != "" {
		r.engine.advise(out.Advice)
	}

	switch out.Ending {
	case wire.Buffered:
		response, firstOnly := settleResponse(out)
		if problem := r.conclude(out, &response); problem != nil {
			r.refuse(problem)
		} else {
			r.send(response, firstOnly...)
		}
	case wire.Escaped:
		if problem := r.conclude(out, nil); problem != nil {
			r.event.Outcome = problem.outcome
		}
	case wire.Overflowed:
		if r.tx.used() {
			r.refuse(r.abort(responseTooLarge, errResponseTooLarge))
		}
	case wire.Detached: // The handler may yet succeed, so the lease is left to run out.
		r.event.Outcome = Freed
		r.takeLease().stop()
	case wire.Passed:
	}
}

// conclude makes the handler's work final before the client sees a byte of it.
// A nil response is one that cannot be kept. It returns the answer to give
// instead, if the transaction failed.
func (r *request) conclude(out wire.Output, response *wire.Response) *Problem {
	commit := r.tx.used() && out.Status < 400
	store := r.keyed && (commit || r.stores(out))
	var stored []byte
	if store && response != nil && out.Status >= 200 && out.Status <= 999 {
		stored = payload.EncodeResponse(*response, r.claim.Fingerprint[:])
	}

	crashpoint.Reach(crashpoint.BeforeCommit)
	if commit {
		if err := r.commit(stored); err != nil {
			return r.abort(commitFailed, err)
		}
		r.takeLease().stop()
	} else {
		if err := r.rollback(); err != nil {
			return r.abort(commitFailed, err)
		}
		if !store {
			r.free()
			return nil
		}
		r.save(stored)
	}
	crashpoint.Reach(crashpoint.AfterCommit)
	if r.event.Outcome == Ran && r.claim.Replaces != 0 {
		r.event.Outcome = TakenOver
	}
	return nil
}

func (r *request) stores(out wire.Output) bool {
	return r.policy.ShouldStore(out.Status) && !out.Miss && !r.nested.Load()
}

// save does not hold back the response if it fails: the work is done, and the
// lease keeps the key while it tries again.
func (r *request) save(stored []byte) {
	defer r.timeStore(time.Now())
	if err := r.takeLease().save(r.detached, stored); err != nil {
		r.event.Outcome, r.event.Err = SaveFailed, err
	}
}

func (r *request) free() {
	if l := r.takeLease(); l != nil {
		defer r.timeStore(time.Now())
		r.event.Outcome = Freed
		l.free(r.detached)
	}
}

var errResponseTooLarge = errors.New("the response is past Config.MaxResponseBytes, or its stream failed")

// abort gives up a transaction. Freeing is safe even if a commit did land,
// because it touches only a running record.
func (r *request) abort(problem *Problem, err error) *Problem {
	_ = r.rollback()
	r.free()
	r.event.Err = err
	r.engine.fault("a request's transaction did not commit", "remove the cause that the error names; the client can retry", r.claim.ID, err)
	return problem
}

func (r *request) takeLease() *lease {
	l := r.lease
	r.lease = nil
	return l
}

// capture is the request as the adapter's buffer sees it.
type capture request

func (c *capture) Limit() int64 { return c.engine.config.MaxResponseBytes }

func (c *capture) Release() bool { return !c.keyed && c.tx.sealIfUnused() }

func (c *capture) Settle(out wire.Output) { (*request)(c).settle(out) }

func (c *capture) Overflow(head wire.Output) (wire.Response, bool) {
	r := (*request)(c)
	if !r.tx.sealIfUnused() {
		return wire.Response{}, false
	}
	// A response that is not stored keeps the key until the handler ends.
	if r.stores(head) {
		r.conclude(head, nil)
	}
	response, firstOnly := settleResponse(head)
	return r.finalize(response, firstOnly), true
}

// Unrendered keeps writes that are about to roll back from passing for a success.
func (c *capture) Unrendered(status int) int {
	if status < 400 && !c.tx.sealIfUnused() {
		return http.StatusInternalServerError
	}
	return status
}
