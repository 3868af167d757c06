package testhook

import (
	"context"
	"errors"
)

// ErrStopped ends an attempt that a user's test has asked to stop.
var ErrStopped = errors.New("the attempt was stopped by steptest.StopAfter")

type stopKey struct{}

// StopAfter asks the attempts under ctx to stop once they have saved this step.
func StopAfter(ctx context.Context, step string) context.Context {
	return context.WithValue(ctx, stopKey{}, step)
}

// StopsAfter reports whether ctx asks for that.
func StopsAfter(ctx context.Context, step string) bool {
	name, _ := ctx.Value(stopKey{}).(string)
	return name == step
}

type finishNowKey struct{}

// FinishNow asks Engine.Finish, for a user's test, to try each job once and return.
func FinishNow(ctx context.Context) context.Context {
	return context.WithValue(ctx, finishNowKey{}, true)
}

// FinishesNow reports whether ctx asks for that.
func FinishesNow(ctx context.Context) bool { return ctx.Value(finishNowKey{}) != nil }
