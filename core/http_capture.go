package core

import (
	"context"
	"errors"
	"net/http"

	"github.com/idemkit/idemkit/internal/wire"
)

// capture is the request as the adapter's buffer sees it: a [wire.Capture].
type capture request

// Limit is zero if the response has no commit to wait for, so that it is not buffered.
func (c *capture) Limit() int64 {
	if !(*request)(c).mayCommit() {
		return 0
	}
	return c.engine.config.MaxResponseBytes
}

// TryStopBuffering keeps a finished response back for [AfterCommit], whose functions run before it is sent.
func (c *capture) TryStopBuffering(returned bool) bool {
	if c.keyed || returned && c.tx.hasAfterCommit() {
		return false
	}
	stopped := c.tx.closeIfUnused(returned)
	c.upload.duplex.Store(stopped)
	return stopped
}

func (c *capture) Deliver(out wire.Output) { (*request)(c).deliver(out) }

func (c *capture) Overflow(head wire.Output) (wire.Response, bool) {
	r := (*request)(c)
	if !r.stopKeeping(head) {
		return wire.Response{}, false
	}
	response, firstOnly := r.responseOf(head)
	return r.finalize(response, firstOnly), true
}

// stopKeeping is for a response past MaxResponseBytes. It makes the key done with
// nothing to replay, or reports false if the request has a transaction.
func (r *request) stopKeeping(head wire.Output) bool {
	if !r.tx.closeIfUnused(false) {
		return false
	}
	// A response that is not stored keeps the key until the handler ends.
	if r.stores(head) {
		r.conclude(head, nil)
	}
	return true
}

func (c *capture) GaveUp(inner context.Context, silent bool, err error) error {
	ended := c.handlerCtx.Err()
	// Middleware further in cancels its context as it returns, so only a deadline tells.
	if ended == nil && errors.Is(inner.Err(), context.DeadlineExceeded) {
		ended = context.DeadlineExceeded
	}
	if ended == nil && c.pastDeadline() {
		ended = context.DeadlineExceeded // A socket with the same deadline can be quicker than the timer.
	}
	switch {
	case ended != nil && errors.Is(err, ended):
		return err
	case silent && err == nil:
		return ended
	}
	return nil
}

// Unrendered keeps writes that are about to roll back from passing for a success.
func (c *capture) Unrendered(status int) int {
	if status < 400 && !c.tx.closeIfUnused(true) {
		return http.StatusInternalServerError
	}
	return status
}
