package txctx

import "context"

type finishNowKey struct{}

// FinishNow asks Engine.Finish, for a user's test, to try each job once and return.
func FinishNow(ctx context.Context) context.Context {
	return context.WithValue(ctx, finishNowKey{}, true)
}

// FinishesNow reports whether ctx asks for that.
func FinishesNow(ctx context.Context) bool { return ctx.Value(finishNowKey{}) != nil }
