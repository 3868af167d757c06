package main

import (
	"context"
	"net/http"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/idemkit/idemkit/adapters/idemotel"
	"github.com/idemkit/idemkit/core"
)

// newMetrics returns the engine's observer, and the page that Prometheus scrapes.
func newMetrics() (observe func(context.Context, core.Event), page http.Handler, err error) {
	exporter, err := prometheus.New()
	if err != nil {
		return nil, nil, err
	}
	observe, err = idemotel.New(idemotel.Options{MeterProvider: metric.NewMeterProvider(metric.WithReader(exporter))})
	return observe, promhttp.Handler(), err
}
