package sqlstore

import (
	"context"
	"log/slog"
	"time"
)

const (
	// SweepBatch is how many records one step of the sweep removes.
	SweepBatch = 64
	sweepEvery = time.Second
	// The sweep rests nine times as long as it works, to keep out of the way of
	// requests. Once it has been behind for this long it stops resting, or a
	// store under full load would grow without bound.
	restUntilBehind = time.Minute
)

// Sweep removes expired records until ctx is done. Each call of step removes at
// most [SweepBatch], and returns their number and how long it held the database.
func Sweep(ctx context.Context, logger *slog.Logger, step func() (removed int64, held time.Duration, err error)) {
	caughtUp, failing := time.Now(), false
	for pause := sweepEvery; Sleep(ctx, pause) == nil; {
		removed, held, err := step()
		if err != nil && !failing && ctx.Err() == nil {
			logger.Error("idemkit: expired records cannot be swept, so the database grows",
				"fix", "remove the cause that the error names; the sweep keeps trying", "error", err)
		}
		failing = err != nil
		switch {
		case failing || removed < SweepBatch:
			caughtUp, pause = time.Now(), sweepEvery
		case time.Since(caughtUp) < restUntilBehind:
			pause = min(9*held, sweepEvery)
		default:
			pause = 0
		}
	}
}

// Sleep waits for d, or until ctx is done.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}
