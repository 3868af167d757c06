package sqlitestore_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/sqlitestore"
)

// app is a server whose handler counts its runs, and what it logs.
type app struct {
	t    *testing.T
	url  string
	runs atomic.Int32
	journal
}

// journal is a log that a test can read.
type journal struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (j *journal) logger() *slog.Logger { return slog.New(slog.NewTextHandler(j, nil)) }

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.String()
}

func (j *journal) says(text string) bool { return strings.Contains(j.String(), text) }

func serve(t *testing.T, config core.Config, handle func(*http.Request) string) *app {
	a := &app{t: t}
	config.Logger = a.logger()
	engine, err := core.New(config)
	testdb.Must(t, err)
	protect := idemhttp.New(engine, idemhttp.Options{Scope: func(*http.Request) string { return "caller" }})
	server := httptest.NewServer(protect(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a.runs.Add(1)
		w.WriteHeader(http.StatusCreated)
		_, _ = io.WriteString(w, handle(r))
	})))
	t.Cleanup(server.Close)
	a.url = server.URL
	return a
}

func answer(*http.Request) string { return "answer" }

func (a *app) logged(cause string) {
	a.t.Helper()
	if !a.says(cause) {
		a.t.Errorf("the log does not say %q:\n%s", cause, &a.journal)
	}
}

// post returns the status, and "replayed" after it for a replay.
func (a *app) post(key string) string {
	request, _ := http.NewRequest(http.MethodPost, a.url, nil)
	request.Header.Set("Idempotency-Key", key)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	if response.Header.Get("Idempotent-Replayed") != "" {
		return fmt.Sprint(response.StatusCode, " replayed")
	}
	return fmt.Sprint(response.StatusCode)
}

func (a *app) expect(key, want string, runs int32) {
	a.t.Helper()
	if got := a.post(key); got != want || a.runs.Load() != runs {
		a.t.Fatalf("%s: got %s after %d runs, want %s after %d", key, got, a.runs.Load(), want, runs)
	}
}

func TestAFullDiskHoldsTheKeyUntilItsSaveLands(t *testing.T) {
	t.Parallel()
	store, _ := fresh(t)
	a := serve(t, core.Config{Store: store}, func(*http.Request) string { return strings.Repeat("x", 100_000) })
	a.expect("before", "201", 1)
	testdb.Must(t, store.SetPageLimit("1"))
	a.expect("during", "201", 2)
	a.logged("disk is full")
	testdb.Names(t, store.Ready(t.Context()), "disk is full")
	a.expect("during", "409", 2)
	a.expect("before", "201 replayed", 2)

	testdb.Must(t, store.SetPageLimit("1000000"))
	testdb.Eventually(t, "the save lands", func() bool { return a.post("during") != "409" })
	a.expect("during", "201 replayed", 2)
	testdb.Must(t, store.Ready(t.Context()))
}

func TestAFullDiskInAtomicModeIsNoSuccess(t *testing.T) {
	t.Parallel()
	store, _ := fresh(t)
	testdb.Exec(t, store.DB(), tables)
	a := serve(t, core.Config{Store: store, Atomic: true}, func(r *http.Request) string {
		if tx, err := core.Tx(r.Context()); err == nil {
			_, _ = tx.ExecContext(r.Context(), `INSERT INTO orders (note) VALUES ('small')`)
		}
		return strings.Repeat("x", 100_000)
	})
	testdb.Must(t, store.SetPageLimit("1"))
	a.expect("key", "503", 1)
	a.logged("disk is full")
	testdb.Must(t, store.SetPageLimit("1000000"))
	a.expect("key", "201", 2)
	if got := testdb.Count(t, store.DB(), `SELECT count(*) FROM orders`); got != 1 {
		t.Errorf("%d orders", got)
	}
}

