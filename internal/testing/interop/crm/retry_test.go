package crm

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/idemkit/idemkit/adapters/idemclient"
	"github.com/idemkit/idemkit/internal/testing/exampletest"
)

const noRateLimit = "-rate=1000000"

// retrying is idemclient with short waits, and attempts enough for any bad luck.
func retrying(transport http.RoundTripper) http.RoundTripper {
	return idemclient.New(idemclient.Options{Transport: transport, MaxAttempts: 100, MinWait: time.Millisecond, MaxWait: 200 * time.Millisecond})
}

// acknowledge sends a create until it has an answer, which must be 201. Each
// create has its own phone, so a 409 means that the handler ran twice.
func acknowledge(ctx context.Context, client http.RoundTripper, url string, r request) (created contact, res exampletest.Response, err error) {
	res, err = r.Do(ctx, client, url)
	if err == nil && res.Status != http.StatusCreated {
		err = fmt.Errorf("%s got %d %s", r.Body, res.Status, res.Body)
	}
	if err == nil {
		err = json.Unmarshal([]byte(res.Body), &created)
	}
	return created, res, err
}

// wantExactly checks that each acknowledged contact was written and paid for
// once, and that nothing else was.
func wantExactly(t *testing.T, app *process, acknowledged []contact) {
	t.Helper()
	stored := wantWrites(t, app, len(acknowledged), int64(len(acknowledged)))
	for _, c := range acknowledged {
		if !slices.Contains(stored, c) {
			t.Errorf("%v was acknowledged, but is not in the database", c)
		}
	}
}

func TestAThousandCreatesThroughALossyNetworkMakeAThousandContacts(t *testing.T) {
	for _, policy := range []string{"qx", "rumo"} {
		t.Run(policy, func(t *testing.T) {
			onEachRouter(t, func(t *testing.T, framework string) {
				createThroughLossyNetwork(t, start(t, framework, "-policy", policy, noRateLimit))
			})
		})
	}
}

func createThroughLossyNetwork(t *testing.T, app *process) {
	random := rand.New(rand.NewPCG(1, 2))
	url := app.LossyProxy(t, func() bool { return random.Float64() < 0.3 })
	client, contacts := retrying(new(http.Transport)), make([]contact, 1000)
	var replays atomic.Int64
	group, ctx := errgroup.WithContext(t.Context())
	group.SetLimit(16)
	for n := range contacts {
		group.Go(func() error {
			created, res, err := acknowledge(ctx, client, url, create("", n)) // idemclient makes the key
			if contacts[n] = created; res.Replayed() {
				replays.Add(1)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
	if n := replays.Load(); n < 200 {
		t.Errorf("%d creates ended in a replay, want about 300", n)
	}
	wantExactly(t, app, contacts)
}
