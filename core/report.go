package core

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/idemkit/idemkit/internal/payload"
	"github.com/idemkit/idemkit/internal/testhook"
	"github.com/idemkit/idemkit/internal/txctx"
)

// This file is what an engine tells the operator: log lines, and each attempt's event.

// end publishes the attempt's event.
func (a *attempt) end() {
	a.releaseOuter()
	a.event.Key, _ = a.claim.ID.CallKey()
	a.event.Job = a.claim.ID.Job()
	a.event.Scope, a.event.StoreTime = a.claim.ID.Scope, time.Duration(a.storeTime.Load())
	if !a.keyed && a.event.Code == "" {
		a.event = Event{} // The engine let it pass.
	}
	a.ended.Store(true)
	if observe := a.engine.config.Observe; observe != nil && a.event.Outcome != "" {
		txctx.RunAs(nil, func() { observe(&a.work, a.event) }) // What it writes must not join an outer request.
	}
	a.checkTestStopped()
}

// checkTestStopped fails a user's test that asked to stop after a step which its code
// never reached. The error is also kept, since recovery middleware may swallow the panic.
func (a *attempt) checkTestStopped() {
	ran := slices.Contains([]Outcome{"", Ran, TakenOver, Freed}, a.event.Outcome)
	if err := testhook.MissedStop(a.detached); err != nil && ran && a.outer == nil && a.job == nil {
		a.engine.missedStop.Store(new(err))
		panic(err)
	}
}

// timeStore follows a call to the store.
func (a *attempt) timeStore(start time.Time) { a.storeTime.Add(int64(time.Since(start))) }

const fixTheCause = "remove the cause that the error names"

func (a *attempt) cannotClaim(err error) verdict {
	if errors.Is(err, payload.ErrDamaged) {
		return a.unreadable(err)
	}
	a.event.Err = err
	a.engine.outage("a key could not be claimed, so requests with a key get 503", fixTheCause, a.claim.ID, err)
	return verdictUnavailable
}

func (a *attempt) unreadable(err error) verdict {
	a.event.Err = err
	a.engine.unreadable(a.claim.ID, err)
	return verdictUnavailable
}

func (a *attempt) notCommitted(err error) {
	a.event.Outcome, a.event.Err = SaveFailed, err
	fix := fixTheCause + "; the client can retry"
	if errors.Is(err, ErrCommitRejected) {
		fix = "have the handler check its writes against that constraint, or make it immediate; a retry will fail in the same way"
	}
	a.engine.fault("a request's transaction did not commit", fix, a.claim.ID, err)
}

func (e *Engine) unreadable(id ID, err error) {
	if errors.Is(err, payload.ErrUnknownSecret) {
		e.fault("a record is sealed with a secret that this server lacks, so its key gets 503",
			"put that secret in Config.Secrets, until the record has expired", id, err)
		return
	}
	e.fault("a record is damaged, so its key gets 503",
		"restore it from a backup, or check the request's effect and run `idemkit release`", id, err)
}

// advise logs a mistake in the app's setup, once.
func (e *Engine) advise(advice string) {
	if _, seen := e.advised.LoadOrStore(advice, true); !seen {
		e.config.Logger.Warn("idemkit: " + advice)
	}
}

// fault logs what went wrong for one key, and what to do about it.
func (e *Engine) fault(what, fix string, id ID, err error) {
	e.config.Logger.Error("idemkit: "+what, slog.String("fix", fix), slog.Any("error", err), id.attr())
}

// outage is fault for what hits every request at once: one line a second.
func (e *Engine) outage(what, fix string, id ID, err error) {
	if e.mayLogOutage() {
		e.fault(what, fix, id, err)
	}
}

func (e *Engine) mayLogOutage() bool {
	now := time.Now().Unix()
	return e.lastOutage.Swap(now) != now
}

// attr names a record in the terms that the idemkit command takes.
func (id ID) attr() slog.Attr {
	key, isCall := id.CallKey()
	attrs := []slog.Attr{slog.String("key", key), slog.String("scope_hash", fmt.Sprintf("%x", id.Scope))}
	if isCall {
		attrs = append(attrs, slog.Bool("do", true))
	}
	if job := id.Job(); job != "" {
		attrs = append(attrs, slog.String("job", job))
	}
	return slog.GroupAttrs("", attrs...)
}
