package idemotel

import (
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel/metric"

	"github.com/idemkit/idemkit/core"
)

// observeStats feeds the gauges of [Options.Admin] from one call of Stats for each collection.
func observeStats(meter metric.Meter, admin core.Admin) error {
	unfinished, err1 := meter.Int64ObservableGauge("idemkit.jobs.unfinished", metric.WithUnit("{job}"),
		metric.WithDescription("Jobs that are running, or waiting for Engine.Finish."))
	parked, err2 := meter.Int64ObservableGauge("idemkit.jobs.parked", metric.WithUnit("{job}"),
		metric.WithDescription("Jobs that wait for a person."))
	oldest, err3 := meter.Float64ObservableGauge("idemkit.jobs.oldest_age", metric.WithUnit("s"),
		metric.WithDescription("Age of the oldest unfinished job."))
	halfDone, err4 := meter.Int64ObservableGauge("idemkit.keys.half_done", metric.WithUnit("{key}"),
		metric.WithDescription("Keys that have begun a step, and that only a retry can finish."))
	parkedKeys, err5 := meter.Int64ObservableGauge("idemkit.keys.parked", metric.WithUnit("{key}"),
		metric.WithDescription("Keys of plain steps that wait for a person."))
	unknown, err6 := meter.Int64ObservableGauge("idemkit.keys.outcome_unknown", metric.WithUnit("{key}"),
		metric.WithDescription("Keys whose process died, perhaps after an effect."))
	if err := errors.Join(err1, err2, err3, err4, err5, err6); err != nil {
		return err
	}
	_, err := meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		stats, err := admin.Stats(ctx)
		if err != nil {
			return fmt.Errorf("idemotel: read the store's stats: %w", err)
		}
		o.ObserveInt64(unfinished, stats.UnfinishedJobs)
		o.ObserveInt64(parked, stats.ParkedJobs)
		o.ObserveFloat64(oldest, stats.OldestJob.Seconds())
		o.ObserveInt64(halfDone, stats.HalfDone)
		o.ObserveInt64(parkedKeys, stats.ParkedKeys)
		o.ObserveInt64(unknown, stats.UnknownOutcomes)
		return nil
	}, unfinished, parked, oldest, halfDone, parkedKeys, unknown)
	return err
}
