// Package idemotel turns an engine's events into OpenTelemetry metrics and span
// attributes. It uses only the API: the SDK and the exporter are the app's.
//
// Every attribute is under "idemkit.", so that none meets a label of the collector's.
// The counter idemkit.requests has idemkit.outcome; also idemkit.code if the answer
// was one of ours, and idemkit.half_done if the request left its key half done. The
// request's span gets the same, and idemkit.store.duration in seconds. The histogram
// idemkit.store.duration has idemkit.outcome. No key or scope is recorded anywhere.
//
// Attempts at jobs are counted apart, in idemkit.job.attempts, by idemkit.job and
// idemkit.outcome; the outcome parked is worth an alert.
// [Options.Admin] adds gauges of what the store holds.
package idemotel

import (
	"context"
	"fmt"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/idemkit/idemkit/core"
)

// Options configures [New].
type Options struct {
	// MeterProvider makes the instruments. The default is the global one.
	MeterProvider metric.MeterProvider
	// Admin, if set, feeds the gauges idemkit.jobs.unfinished, idemkit.jobs.parked,
	// idemkit.jobs.oldest_age in seconds, idemkit.keys.half_done, idemkit.keys.parked
	// and idemkit.keys.outcome_unknown. Each collection calls its Stats, which reads
	// every record, so set it in one process of several.
	Admin core.Admin
}

// New returns a function for [core.Config.Observe]. Any number of engines may
// share it. To get span attributes, put the tracing middleware outside ours.
func New(options Options) (func(context.Context, core.Event), error) {
	if options.MeterProvider == nil {
		options.MeterProvider = otel.GetMeterProvider()
	}
	meter := options.MeterProvider.Meter("github.com/idemkit/idemkit/adapters/idemotel")
	requests, err := meter.Int64Counter("idemkit.requests", metric.WithUnit("{request}"),
		metric.WithDescription("Requests that had an idempotency key or were refused."))
	if err != nil {
		return nil, fmt.Errorf("idemotel: create idemkit.requests: %w", err)
	}
	// The default buckets are for milliseconds, and would put every request in one.
	storeTime, err := meter.Float64Histogram("idemkit.store.duration", metric.WithUnit("s"),
		metric.WithDescription("Time that a request waited for the idempotency store."),
		metric.WithExplicitBucketBoundaries(.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10))
	if err != nil {
		return nil, fmt.Errorf("idemotel: create idemkit.store.duration: %w", err)
	}
	jobAttempts, err := meter.Int64Counter("idemkit.job.attempts", metric.WithUnit("{attempt}"),
		metric.WithDescription("Calls of Job.Run, and attempts by Engine.Finish."))
	if err != nil {
		return nil, fmt.Errorf("idemotel: create idemkit.job.attempts: %w", err)
	}
	if options.Admin != nil {
		if err := observeStats(meter, options.Admin); err != nil {
			return nil, fmt.Errorf("idemotel: create the gauges of Options.Admin: %w", err)
		}
	}

	return func(ctx context.Context, event core.Event) {
		labels := []attribute.KeyValue{attribute.String("idemkit.outcome", string(event.Outcome))}
		if event.Job != "" { // The span is its caller's, which has an event of its own.
			jobAttempts.Add(ctx, 1, metric.WithAttributes(append(labels, attribute.String("idemkit.job", event.Job))...))
			return
		}
		// A request that was refused before it reached the store is no sample of it.
		if event.StoreTime > 0 {
			storeTime.Record(ctx, event.StoreTime.Seconds(), metric.WithAttributes(labels...))
		}
		if event.Code != "" {
			labels = append(labels, attribute.String("idemkit.code", event.Code))
		}
		if event.HalfDone {
			labels = append(labels, attribute.Bool("idemkit.half_done", true))
		}
		requests.Add(ctx, 1, metric.WithAttributes(labels...))
		if span := trace.SpanFromContext(ctx); span.IsRecording() {
			span.SetAttributes(append(labels, attribute.Float64("idemkit.store.duration", event.StoreTime.Seconds()))...)
		}
	}, nil
}
