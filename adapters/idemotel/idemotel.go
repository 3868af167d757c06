// Package idemotel turns an engine's events into OpenTelemetry metrics and span
// attributes. It uses only the API: the SDK and the exporter are the app's.
//
// The counter idemkit.requests has the attribute outcome, and also code if the
// answer was one of ours. The histogram idemkit.store.duration has outcome.
// The request's span gets idemkit.outcome, idemkit.code and, in seconds,
// idemkit.store.duration. No key or scope is recorded anywhere.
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

	return func(ctx context.Context, event core.Event) {
		labels := []attribute.KeyValue{attribute.String("outcome", string(event.Outcome))}
		// A request that was refused before it reached the store is no sample of it.
		if event.StoreTime > 0 {
			storeTime.Record(ctx, event.StoreTime.Seconds(), metric.WithAttributes(labels...))
		}
		if event.Code != "" {
			labels = append(labels, attribute.String("code", event.Code))
		}
		requests.Add(ctx, 1, metric.WithAttributes(labels...))
		annotate(trace.SpanFromContext(ctx), event)
	}, nil
}

func annotate(span trace.Span, event core.Event) {
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(attribute.String("idemkit.outcome", string(event.Outcome)),
		attribute.Float64("idemkit.store.duration", event.StoreTime.Seconds()))
	if event.Code != "" {
		span.SetAttributes(attribute.String("idemkit.code", event.Code))
	}
}
