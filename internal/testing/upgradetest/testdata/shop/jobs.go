//go:build jobs

package main

import (
	"context"
	"strings"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/steptest"
)

func idOf(key string) core.ID { return core.ID{Scope: core.HashScope("ana"), Key: key} }

func init() {
	withoutJobs := newWork
	newWork = func(engine *core.Engine) func(context.Context, string) (string, error) {
		job, other := core.NewJob(engine, "checkout", checkout), withoutJobs(engine)
		operates = append(operates, func() { _ = steptest.Finish(ctx, engine) })
		return func(ctx context.Context, key string) (string, error) {
			switch {
			case key == "job queued":
				return "old", job.Queue(ctx, key)
			case strings.HasPrefix(key, "job"):
				return job.Run(ctx, key)
			}
			return other(ctx, key)
		}
	}
	fills = append(fills, func() {
		plain := newHandler(core.Config{FinishWithin: century / 2})
		post(plain, "ana", "job done")
		post(plain, "ana", "job owed")
		post(plain, "ana", "job cancelled")
		post(plain, "gone", "job purged")
		post(newHandler(core.Config{FinishWithin: century / 2, Atomic: true}), "ana", "job queued")
		post(newHandler(core.Config{FinishWithin: century / 2, Secrets: secrets}), "ana", "job sealed owed")
		late := newHandler(core.Config{FinishWithin: time.Nanosecond})
		post(late, "ana", "job parked")
		post(late, "ana", "job parked")
		must(0, store.Admin().Cancel(ctx, idOf("job cancelled")))
	})
	operates = append(operates, func() {
		_ = store.Admin().Retry(ctx, idOf("job parked"), time.Hour)
		_ = store.Admin().Cancel(ctx, idOf("job owed"))
	})
}
