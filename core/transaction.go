package core

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/idemkit/idemkit/internal/txctx"
)

// transaction is a work's transaction, which begins only if the app's code asks
// for it. That code may use any goroutine. Only the goroutine that runs the work
// closes and ends it. [txctx.Phase] has the diagram.
type transaction struct {
	// mu guards the rest, and is never held during a call to the store or the app.
	mu    sync.Mutex
	phase txctx.Phase
	// changed is closed when the phase next changes. It is nil while nobody waits for that.
	changed chan struct{}

	open     Transaction   // from Open until the end
	session  txctx.Session // what a SQL store of ours has behind open
	beginErr error         // from BeginFailed until the end

	// holdOffs counts the running steps, and on SQLite the inner calls of Do, that
	// keep it from beginning: their saves would wait behind it.
	holdOffs int
	// afterCommit is what [AfterCommit] has been given.
	afterCommit []func()
	// succeeded says that the work has, and that those functions have been taken to run.
	succeeded bool
}

// moveTo is called with mu held.
func (t *transaction) moveTo(phase txctx.Phase) {
	if t.changed != nil {
		close(t.changed)
	}
	t.phase, t.changed = phase, nil
}

// nextChange is called with mu held.
func (t *transaction) nextChange() <-chan struct{} {
	if t.changed == nil {
		t.changed = make(chan struct{})
	}
	return t.changed
}

// waitOut is called with mu held, and releases it while the transaction stays in
// phase. It reports false if done came first.
func (t *transaction) waitOut(phase txctx.Phase, done <-chan struct{}) bool {
	for t.phase == phase {
		changed := t.nextChange()
		t.mu.Unlock()
		select {
		case <-changed:
			t.mu.Lock()
		case <-done:
			t.mu.Lock()
			return false
		}
	}
	return true
}

// begin returns the open transaction, and begins it on first use.
func (t *transaction) begin(ctx context.Context, a *attempt) (Transaction, error) {
	if a.engine.atomicStore == nil {
		return nil, errNotAtomic
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case !t.waitOut(txctx.Beginning, ctx.Done()):
		return nil, fmt.Errorf("%w: %w", ErrBeginFailed, ctx.Err())
	case t.phase == txctx.Open, t.phase == txctx.BeginFailed:
		return t.open, t.beginErr
	case t.phase != txctx.Unused:
		return nil, errTxEnded
	case t.holdOffs > 0:
		return nil, errTxHeldOff
	}

	t.moveTo(txctx.Beginning)
	next := txctx.Unused // also if the store panics
	defer func() { t.moveTo(next) }()
	open, err := t.askStore(ctx, a)
	if err == nil {
		t.open, next = open, txctx.Open
		return open, nil
	}
	t.session, err = nil, fmt.Errorf("%w: %w", ErrBeginFailed, cmp.Or(ctx.Err(), err))
	// A caller that gave up at a shorter limit of its own may try again, or do without.
	if ctx.Err() == nil || a.pastDeadline() {
		t.beginErr, next = err, txctx.BeginFailed
	}
	return nil, err
}

// askStore releases mu while it waits, so that another goroutine can give up sooner.
func (t *transaction) askStore(ctx context.Context, a *attempt) (Transaction, error) {
	t.mu.Unlock()
	defer t.mu.Lock()
	// A router's own context may never end. The request's deadline then limits the wait.
	if deadline, timed := a.Deadline(); timed && ctx.Done() == nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	if a.request != nil { // Nobody is to wait behind the transaction for a client's bytes.
		if err := a.request.readBodyAhead(ctx); err != nil {
			return nil, err
		}
	}
	defer a.timeStore(time.Now())
	return a.engine.atomicStore.Begin(ctx, a.engine.config.TxTimeout)
}

// holdOff keeps the transaction from beginning until endHoldOff. It returns the
// phase, and has had no effect if that is Beginning or Open.
func (t *transaction) holdOff() txctx.Phase {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !hasBegun(t.phase) {
		t.holdOffs++
	}
	return t.phase
}

func hasBegun(phase txctx.Phase) bool { return phase == txctx.Beginning || phase == txctx.Open }

func (t *transaction) endHoldOff() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.holdOffs--
}

// close refuses the app any further use. If the transaction was used, end must follow.
func (t *transaction) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.waitOut(txctx.Beginning, nil)
	switch t.phase {
	case txctx.Unused, txctx.Streaming:
		t.moveTo(txctx.Over)
	case txctx.Open, txctx.BeginFailed:
		t.moveTo(txctx.Ending)
	}
}

// closeIfUnused reports whether a response may go out with no commit before it.
func (t *transaction) closeIfUnused(handlerReturned bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.waitOut(txctx.Beginning, nil)
	switch t.phase {
	case txctx.Open, txctx.BeginFailed, txctx.Ending:
		return false
	case txctx.Unused, txctx.Streaming:
		if handlerReturned {
			t.moveTo(txctx.Over)
		} else {
			t.moveTo(txctx.Streaming)
		}
	}
	return true
}

func (t *transaction) isOpen() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.phase == txctx.Open
}

// used reports whether the app asked for the transaction, and it has yet to end.
func (t *transaction) used() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.phase == txctx.Open || t.phase == txctx.BeginFailed || t.phase == txctx.Ending
}

// commit ends the transaction with a call that keeps its writes.
func (t *transaction) commit(call func(Transaction) error) error { return t.end(call, txctx.Over) }

// commitWithoutRecord is commit for work that has no key.
func (t *transaction) commitWithoutRecord() error {
	return t.commit(func(tx Transaction) error { return tx.Commit(nil, nil) })
}

func (t *transaction) rollBack() error { return t.end(Transaction.Rollback, txctx.RolledBack) }

// end closes the transaction, and if it is open ends it with call, which leads to
// the phase success. If it failed to begin, end says why.
func (t *transaction) end(call func(Transaction) error, success txctx.Phase) error {
	t.close()
	t.mu.Lock()
	phase, open, err := t.phase, t.open, t.beginErr
	t.mu.Unlock()
	if phase != txctx.Ending {
		return nil
	}
	next := txctx.RolledBack // also if the store panics
	defer func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.open, t.session, t.beginErr = nil, nil, nil
		t.moveTo(next)
	}()
	if err == nil {
		err = call(open)
	}
	if err == nil {
		next = success
	}
	return err
}
