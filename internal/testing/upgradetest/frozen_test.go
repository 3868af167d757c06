package upgradetest

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/steptest"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// edition is a release, and what it could store.
type edition struct {
	commit      string
	steps, jobs bool
}

var (
	first, second, third = edition{"05b7b74", false, false}, edition{"ab96597", true, false}, edition{"d0d65f2", true, true}
	secrets              = [][]byte{[]byte("thirty-two bytes that seal a key")}
)

// eachFrozen runs test on a copy of each frozen database.
func eachFrozen(t *testing.T, test func(*testing.T, edition, testdb.Database)) {
	t.Parallel()
	for _, e := range []edition{first, second, third} {
		t.Run(e.commit, func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, db testdb.Database) { test(t, e, e.thaw(t, db)) })
		})
	}
}

// thaw fills db, which is new, with what the release stored.
func (e edition) thaw(t testing.TB, db testdb.Database) testdb.Database {
	if !db.IsPostgres() {
		file, err := os.ReadFile("testdata/" + e.commit + ".db")
		testdb.Must(t, err)
		testdb.Must(t, os.WriteFile(string(db), file, 0o600))
		return db
	}
	dump, err := os.ReadFile("testdata/" + e.commit + ".sql")
	testdb.Must(t, err)
	withSQL(t, db, func(pool *sql.DB) { testdb.Exec(t, pool, string(dump)) })
	return db
}

// withSQL lends a pool that is no store's, and so migrates nothing.
func withSQL(t testing.TB, db testdb.Database, use func(*sql.DB)) {
	driver, dsn := testdb.DriverName, testdb.DSN(string(db))
	if db.IsPostgres() {
		driver, dsn = "pgx", string(db)
	}
	pool, err := sql.Open(driver, dsn)
	testdb.Must(t, err)
	defer pool.Close()
	use(pool)
}

// dump returns the rows of queries as sorted lines.
func dump(t testing.TB, db testdb.Database, queries ...string) string {
	var lines []string
	withSQL(t, db, func(pool *sql.DB) {
		for _, query := range queries {
			rows, err := pool.Query(query)
			testdb.Must(t, err)
			columns, err := rows.Columns()
			testdb.Must(t, err)
			values, into := make([]sql.NullString, len(columns)), make([]any, len(columns))
			for i := range values {
				into[i] = &values[i]
			}
			for rows.Next() {
				testdb.Must(t, rows.Scan(into...))
				lines = append(lines, fmt.Sprintf("%q", fmt.Sprint(values)))
			}
			testdb.Must(t, rows.Err())
			testdb.Must(t, rows.Close()) //nolint:sqlclosecheck // in a loop
		}
	})
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// shop is testdata/shop on today's code, with a provider that works.
type shop struct {
	*testing.T
	store  testdb.Store
	engine *core.Engine
	job    *core.Job[string, string]
	// firstStep is the name of the checkout's first step.
	firstStep string
	// calls has "key: step" for each step that was called.
	calls []string
}

func newShop(t *testing.T, store testdb.Store) *shop {
	engine, err := core.New(core.Config{Store: store, Secrets: secrets, Logger: slog.New(slog.DiscardHandler)})
	testdb.Must(t, err)
	s := &shop{T: t, store: store, engine: engine, firstStep: "réserve"}
	s.job = core.NewJob(engine, "checkout", s.checkout)
	return s
}

// checkout fails the test if a step gets another downstream key than the release gave it.
func (s *shop) checkout(ctx context.Context, key string) (string, error) {
	step := func(name string) (string, error) {
		return core.Step(ctx, name, func(_ context.Context, downstream string) (string, error) {
			s.calls = append(s.calls, key+": "+name)
			if testdb.Count(s, s.store.DB(), `SELECT count(*) FROM calls WHERE key = $1 AND what = $2 AND downstream <> $3`, key, name, downstream) > 0 {
				s.Errorf("%s: %s has a new downstream key", key, name)
			}
			return "new", nil
		})
	}
	reserved, err := step(s.firstStep)
	if err != nil {
		return "", err
	}
	charged, err := step("charge")
	return reserved + " " + charged, err
}

func newOrder(url, caller, key string) *http.Request {
	r, _ := http.NewRequest(http.MethodPost, url+"/orders?b=2&a=1", strings.NewReader(`{"item": "é"}`))
	r.Header = http.Header{"Authorization": {caller}, "Idempotency-Key": {key}, "Content-Type": {"application/json"}}
	return r
}

// answers sends the request that the release was sent. want is the status and the start of the body, or the error's code.
func (s *shop) answers(caller, key string, status int, want string) {
	s.Helper()
	w := httptest.NewRecorder()
	idemhttp.New(s.engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		work := s.checkout
		if strings.HasPrefix(key, "job") {
			work = s.job.Run
		}
		answer, err := work(r.Context(), key)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, answer)
	})).ServeHTTP(w, newOrder("http://shop", caller, key))
	if got := w.Body.String(); w.Code != status || status == 201 && got != want || !strings.Contains(got, want) {
		s.Errorf("%s got %d %s, want %d %s", key, w.Code, got, status, want)
	}
}

