package otel_test

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"math"
	"testing"

	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/idemkit/idemkit/adapters/idemotel"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

func charge(ctx context.Context, _ string) (string, error) {
	return core.Step(ctx, "charge", func(context.Context, string) (string, error) { return "", errors.New("the provider timed out") })
}

func TestMetricsShowParkedJobsAndHalfDoneKeys(t *testing.T) {
	store, reader := testdb.SQLite(t).Open(t), metric.NewManualReader()
	observe, err := idemotel.New(idemotel.Options{MeterProvider: metric.NewMeterProvider(metric.WithReader(reader)), Admin: store.Admin()})
	testdb.Must(t, err)
	for key, parks := range map[string]bool{"a": false, "b": false, "parked": true, "half done": false} {
		engine, err := core.New(core.Config{Store: store, Observe: observe, RefuseAbandoned: parks, Logger: slog.New(slog.DiscardHandler)})
		testdb.Must(t, err)
		run := core.NewJob(engine, "checkout", charge).Run
		if key == "half done" {
			run = charge
		}
		_, err = core.Do(t.Context(), engine, core.Call{Scope: "demo", Key: key}, func(ctx context.Context) (string, error) { return run(ctx, "tea") })
		testdb.Names(t, err, "timed out")
	}

	var collected metricdata.ResourceMetrics
	testdb.Must(t, reader.Collect(t.Context(), &collected))
	got := map[string]int64{}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, point := range data.DataPoints {
				got[m.Name+" "+text(point.Attributes)] = point.Value
			}
		case metricdata.Gauge[int64]:
			got[m.Name] = data.DataPoints[0].Value
		case metricdata.Gauge[float64]:
			got[m.Name+", in hours rounded up"] = int64(math.Ceil(data.DataPoints[0].Value / 3600))
		}
	}
	want := map[string]int64{
		"idemkit.requests idemkit.outcome=freed":                           3,
		"idemkit.requests idemkit.half_done=true,idemkit.outcome=freed":    1,
		"idemkit.job.attempts idemkit.job=checkout,idemkit.outcome=freed":  2,
		"idemkit.job.attempts idemkit.job=checkout,idemkit.outcome=parked": 1,
		"idemkit.jobs.unfinished":                                          2,
		"idemkit.jobs.parked":                                              1,
		"idemkit.keys.parked":                                              0,
		"idemkit.keys.outcome_unknown":                                     0,
		"idemkit.jobs.oldest_age, in hours rounded up":                     1,
		"idemkit.keys.half_done":                                           1,
	}
	if !maps.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}
