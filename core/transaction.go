package core

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/idemkit/idemkit/internal/txctx"
)

// transaction is a work's transaction, which begins only if its code asks for it.
// That code may use any goroutine. Only the work's own closes and ends it.
type transaction struct {
	mu   sync.Mutex
	open Transaction
	err  error // why it could not begin
	// beginning is closed when the Begin that is under way returns.
	beginning chan struct{}
	// runningSteps keep it from beginning: on SQLite it would hold up their saves.
	runningSteps int

	// closed refuses any further use, and streaming says that the handler is still running.
	closed, streaming bool
	// ending is held from the close of an open transaction until its fate is known.
	ending     sync.WaitGroup
	rolledBack bool
}

func (t *transaction) begin(ctx context.Context, u *work) (Transaction, error) {
	a := u.attempt
	if a.engine.atomicStore == nil {
		return nil, errNotAtomic
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.awaitBegin(ctx.Done()) {
		return nil, fmt.Errorf("%w: %w", ErrBeginFailed, ctx.Err())
	}
	switch {
	case t.closed:
		return nil, errTxEnded
	case t.open != nil || t.err != nil:
		return t.open, t.err
	case t.runningSteps > 0:
		return nil, errTxInStep
	}

	wait, cancel := u.waitContext(ctx)
	defer cancel()
	open, err := t.callBegin(wait, a)
	if err == nil {
		t.open = open
		return open, nil
	}
	err = fmt.Errorf("%w: %w", ErrBeginFailed, cmp.Or(ctx.Err(), err))
	// After a shorter limit of its own, the caller may try again or do without.
	if ctx.Err() == nil || a.pastDeadline() {
		t.err = err
	}
	return nil, err
}

// callBegin asks the store without holding mu, so that another goroutine can
// give up its wait sooner.
func (t *transaction) callBegin(ctx context.Context, a *attempt) (Transaction, error) {
	t.beginning = make(chan struct{})
	t.mu.Unlock()
	defer func() {
		t.mu.Lock()
		close(t.beginning)
		t.beginning = nil
	}()
	defer a.timeStore(time.Now())
	return a.engine.atomicStore.Begin(ctx, a.engine.config.TxTimeout)
}

// awaitBegin is called with mu held. It reports false if done came first.
func (t *transaction) awaitBegin(done <-chan struct{}) bool {
	for t.beginning != nil {
		beginning := t.beginning
		t.mu.Unlock()
		select {
		case <-beginning:
			t.mu.Lock()
		case <-done:
			t.mu.Lock()
			return false
		}
	}
	return true
}

// waitContext is what a store's Begin waits under: it leads to u, and ends with
// ctx. A router's own context may be pooled and may never end, so only its
// channel is kept, and without one the wait ends at the attempt's deadline.
func (u *work) waitContext(ctx context.Context) (context.Context, context.CancelFunc) {
	if done := ctx.Done(); done != nil {
		return waiting{context.WithoutCancel(u), done}, func() {}
	}
	if deadline, ok := u.attempt.Deadline(); ok {
		return context.WithDeadline(context.WithoutCancel(u), deadline)
	}
	return context.WithoutCancel(u), func() {}
}

type waiting struct {
	context.Context
	done <-chan struct{}
}

func (w waiting) Done() <-chan struct{} { return w.done }

func (w waiting) Err() error {
	select {
	case <-w.done:
		return context.Canceled
	default:
		return nil
	}
}

// startStep reports false if the transaction has begun, or is about to.
func (t *transaction) startStep() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open != nil || t.beginning != nil {
		return false
	}
	t.runningSteps++
	return true
}

func (t *transaction) finishStep() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.runningSteps--
}

func (t *transaction) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.awaitBegin(nil)
	if !t.closed && t.open != nil {
		t.ending.Add(1)
	}
	t.closed, t.streaming = true, false
}

// closeIfUnused reports whether a response may go out with no commit before it.
// Unless its handler has returned, that is then streaming.
func (t *transaction) closeIfUnused(returned bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.awaitBegin(nil)
	if t.open != nil || t.err != nil {
		return false
	}
	t.closed, t.streaming = true, !returned && (t.streaming || !t.closed)
	return true
}

func (t *transaction) isClosed() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.closed
}

// used reports whether it was asked for, and has yet to be ended.
func (t *transaction) used() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.open != nil || t.err != nil
}

// end closes the transaction, and ends it with finish if it is open. finish
// reports whether it tried to keep the writes. If it never began, end says why.
func (t *transaction) end(finish func(Transaction) (kept bool, err error)) (err error) {
	t.close()
	t.mu.Lock()
	open, err := t.open, t.err
	t.open, t.err = nil, nil
	t.rolledBack = t.rolledBack || open != nil || err != nil
	t.mu.Unlock()
	if open == nil {
		return err
	}
	defer t.ending.Done()
	kept, err := finish(open)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.rolledBack = !kept || err != nil
	return err
}

func commitAlone(tx Transaction) (kept bool, err error)   { return true, tx.Commit(nil, nil) }
func rollBackAlone(tx Transaction) (kept bool, err error) { return false, tx.Rollback() }

// current outwaits a commit that is under way, so that work which the handler
// left behind is told the truth.
func (t *transaction) current() (Transaction, txctx.Phase) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.streaming, !t.closed && t.err != nil:
		return nil, txctx.Refused
	case !t.closed && t.open != nil:
		return t.open, txctx.Open
	case !t.closed:
		return nil, txctx.Unused
	}
	t.mu.Unlock()
	t.ending.Wait()
	t.mu.Lock()
	if t.rolledBack || t.err != nil {
		return nil, txctx.RolledBack
	}
	return nil, txctx.Over
}
