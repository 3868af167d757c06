// Package steptest stops a handler after a step, so that a unit test can check
// how it resumes. The test needs no socket: call a service through [core.Do], or
// a handler through its middleware with net/http/httptest.
package steptest

import (
	"context"

	"github.com/idemkit/idemkit/internal/txctx"
)

// ErrStopped is what [core.Step] returns once an attempt has been stopped.
var ErrStopped = txctx.ErrStopped

// StopAfter returns a context under which a request or [core.Do] ends as if its
// process had died just after saving the step of that name. That step and every
// later one return [ErrStopped], nothing more commits, and the key is abandoned.
// The next attempt with the same key resumes at once.
func StopAfter(ctx context.Context, name string) context.Context { return txctx.StopAfter(ctx, name) }
