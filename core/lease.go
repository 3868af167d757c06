package core

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idemkit/idemkit/internal/live"
)

// lease keeps a claim alive until its last write lands, which may be long
// after its request has ended.
type lease struct {
	engine *Engine
	claim  Claim
	timer  *time.Timer
	ended  atomic.Bool
	// renewing is held for the length of a renewal.
	renewing sync.Mutex
}

func (e *Engine) hold(claim Claim) *lease {
	l := &lease{engine: e, claim: claim}
	l.renewing.Lock()
	defer l.renewing.Unlock()
	l.timer = time.AfterFunc(claim.Lease/3, l.renew)
	return l
}

func (l *lease) renew() {
	l.renewing.Lock()
	defer l.renewing.Unlock()
	if l.ended.Load() {
		return
	}
	start := time.Now()
	switch err := l.engine.config.Store.Renew(context.Background(), l.claim); {
	case l.ended.Load():
	case err == nil:
		l.timer.Reset(l.claim.Lease/3 - time.Since(start))
	case isFinal(err): // The save will meet the same error, and report it.
		l.stop()
	default:
		l.engine.outage("a lease could not be renewed, so another process may take its key over",
			"remove the cause that the error names", l.claim.ID, err)
		l.timer.Reset(l.claim.Lease / 10)
	}
}

// stop ends the renewals. A nil lease is that of a request with no key.
func (l *lease) stop() {
	if l != nil {
		l.ended.Store(true)
		l.timer.Stop()
		live.End(l.claim.Owner)
	}
}

// save returns the error of the first attempt, and goes on trying.
func (l *lease) save(ctx context.Context, response []byte) error {
	err := l.settle(ctx, func(ctx context.Context) error {
		err := l.engine.config.Store.Save(ctx, l.claim, response)
		l.reportIfLost(err)
		return err
	})
	if !isFinal(err) {
		l.engine.fault("a response was sent but not saved; its key stays held while the save is retried",
			"remove the cause that the error names before you restart", l.claim.ID, err)
	}
	return err
}

// reportIfLost logs a save that can never land, on whichever attempt that shows.
func (l *lease) reportIfLost(err error) {
	switch {
	case errors.Is(err, ErrClaimLost):
		l.engine.fault("a handler finished after its key was taken over or released, so it may have run twice",
			"check its effect; raise Config.Lease, or use Config.Atomic", l.claim.ID, err)
	case errors.Is(err, ErrClosed):
		l.engine.fault("a handler finished after the store was closed, so its key is left abandoned",
			"shut the server down before closing the store", l.claim.ID, err)
	}
}

// free gives the key up. After a rerun the key goes back to abandoned, because
// what the first attempt did is still unknown.
func (l *lease) free(ctx context.Context) {
	write, claim := l.engine.config.Store.Free, l.claim
	if claim.Replaces != 0 {
		write, claim.Lease = l.engine.config.Store.Renew, 0
		// A renewal that is under way must not land after this one.
		l.renewing.Lock()
		l.stop()
		l.renewing.Unlock()
	}
	err := l.settle(ctx, func(ctx context.Context) error { return write(ctx, claim) })
	if err != nil && !errors.Is(err, ErrClaimLost) {
		l.engine.fault("a key could not be freed, so retries get \"still running\" for now",
			"remove the cause that the error names", l.claim.ID, err)
	}
}

// settle makes the claim's last write. If that fails it is retried in the
// background, for as long as the record could matter.
func (l *lease) settle(ctx context.Context, write func(context.Context) error) error {
	err := write(ctx)
	if isFinal(err) {
		l.stop()
		return err
	}
	go func() {
		defer l.stop()
		deadline := time.Now().Add(l.claim.Lease + l.claim.Retention)
		last := err
		for pause := 10 * time.Millisecond; !isFinal(last) && time.Until(deadline) > 0; pause = min(2*pause, time.Second) {
			time.Sleep(pause)
			last = write(context.Background())
		}
		l.engine.config.Logger.Info("idemkit: a delayed write has ended", "landed", last == nil, l.claim.ID.attr())
	}()
	return err
}

// isFinal reports whether trying again can change nothing.
func isFinal(err error) bool {
	return err == nil || errors.Is(err, ErrClaimLost) || errors.Is(err, ErrClosed)
}