func TestAFileLockedByAnotherProgramStopsOnlyNewKeys(t *testing.T) {
	if testing.Short() {
		t.Skip("waits 5 s for the lock")
	}
	t.Parallel()
	store, path := fresh(t)
	a := serve(t, core.Config{Store: store}, answer)
	a.expect("before", "201", 1)
	lock, err := outsider(t, path).Begin()
	testdb.Must(t, err)
	a.expect("during", "503", 1)
	a.logged("another program has held the file's write lock")
	a.expect("before", "201 replayed", 1)
	probe, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	testdb.Names(t, store.Ready(probe), "has not had its turn")
	if stats, err := open(t, path, sqlitestore.Options{Operator: true}).Admin().Stats(t.Context()); stats.Done != 1 || err != nil {
		t.Errorf("an operator sees %+v, %v", stats, err)
	}
	testdb.Must(t, lock.Rollback())
	a.expect("during", "201", 2)
	testdb.Must(t, store.Ready(t.Context()))
}

func TestADamagedRecordIsNeitherReplayedNorRunAgain(t *testing.T) {
	if testing.Short() {
		t.Skip("each release takes 750 ms")
	}
	t.Parallel()
	for _, damage := range []string{
		`response = CAST(replace(CAST(response AS TEXT), 'answer', 'Answer') AS BLOB)`,
		`response = substr(response, 1, 9)`, `response = 7`,
		`fingerprint = zeroblob(32)`, `fingerprint = x'00'`, `kept_until = 'soon'`,
	} {
		t.Run(damage, func(t *testing.T) {
			store, _ := fresh(t)
			a := serve(t, core.Config{Store: store}, answer)
			a.expect("key", "201", 1)
			testdb.Exec(t, store.DB(), `UPDATE idemkit_records SET `+damage)
			a.expect("key", "503", 1)
			a.logged("damaged")
			a.expect("other", "201", 2)
			testdb.Must(t, store.Admin().Release(t.Context(), testdb.NewClaim("key").ID, false))
			a.expect("key", "201", 3)
		})
	}
}

func TestAClockStepDoesNotRunALiveKeyTwice(t *testing.T) {
	t.Parallel()
	for _, step := range []time.Duration{hour, -hour, 100 * hour, -100 * hour} {
		t.Run(step.String(), func(t *testing.T) {
			t.Parallel()
			var offset atomic.Int64
			store, err := sqlitestore.OpenWithClock(string(testdb.SQLite(t)), func() time.Time { return time.Now().Add(time.Duration(offset.Load())) })
			testdb.Must(t, err)
			defer store.Close()
			entered, leave, first := make(chan struct{}, 2), make(chan struct{}), make(chan string)
			a := serve(t, core.Config{Store: store}, func(*http.Request) string {
				entered <- struct{}{}
				<-leave
				return "answer"
			})
			bait := testdb.NewClaim("bait") // Once it is gone, the sweep has been by.
			bait.Retention = -200 * hour
			go func() { first <- a.post("key") }()
			<-entered
			offset.Store(int64(step))
			testdb.Finish(t, store, bait, nil)
			testdb.Eventually(t, "the sweep has run", func() bool {
				return testdb.Count(t, store.DB(), `SELECT count(*) FROM idemkit_records WHERE key = 'bait'`) == 0
			})
			a.expect("key", "409", 1)
			close(leave)
			if got := <-first; got != "201" {
				t.Errorf("the first request got %s", got)
			}
			a.expect("key", "201 replayed", 1)
		})
	}
}

func TestCloseUnderARunningHandler(t *testing.T) {
	t.Parallel()
	for atomic, want := range map[bool]string{false: "201", true: "503"} {
		store, path := fresh(t)
		a := serve(t, core.Config{Store: store, Atomic: atomic}, func(r *http.Request) string {
			_ = store.Close()
			_, _ = core.Tx(r.Context())
			return "answer"
		})
		a.expect("key", want, 1)
		a.logged("closed")
		a.expect("other", "503", 1)
		state := core.Abandoned
		if testdb.Database(path).FollowsLease(t) {
			state = core.Running
		}
		testdb.Expect(t, open(t, path, sqlitestore.Options{}), testdb.NewClaim("key"), state)
	}
}
