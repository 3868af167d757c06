package sqlitestore_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/steptest"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// jobsWritten is when testdata/format1-jobs.db was written, by a [jobShop] as "first".
// That file and what the test expects of it are a promise.
var jobsWritten = time.Date(2026, time.December, 29, 0, 0, 0, 0, time.UTC)

// jobShop has a job of two steps, whose result says which attempt ran each.
type jobShop struct {
	engine   *core.Engine
	checkout *core.Job[string, string]
	results  []string
}

func newJobShop(t *testing.T, config core.Config, attempt string) *jobShop {
	config.Atomic, config.Logger = true, slog.New(slog.DiscardHandler)
	engine, err := core.New(config)
	testdb.Must(t, err)
	s := &jobShop{engine: engine}
	s.checkout = core.NewJob(engine, "chéckout", func(ctx context.Context, cart string) (string, error) {
		reserved, err1 := core.Step(ctx, "reserve", func(context.Context, string) (string, error) { return attempt, nil })
		charged, err2 := core.Step(ctx, "charge", func(_ context.Context, key string) (string, error) { return attempt + " " + key, nil })
		s.results = append(s.results, fmt.Sprint(cart, ": ", reserved, " ", charged))
		return s.results[len(s.results)-1], errors.Join(err1, err2)
	})
	return s
}

func (s *jobShop) buy(ctx context.Context, key string) (string, error) {
	return core.Do(ctx, s.engine, core.Call{Scope: "ana", Key: key}, func(ctx context.Context) (string, error) { return s.checkout.Run(ctx, key) })
}

func TestAFileWithJobsOpensAndFinishes(t *testing.T) {
	store := openCopy(t, "format1-jobs.db", jobsWritten)
	shop := newJobShop(t, core.Config{Store: store, Secrets: [][]byte{additionsSecret}}, "second")
	testdb.Must(t, steptest.Finish(t.Context(), shop.engine))
	slices.Sort(shop.results)
	finished := []string{
		"owed: first second 4f367ef1-974c-4d90-9e6f-2fa33f06ba4f",
		"queued: second second 2a1128e5-2920-49f7-ad34-922c6c609f36",
		"sealed: first second 76029d44-e3f1-463b-ba49-8d0edae4397f",
	}
	if !slices.Equal(shop.results, finished) {
		t.Errorf("Finish made %#v", shop.results)
	}
	for key, want := range map[string]string{
		"owed": finished[0], "sealed": finished[2], "finished": "finished: first first 2e89b570-3119-40c5-a2e4-f8a1a48e0649",
		"parked": "is parked", "cancelled": "was cancelled",
	} {
		if got, err := shop.buy(t.Context(), key); err != nil {
			testdb.Names(t, err, want)
		} else if got != want {
			t.Errorf("%s gives %q", key, got)
		}
	}
}