func (s *shop) called(want ...string) {
	s.Helper()
	if slices.Sort(s.calls); !slices.Equal(s.calls, want) {
		s.Errorf("these steps were called: %q; want %q", s.calls, want)
	}
	s.calls = nil
}

func idOf(key string) core.ID { return core.ID{Scope: core.HashScope("ana"), Key: key} }

// carriesOn checks every record that the release stored.
func (e edition) carriesOn(t *testing.T, db testdb.Database) {
	s := newShop(t, db.Open(t))
	s.answers("ana", "done", 201, "old")
	s.answers("ana", "fólded, fólded", 201, "old")
	s.answers("gone", "purged", 410, "idempotency_response_unavailable")
	testdb.Eventually(t, "the interrupted key's lease has ended", func() bool {
		entry, err := s.store.Admin().Show(t.Context(), idOf("interrupted"))
		return err != nil || entry.OutcomeUnknown
	})
	s.answers("ana", "interrupted", 409, "idempotency_outcome_unknown")
	s.called()
	if !e.steps {
		return
	}

	s.answers("ana", "steps done", 201, "old")
	s.answers("ana", "steps sealed done", 201, "old")
	s.answers("gone", "steps purged", 410, "idempotency_response_unavailable")
	s.answers("ana", "steps half", 201, "old new")
	s.answers("ana", "steps sealed half", 201, "old new")
	for key, want := range map[string]string{"do done": "old", "do half": "old new"} {
		got, err := core.Do(t.Context(), s.engine, core.Call{Scope: "ana", Key: key},
			func(ctx context.Context) (string, error) { return s.checkout(ctx, key) })
		if got != want || err != nil {
			t.Errorf("%s gives %q, %v; want %q", key, got, err, want)
		}
	}
	s.called("do half: charge", "steps half: charge", "steps sealed half: charge")
	if !e.jobs {
		return
	}

	testdb.Must(t, steptest.Finish(t.Context(), s.engine))
	s.called("job owed: charge", "job queued: charge", "job queued: réserve", "job sealed owed: charge")
	s.answers("ana", "job done", 201, "old")
	s.answers("ana", "job owed", 201, "old new")
	s.answers("ana", "job sealed owed", 201, "old new")
	s.answers("ana", "job cancelled", 410, "cancelled")
	s.answers("gone", "job purged", 410, "idempotency_response_unavailable")
	s.answers("ana", "job parked", 502, "parked")
	s.called()
	testdb.Must(t, s.store.Admin().Retry(t.Context(), idOf("job parked"), time.Hour))
	s.answers("ana", "job parked", 201, "old new")
	s.called("job parked: charge")
}

func TestAFrozenDatabaseCarriesOn(t *testing.T) {
	eachFrozen(t, func(t *testing.T, e edition, db testdb.Database) { e.carriesOn(t, db) })
}

func TestEachRecordGetsItsState(t *testing.T) {
	century := time.Date(2100, time.January, 1, 0, 0, 0, 0, time.UTC).UnixMicro()
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		store := third.thaw(t, db).Open(t)
		for state, want := range map[string]int{"open": 7, "owed": 3, "parked": 1, "cancelled": 2, "purged": 4, "done": 8} {
			got := testdb.Count(t, store.DB(), `SELECT count(*) FROM idemkit_records WHERE state = $1 AND coalesce(kept_until > $2, true)`, state, century)
			if got != want {
				t.Errorf("%d records are %s, want %d", got, state, want)
			}
		}
	})
}

func TestWhatAReleaseBeganCountsAsAnotherBuilds(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		s := newShop(t, third.thaw(t, db).Open(t))
		s.firstStep = "renamed"
		s.answers("ana", "steps half", 502, "réserve")
		s.answers("ana", "job owed", 502, "réserve")
		s.job = core.NewJob(s.engine, "renamed", s.checkout)
		s.answers("ana", "job sealed owed", 502, "checkout")
		s.called()
	})
}

// The release's command ended a job in two commits, and the one before it knew only the first.
func TestAJobWhoseCancelWasCutShortExpiresAgain(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		withSQL(t, third.thaw(t, db), func(pool *sql.DB) {
			testdb.Exec(t, pool, `UPDATE idemkit_records SET lease_until = NULL, owner = -owner WHERE digest IN (SELECT digest FROM idemkit_jobs)`)
			testdb.Exec(t, pool, `UPDATE idemkit_jobs SET retention = $1`, time.Hour.Microseconds())
		})
		admin := db.Open(t).Admin()
		jobs, err := admin.ShowJobs(t.Context(), idOf("job owed"))
		if err != nil || len(jobs) != 1 || jobs[0].State != core.JobCancelled {
			t.Fatalf("got %+v, %v", jobs, err)
		}
		if entry, err := admin.Show(t.Context(), jobs[0].ID); err != nil || time.Until(entry.Expires).Round(time.Hour) != time.Hour {
			t.Errorf("it expires at %v, %v; want in an hour", entry.Expires, err)
		}
	})
}
