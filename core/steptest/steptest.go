// Package steptest stops a handler after a step, so that a unit test can check
// how it resumes. The test needs no socket: call a service through [core.Do], or
// a handler through its middleware with net/http/httptest. [Finish] then completes
// any job that was left, with no sleep.
package steptest

import (
	"context"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testhook"
)

// ErrStopped is what [core.Step] returns once an attempt has been stopped.
var ErrStopped = testhook.ErrStopped

// StopAfter returns a context under which a request or [core.Do] ends as if its
// process had died just after saving the step of that name. That step and every
// later one return [ErrStopped], nothing more commits, and the key is abandoned.
// The next attempt with the same key resumes at once.
//
// A step inside a [core.Job] stops both the job and its caller, and the job is owed.
//
// If the request or Do runs to its end and no step or job has that name, it panics, and
// the next [Finish] returns an error. So a misspelt name cannot pass for a test.
func StopAfter(ctx context.Context, name string) context.Context {
	return testhook.StopAfter(ctx, name)
}

// Finish is [core.Engine.Finish] for a test. It makes one attempt at each of the
// engine's unfinished jobs, whatever wait is left, and at the jobs that those
// queue. It runs them one after another on the calling goroutine, skips the parked
// ones, and returns the errors of those that failed. ctx may come from [StopAfter].
func Finish(ctx context.Context, engine *core.Engine) error {
	return engine.Finish(testhook.FinishNow(ctx))
}
