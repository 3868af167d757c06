package core_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/steptest"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// shop is one process of an app with a job of two steps, for the tests of jobs.
// The job has the name of the test, so that the tests on one database stay apart.
type shop struct {
	setup
	*world
	checkout *core.Job[string, string]
}

// world is what the processes of a shop share.
type world struct {
	// declining makes the provider time out, after it has charged.
	declining atomic.Bool
	// beforeSteps and inCharge, if set, run at those points of each attempt.
	beforeSteps, inCharge func(ctx context.Context, cart string) error

	mu       sync.Mutex
	attempts int
	charges  map[string]string // the cart, by downstream key
	events   []core.Event
	log      bytes.Buffer
}

func (w *world) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(line)
}

func (w *world) observe(_ context.Context, e core.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = append(w.events, e)
}

// listen has an engine send its log and its events here.
func (w *world) listen(c *core.Config) {
	c.Logger, c.Observe = slog.New(slog.NewTextHandler(w, nil)), w.observe
}

// shop starts the first process. edits change its config.
func (s setup) shop(edits ...func(*core.Config)) shop {
	return shop{setup: s, world: &world{charges: map[string]string{}}}.another(edits...)
}

// another starts one more process.
func (s shop) another(edits ...func(*core.Config)) shop {
	s.setup = s.with(func(c *core.Config) {
		s.listen(c)
		for _, edit := range edits {
			edit(c)
		}
	})
	s.checkout = core.NewJob(s.engine, s.Name(), s.checkOut)
	return s
}

func finishAfter(d time.Duration) func(*core.Config) {
	return func(c *core.Config) { c.FinishAfter = d }
}

func finishWithin(d time.Duration) func(*core.Config) {
	return func(c *core.Config) { c.FinishWithin = d }
}

func retention(d time.Duration) func(*core.Config) {
	return func(c *core.Config) { c.Policy.Retention = d }
}

var errProvider = errors.New("the provider timed out")

func (s shop) checkOut(ctx context.Context, cart string) (string, error) {
	s.mu.Lock()
	s.attempts++
	s.mu.Unlock()
	if s.beforeSteps != nil {
		if err := s.beforeSteps(ctx, cart); err != nil {
			return "", err
		}
	}
	if _, err := step("reserve", returning("held "+cart))(ctx); err != nil {
		return "", err
	}
	if _, err := core.Step(ctx, "charge", func(ctx context.Context, key string) (string, error) {
		s.mu.Lock()
		s.charges[key] = cart
		s.mu.Unlock()
		if s.declining.Load() {
			return "", errProvider
		}
		if s.inCharge != nil {
			return "paid", s.inCharge(ctx, cart)
		}
		return "paid", nil
	}); err != nil {
		return "", err
	}
	if s.config.Atomic {
		tx, err := core.Tx(ctx)
		if err != nil {
			return "", err
		}
		if _, err = tx.ExecContext(ctx, `INSERT INTO ledger VALUES ($1)`, s.Name()); err != nil {
			return "", err
		}
	}
	return "order of " + cart, nil
}

// buying is work that runs the job.
func (s shop) buying(cart string) work {
	return func(ctx context.Context) (string, error) { return s.checkout.Run(ctx, cart) }
}

// queuing is work that queues the job, once for each cart.
func (s shop) queuing(carts ...string) work {
	return func(ctx context.Context) (string, error) {
		for _, cart := range carts {
			if err := s.checkout.Queue(ctx, cart); err != nil {
				return "", err
			}
		}
		return "queued", nil
	}
}

// leaveOwed makes a checkout that is charged and then fails.
func (s shop) leaveOwed(key, cart string) {
	s.Helper()
	s.declining.Store(true)
	defer s.declining.Store(false)
	s.fails(errProvider, key, s.buying(cart))
}

