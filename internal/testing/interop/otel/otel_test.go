package otel_test

import (
	"context"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/adapters/idemotel"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
)

// slow takes a quarter of a second over each claim.
type slow struct{ core.Store }

func (s slow) Claim(ctx context.Context, c core.Claim) (core.Record, error) {
	time.Sleep(time.Second / 4)
	return s.Store.Claim(ctx, c)
}

// traffic sends six requests on a fake clock, and returns each one's span attributes.
func traffic(t *testing.T, options idemotel.Options) (spans []string) {
	observe, err := idemotel.New(options)
	if err != nil {
		t.Fatal(err)
	}
	engine, err := core.New(core.Config{Store: slow{memstore.New()}, Observe: observe})
	if err != nil {
		t.Fatal(err)
	}
	h := idemhttp.New(engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})(
		http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	recorder := tracetest.NewSpanRecorder()
	tracer := trace.NewTracerProvider(trace.WithSpanProcessor(recorder)).Tracer("test")

	synctest.Test(t, func(t *testing.T) {
		for _, c := range []struct {
			path string
			key  []string
		}{{"/a", []string{"k"}}, {"/a", []string{"k"}}, {"/a", []string{"k"}}, {"/b", []string{"k"}}, {"/a", []string{""}}, {"/a", nil}} {
			ctx, span := tracer.Start(t.Context(), c.path)
			r := httptest.NewRequestWithContext(ctx, http.MethodPost, c.path, nil)
			r.Header = http.Header{"Idempotency-Key": c.key, "Authorization": {"Bearer demo"}}
			h.ServeHTTP(httptest.NewRecorder(), r)
			span.End()
		}
	})
	for _, span := range recorder.Ended() {
		spans = append(spans, text(attribute.NewSet(span.Attributes()...)))
	}
	return spans
}

func text(labels attribute.Set) string { return labels.Encoded(attribute.DefaultEncoder()) }

func TestMetricsMatchTheRequestsAndNameNoCaller(t *testing.T) {
	for name, give := range map[string]func(*metric.MeterProvider) idemotel.Options{
		"on a given provider": func(p *metric.MeterProvider) idemotel.Options { return idemotel.Options{MeterProvider: p} },
		"on the global one":   func(p *metric.MeterProvider) idemotel.Options { otel.SetMeterProvider(p); return idemotel.Options{} },
	} {
		t.Run(name, func(t *testing.T) {
			reader := metric.NewManualReader()
			traffic(t, give(metric.NewMeterProvider(metric.WithReader(reader))))
			var collected metricdata.ResourceMetrics
			if err := reader.Collect(t.Context(), &collected); err != nil || len(collected.ScopeMetrics) != 1 {
				t.Fatalf("got %+v, %v", collected, err)
			}
			got := map[string]float64{}
			for _, m := range collected.ScopeMetrics[0].Metrics {
				switch data := m.Data.(type) {
				case metricdata.Sum[int64]:
					for _, point := range data.DataPoints {
						got[m.Name+" "+text(point.Attributes)] = float64(point.Value)
					}
				case metricdata.Histogram[float64]:
					for _, point := range data.DataPoints {
						got[m.Name+" "+text(point.Attributes)] = point.Sum
					}
				}
			}
			want := map[string]float64{
				"idemkit.requests idemkit.outcome=ran":                                        1,
				"idemkit.requests idemkit.outcome=replayed":                                   2,
				"idemkit.requests idemkit.code=idempotency_key_reused,idemkit.outcome=reused": 1,
				"idemkit.requests idemkit.code=invalid_parameter,idemkit.outcome=refused":     1,
				"idemkit.store.duration idemkit.outcome=ran":                                  0.25,
				"idemkit.store.duration idemkit.outcome=replayed":                             0.5,
				"idemkit.store.duration idemkit.outcome=reused":                               0.25,
			}
			if !maps.Equal(got, want) {
				t.Errorf("got  %v\nwant %v", got, want)
			}
		})
	}
}

func TestEachSpanTellsItsOutcome(t *testing.T) {
	want := []string{
		"idemkit.outcome=ran,idemkit.store.duration=0.25",
		"idemkit.outcome=replayed,idemkit.store.duration=0.25",
		"idemkit.outcome=replayed,idemkit.store.duration=0.25",
		"idemkit.code=idempotency_key_reused,idemkit.outcome=reused,idemkit.store.duration=0.25",
		"idemkit.code=invalid_parameter,idemkit.outcome=refused,idemkit.store.duration=0",
		"",
	}
	if got := traffic(t, idemotel.Options{MeterProvider: metric.NewMeterProvider()}); !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}
