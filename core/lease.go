package core

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idemkit/idemkit/internal/ownertoken"
)

// lease keeps a claim alive until its last write lands, which may be long
// after its attempt has ended.
type lease struct {
	engine *Engine
	claim  *Claim
	timer  *time.Timer
	ended  atomic.Bool
	// renewing is held for the length of a renewal.
	renewing sync.Mutex
}

func (l *lease) hold(e *Engine, claim *Claim) {
	l.engine, l.claim = e, claim
	l.renewing.Lock()
	defer l.renewing.Unlock()
	l.timer = time.AfterFunc(claim.Lease/3, l.renew)
}

func (l *lease) renew() {
	l.renewing.Lock()
	defer l.renewing.Unlock()
	if l.ended.Load() {
		return
	}
	start := time.Now()
	switch err := l.engine.config.Store.Renew(context.Background(), *l.claim); {
	case l.ended.Load():
	case err == nil:
		l.timer.Reset(l.claim.Lease/3 - time.Since(start))
	case isFinal(err): // The save will meet the same error, and report it.
		l.stop()
	default:
		l.engine.outage("a lease could not be renewed, so another process may take its key over",
			fixTheCause, l.claim.ID, err)
		l.timer.Reset(l.claim.Lease / 10)
	}
}

// stop ends the renewals.
func (l *lease) stop() {
	l.ended.Store(true)
	l.timer.Stop()
	ownertoken.Retire(l.claim.Owner)
}

// save returns the error of the first try, and goes on trying.
func (l *lease) save(ctx context.Context, stored []byte) error {
	err := l.trySave(ctx, stored)
	if isFinal(err) {
		l.stop()
		return err
	}
	if l.engine.backlog.admit() != nil {
		stored = nil
		l.engine.fault("a response was sent but not saved, and too many others wait to keep it, so a retry will get 410",
			fixTheCause+" before you restart", l.claim.ID, err)
	} else {
		l.engine.fault("a response was sent but not saved; its key stays held while the save is retried",
			fixTheCause+" before you restart", l.claim.ID, err)
	}
	l.retry(stored, l.trySave)
	return err
}

// trySave logs a save that can never land, on whichever try that shows.
func (l *lease) trySave(ctx context.Context, stored []byte) error {
	err := l.engine.config.Store.Save(ctx, *l.claim, stored)
	switch {
	case errors.Is(err, ErrClaimLost):
		l.engine.fault("a handler finished after its key was taken over or released, so it may have run twice",
			"check its effect; raise Config.Lease, or use Config.Atomic", l.claim.ID, err)
	case errors.Is(err, ErrClosed):
		l.engine.fault("a handler finished after the store was closed, so its key is left abandoned",
			"shut the server down before closing the store", l.claim.ID, err)
	}
	return err
}

// free removes the record.
func (l *lease) free(ctx context.Context) {
	l.giveUp(ctx, func(ctx context.Context, _ []byte) error { return l.engine.config.Store.Free(ctx, *l.claim) })
}

// abandon ends the lease and keeps the record.
func (l *lease) abandon(ctx context.Context, recovery Recovery) {
	// A renewal that is under way must not land after this one.
	l.renewing.Lock()
	l.ended.Store(true)
	l.renewing.Unlock()
	claim := *l.claim
	claim.Lease, claim.Recovery = 0, recovery
	l.giveUp(ctx, func(ctx context.Context, _ []byte) error { return l.engine.config.Store.Renew(ctx, claim) })
}

func (l *lease) giveUp(ctx context.Context, write lastWrite) {
	err := write(ctx, nil)
	if err != nil && !errors.Is(err, ErrClaimLost) {
		l.engine.fault("a key could not be freed, so retries get \"still running\" for now", fixTheCause, l.claim.ID, err)
	}
	// A full backlog leaves the key to its lease, or each refused request would add to it.
	if isFinal(err) || l.engine.backlog.admit() != nil {
		l.stop()
	} else {
		l.retry(nil, write)
	}
}

// lastWrite is the write that ends a claim.
type lastWrite func(ctx context.Context, stored []byte) error

// retry repeats a failed write in the background, for as long as the record could matter.
func (l *lease) retry(stored []byte, write lastWrite) {
	size := int64(backlogEntryBytes + cap(stored))
	l.engine.backlog.bytes.Add(size)
	go func() {
		defer l.stop()
		defer l.engine.backlog.bytes.Add(-size)
		deadline, landed := time.Now().Add(l.claim.Lease+l.claim.Retention), false
		for pause := 10 * time.Millisecond; time.Until(deadline) > 0; pause = min(2*pause, time.Second) {
			time.Sleep(pause)
			if err := write(context.Background(), stored); isFinal(err) {
				landed = err == nil
				break
			}
		}
		l.engine.config.Logger.Info("idemkit: a delayed write has ended", "landed", landed, l.claim.ID.attr())
	}()
}

// isFinal reports whether trying again can change nothing.
func isFinal(err error) bool {
	return err == nil || errors.Is(err, ErrClaimLost) || errors.Is(err, ErrClosed)
}

const (
	maxBacklogBytes = 64 << 20
	// backlogEntryBytes is about what a retried write takes beside its payload.
	backlogEntryBytes = 16 << 10
)

var errBacklog = errors.New("64 MiB of responses wait for a store that does not save them")

// backlog is the memory that an engine's retried writes hold. While it is full
// no new run begins, and a response that fails to save is not kept.
type backlog struct{ bytes atomic.Int64 }

func (b *backlog) admit() error {
	if b.bytes.Load() >= maxBacklogBytes {
		return errBacklog
	}
	return nil
}