// send makes a request, with no key for "". The handler does fn, and answers 201 or else onError.
func (s shop) send(key string, fn work, onError int) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(http.MethodPost, "/orders", nil), httptest.NewRecorder()
	r.Header.Set("Authorization", s.Name())
	if key != "" {
		r.Header.Set("Idempotency-Key", key)
	}
	idemhttp.New(s.engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if result, err := fn(r.Context()); err != nil {
			http.Error(w, err.Error(), onError)
		} else {
			http.Error(w, result, http.StatusCreated)
		}
	})).ServeHTTP(w, r)
	return w
}

func (s shop) answers(w *httptest.ResponseRecorder, status int, text string) {
	s.Helper()
	if w.Code != status || !strings.Contains(w.Body.String(), text) {
		s.Fatalf("got %d %s, want %d %s", w.Code, w.Body, status, text)
	}
}

// finishing runs Finish until the test ends, or stop is called.
func (s shop) finishing() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	returned := make(chan error, 1)
	go func() { returned <- s.engine.Finish(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-returned; err != nil {
			s.Errorf("Finish returned %v", err)
		}
	})
	s.Cleanup(stop)
	return stop
}

func (s shop) finishNow() error { return steptest.Finish(s.Context(), s.engine) }

func (s shop) unfinished() (jobs []core.UnfinishedJob[string]) {
	s.Helper()
	for job, err := range s.checkout.Unfinished(s.Context()) {
		testdb.Must(s, err)
		jobs = append(jobs, job)
	}
	return jobs
}

// owes returns the one job that is owed.
func (s shop) owes(cart string) core.UnfinishedJob[string] {
	s.Helper()
	jobs := s.unfinished()
	if len(jobs) != 1 || jobs[0].Input != cart {
		s.Fatalf("the unfinished jobs are %+v, want one for %q", jobs, cart)
	}
	return jobs[0]
}

func (s shop) awaitFinished() {
	s.Helper()
	testdb.Eventually(s, "no job is owed", func() bool { return len(s.unfinished()) == 0 })
}

// schedule returns that of the one job that is owed.
func (s shop) schedule() core.Schedule {
	s.Helper()
	for record, err := range s.config.Store.(core.JobStore).OwedJobs(s.Context(), s.Name()) {
		testdb.Must(s, err)
		return *record.Schedule
	}
	s.Fatal("no job is owed")
	return core.Schedule{}
}

// outlast waits until a record that is written now has expired.
func (s shop) outlast() {
	s.Helper()
	key, runs := fmt.Sprint("marker ", time.Now().UnixNano()), 0
	testdb.Eventually(s, "a record has expired", func() bool {
		s.gives("", key, func(context.Context) (string, error) { runs++; return "", nil })
		return runs == 2
	})
}

// charged checks the carts that the provider has charged for, under keys of their own.
func (s shop) charged(carts ...string) {
	s.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	var got []string
	for _, cart := range s.charges {
		got = append(got, cart)
	}
	slices.Sort(got)
	equal(s, "the charges", fmt.Sprint(got), fmt.Sprint(carts))
}

func (s shop) attempted() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.attempts
}

// logged counts the lines of the log that have each of parts.
func (s shop) logged(parts ...string) (lines int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for line := range strings.Lines(s.log.String()) {
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
			lines++
		}
	}
	return lines
}

// outcomes returns those of the job's events, or else of its callers'.
func (s shop) outcomes(ofJob bool) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var words []string
	for _, e := range s.events {
		if (e.Job == s.Name()) == ofJob {
			words = append(words, string(e.Outcome))
		}
	}
	return strings.Join(words, " ")
}

// hold makes each charge wait for release. entered gets a value for each.
func (s shop) hold() (entered <-chan struct{}, release func()) {
	arrivals, released := make(chan struct{}, 1000), make(chan struct{})
	s.inCharge = func(context.Context, string) error {
		arrivals <- struct{}{}
		<-released
		return nil
	}
	return arrivals, sync.OnceFunc(func() { close(released) })
}
