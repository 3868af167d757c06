package idemotel_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/adapters/idemotel"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
)

func Example() {
	observe, err := idemotel.New(idemotel.Options{MeterProvider: printing{}})
	if err != nil {
		log.Fatal(err)
	}
	engine, err := core.New(core.Config{Store: memstore.New(), Observe: observe})
	if err != nil {
		log.Fatal(err)
	}
	h := idemhttp.New(engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})(
		http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))

	for _, path := range []string{"/orders", "/orders", "/refunds"} {
		r := httptest.NewRequest(http.MethodPost, path, nil)
		r.Header = http.Header{"Idempotency-Key": {"k"}, "Authorization": {"Bearer demo"}}
		h.ServeHTTP(httptest.NewRecorder(), r)
	}
	// Output:
	// idemkit.requests{idemkit.outcome=ran} +1
	// idemkit.requests{idemkit.outcome=replayed} +1
	// idemkit.requests{idemkit.code=idempotency_key_reused,idemkit.outcome=reused} +1
}

// printing stands in for the SDK's provider, and prints each count.
type (
	printing      struct{ noop.MeterProvider }
	printingMeter struct{ noop.Meter }
	counter       struct {
		noop.Int64Counter
		name string
	}
)

func (printing) Meter(string, ...metric.MeterOption) metric.Meter { return printingMeter{} }

func (printingMeter) Int64Counter(name string, _ ...metric.Int64CounterOption) (metric.Int64Counter, error) {
	return counter{name: name}, nil
}

func (c counter) Add(_ context.Context, n int64, options ...metric.AddOption) {
	labels := metric.NewAddConfig(options).Attributes()
	fmt.Printf("%s{%s} +%d\n", c.name, labels.Encoded(attribute.DefaultEncoder()), n)
}
