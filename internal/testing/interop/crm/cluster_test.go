package crm

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/idemkit/idemkit/internal/testing/exampletest"
	"github.com/idemkit/idemkit/internal/testing/pgtest"
)

func TestThreeRoutersOnOnePostgreSQLSurviveAKillAndADatabaseRestart(t *testing.T) {
	pgtest.Require(t)
	postgres, err := pgtest.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { postgres.Close() })
	url, err := postgres.NewDatabase()
	if err != nil {
		t.Fatal(err)
	}
	apps := startTogether(t, "-db", url, "-lease", "3s", noRateLimit)
	victim, survivors := apps[1], []*process{apps[0], apps[2]}

	clients := startClients(t, apps)
	clients.await(t, clients.acknowledged, 100)
	clients.apps.Store(&survivors) // Requests in flight still die with the victim.
	victim.Kill()
	clients.await(t, clients.acknowledged, 100)

	if err := postgres.Stop(); err != nil {
		t.Fatal(err)
	}
	for _, app := range survivors {
		app.Send(t, create("during the outage", 0), http.StatusServiceUnavailable)
	}
	clients.await(t, clients.unavailable, 5)
	if err := postgres.Resume(); err != nil {
		t.Fatal(err)
	}
	clients.await(t, clients.acknowledged, 100)
	clients.stopping.Store(true)
	if err := clients.group.Wait(); err != nil {
		t.Fatal(err)
	}

	for _, app := range survivors {
		var contacts []contact
		for n, first := range clients.answers {
			created, res, err := acknowledge(t.Context(), retrying(nil), app.URL, keyedCreate(n))
			if err != nil || !res.Replayed() || res.Body != first {
				t.Fatalf("the response %q is lost: a retry got %v, %v", first, res, err)
			}
			contacts = append(contacts, created)
		}
		wantExactly(t, app, contacts)
	}
	for i, app := range survivors {
		app.Send(t, keyedCreate(1_000_000+i), http.StatusCreated)
	}
}

// startTogether makes the three routers race to create the tables.
func startTogether(t *testing.T, flags ...string) (apps []*process) {
	for _, framework := range routers {
		apps = append(apps, exampletest.Program{Args: append([]string{"-addr", "127.0.0.1:0", "-framework", framework}, flags...)}.Start(t))
	}
	for _, app := range apps {
		app.AwaitURL(t)
	}
	return apps
}

func keyedCreate(n int) request { return create(fmt.Sprint("key-", n), n) }

// clients create contacts without pause, through a load balancer that sends
// each attempt to any app and loses a fifth of the responses.
type clients struct {
	apps      atomic.Pointer[[]*process]
	transport http.Transport

	group    *errgroup.Group
	failed   context.Context
	stopping atomic.Bool
	// These carry an event only to a test that is waiting for one.
	acknowledged, unavailable chan struct{}

	mu      sync.Mutex
	answers map[int]string
}

func startClients(t *testing.T, apps []*process) *clients {
	c := &clients{acknowledged: make(chan struct{}), unavailable: make(chan struct{}), answers: map[int]string{}}
	c.apps.Store(&apps)
	c.group, c.failed = errgroup.WithContext(t.Context())
	var last atomic.Int64
	for range 12 {
		c.group.Go(func() error {
			for !c.stopping.Load() {
				n := int(last.Add(1))
				_, res, err := acknowledge(c.failed, retrying(c), apps[0].URL, keyedCreate(n))
				if err != nil {
					return err
				}
				c.mu.Lock()
				c.answers[n] = res.Body
				c.mu.Unlock()
				announce(c.acknowledged)
			}
			return nil
		})
	}
	return c
}

func (c *clients) RoundTrip(r *http.Request) (*http.Response, error) {
	apps := *c.apps.Load()
	r = r.Clone(r.Context())
	r.URL.Host = strings.TrimPrefix(apps[rand.IntN(len(apps))].URL, "http://")
	res, err := c.transport.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	if res.StatusCode == http.StatusServiceUnavailable {
		announce(c.unavailable)
	}
	if rand.IntN(5) == 0 {
		res.Body.Close()
		return nil, errors.New("the response was lost")
	}
	return res, nil
}

func announce(event chan<- struct{}) {
	select {
	case event <- struct{}{}:
	default:
	}
}

func (c *clients) await(t *testing.T, event <-chan struct{}, times int) {
	t.Helper()
	for range times {
		select {
		case <-event:
		case <-c.failed.Done():
			t.Fatal(context.Cause(c.failed))
		}
	}
}
