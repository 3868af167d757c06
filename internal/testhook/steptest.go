package testhook

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
)

// ErrStopped ends an attempt that a user's test has asked to stop.
var ErrStopped = errors.New("the attempt was stopped by steptest.StopAfter")

type stopKey struct{}

type stop struct {
	step    string
	reached atomic.Bool
}

// anyStop spares a program that is not a test the search of each context.
var anyStop atomic.Bool

// StopAfter asks the attempts under ctx to stop once they have saved this step.
func StopAfter(ctx context.Context, step string) context.Context {
	anyStop.Store(true)
	return context.WithValue(ctx, stopKey{}, &stop{step: step})
}

func stopOf(ctx context.Context) *stop {
	if !anyStop.Load() {
		return nil
	}
	s, _ := ctx.Value(stopKey{}).(*stop)
	return s
}

// ReachStep is called as an attempt comes to a step. It reports whether the attempt is
// to stop once it has saved that step.
func ReachStep(ctx context.Context, step string) (stopsAfter bool) {
	s := stopOf(ctx)
	if s == nil || s.step != step {
		return false
	}
	s.reached.Store(true)
	return true
}

// MissedStop returns an error if ctx asks to stop after a step that no attempt has reached.
func MissedStop(ctx context.Context) error {
	if s := stopOf(ctx); s != nil && !s.reached.Load() {
		return fmt.Errorf("steptest.StopAfter: no step or job named %q was reached, so nothing was stopped", s.step)
	}
	return nil
}

type finishNowKey struct{}

// FinishNow asks Engine.Finish, for a user's test, to try each job once and return.
func FinishNow(ctx context.Context) context.Context {
	return context.WithValue(ctx, finishNowKey{}, true)
}

// FinishesNow reports whether ctx comes from [FinishNow].
func FinishesNow(ctx context.Context) bool { return ctx.Value(finishNowKey{}) != nil }
