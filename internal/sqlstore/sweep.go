package sqlstore

import (
	"context"
	"encoding/hex"
	"log/slog"
	"time"

	"github.com/idemkit/idemkit/core"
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

// Swept is what one step of the sweep did.
type Swept struct {
	// Held is how long it held the database.
	Held     time.Duration
	removed  int
	halfDone []core.ID
}

// Add counts a record that was removed. A half-done one was not done, and had begun a step.
func (s *Swept) Add(id core.ID, halfDone bool) {
	s.removed++
	if halfDone {
		s.halfDone = append(s.halfDone, id)
	}
}

// Sweep removes expired records until ctx is done. Each call of step removes at most [SweepBatch].
func Sweep(ctx context.Context, logger *slog.Logger, step func() (Swept, error)) {
	caughtUp, failing := time.Now(), false
	for pause := sweepEvery; Sleep(ctx, pause) == nil; {
		swept, err := step()
		if err != nil && !failing && ctx.Err() == nil {
			logger.Error("idemkit: expired records cannot be swept, so the database grows",
				"fix", "remove the cause that the error names; the sweep keeps trying", "error", err)
		}
		failing = err != nil
		if !failing {
			logHalfDone(logger, swept.halfDone)
		}
		switch {
		case failing || swept.removed < SweepBatch:
			caughtUp, pause = time.Now(), sweepEvery
		case time.Since(caughtUp) < restUntilBehind:
			pause = min(9*swept.Held, sweepEvery)
		default:
			pause = 0
		}
	}
}

// logHalfDone names each key as an engine's log does. It is the last trace of that key.
func logHalfDone(logger *slog.Logger, ids []core.ID) {
	for _, id := range ids {
		key, isCall := id.CallKey()
		line := logger.With("key", key, "scope_hash", hex.EncodeToString(id.Scope[:]))
		if isCall {
			line = line.With("do", true)
		}
		line.Error("idemkit: a half-done key has expired: a step had begun, and no retry finished the work",
			"fix", "check what its steps did, such as a charge; make the work a core.Job, which the server finishes alone")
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
