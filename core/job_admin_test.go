package core_test

import (
	"bytes"
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// shown describes the jobs of a key of Do, each with its input and its steps' results.
func (s shop) shown(key string) (text string) {
	s.Helper()
	admin := s.sql.Admin()
	jobs, err := admin.ShowJobs(s.Context(), s.call(key).ID())
	testdb.Must(s, err)
	for _, job := range jobs {
		steps, err := admin.Steps(s.Context(), job.ID)
		testdb.Must(s, err)
		text += fmt.Sprint(job.State, " ", job.Input, map[bool]string{true: "sealed"}[job.Sealed])
		for _, step := range steps {
			text += fmt.Sprint(" ", step.Name, "=", step.Result)
		}
	}
	return text
}

func (s shop) cancel(key string) error { return s.sql.Admin().Cancel(s.Context(), s.call(key).ID()) }

func TestAnOperator(t *testing.T) {
	sqlSetups.run(t, map[string]func(setup){
		"lists a job, and reads its input and results": func(base setup) {
			s := base.shop()
			s.leaveOwed("listed", "tea")
			equal(s, "the job", s.shown("listed"), `waiting "tea" reserve="held tea"`)
			var listed []core.JobEntry
			for job, err := range s.sql.Admin().Jobs(s.Context()) {
				testdb.Must(s, err)
				if job.ID.Job() == s.Name() {
					listed = append(listed, job)
				}
			}
			if len(listed) != 1 || listed[0].ID != s.owes("tea").ID || listed[0].Attempts != 1 || listed[0].Input != "" ||
				listed[0].Deadline.Sub(listed[0].Started).Round(time.Second) != 5*time.Hour || !listed[0].Due.After(listed[0].Started) {
				s.Fatalf("listed %+v", listed)
			}
			key, err := s.sql.Admin().StepKey(s.Context(), listed[0].ID, "charge")
			testdb.Must(s, err)
			equal(s, "the cart that the provider has under the step's key", s.charges[key], "tea")
			var found []string
			for entry, err := range s.sql.Admin().Find(s.Context(), "listed") {
				testdb.Must(s, err)
				found = append(found, entry.ID.Job())
			}
			equal(s, "found", fmt.Sprint(found), fmt.Sprint([]string{"", s.Name()}))
		},
		"retries a parked job with a new deadline": func(base setup) {
			s := base.shop(finishWithin(time.Nanosecond), func(c *core.Config) { c.RefuseAbandoned = true })
			admin, id := s.sql.Admin(), s.call("k").ID()
			is(s, admin.Retry(s.Context(), id, time.Hour), core.ErrNoJob)
			s.leaveOwed("k", "tea")
			equal(s, "the job", s.shown("k"), `parked "tea" reserve="held tea"`)
			testdb.Names(s, admin.Retry(s.Context(), id, 0), "needs time")
			testdb.Must(s, admin.Retry(s.Context(), id, time.Hour))
			s.another(finishAfter(time.Millisecond)).finishing()
			s.awaitFinished()
			equal(s, "the job", s.shown("k"), `finished "tea" reserve="held tea" charge="paid"`)
			is(s, admin.Retry(s.Context(), id, time.Hour), core.ErrNoJob)
			s.charged("tea")
		},
		"cancels a key with its job, and nothing resumes": func(base setup) {
			s := base.shop()
			is(s, s.cancel("k"), core.ErrNotFound)
			s.leaveOwed("k", "tea")
			testdb.Must(s, s.cancel("k"))
			testdb.Must(s, s.cancel("k"))
			testdb.Must(s, s.finishNow())
			s.fails(core.ErrCancelled, "k", s.never)
			equal(s, "the job", s.shown("k"), `cancelled "tea" reserve="held tea"`)
			equal(s, "attempts", s.attempted(), 1)
			equal(s, "unfinished jobs", len(s.unfinished()), 0)
		},
		"cancels a job alone, which then expires": func(base setup) {
			s := base.shop()
			s.leaveOwed("k", "tea")
			id := s.owes("tea").ID
			testdb.Must(s, s.sql.Admin().Cancel(s.Context(), id))
			s.fails(core.ErrCancelled, "k", s.buying("tea"))
			s.fails(core.ErrResultGone, "k", s.buying("tea"))
			entry, err := s.sql.Admin().Show(s.Context(), id)
			testdb.Must(s, err)
			equal(s, "it is kept for", time.Until(entry.Expires).Round(time.Hour), 24*time.Hour)
		},
		"cancels a half-done key with no job": func(base setup) {
			s := base.shop()
			charge := func(ctx context.Context) (string, error) { return s.checkOut(ctx, "tea") }
			s.declining.Store(true)
			s.answers(s.send("k", charge, 503), 503, "")
			id := core.ID{Scope: core.HashScope(s.Name()), Key: "k"}
			testdb.Must(s, s.sql.Admin().Cancel(s.Context(), id))
			s.answers(s.send("k", s.never, 0), 410, "cancelled")
			entry, err := s.sql.Admin().Show(s.Context(), id)
			equal(s, "cancelled, with its steps", fmt.Sprint(entry.Cancelled, entry.Steps, err), "true 1 <nil>")
		},
		"cannot cancel, retry or release while an attempt runs, nor cancel after the end": func(base setup) {
			s := base.shop()
			s.leaveOwed("k", "tea")
			s.inCharge = func(ctx context.Context, _ string) error {
				is(s, s.cancel("k"), core.ErrRunning)
				is(s, s.sql.Admin().Retry(ctx, s.call("k").ID(), time.Hour), core.ErrRunning)
				is(s, s.sql.Admin().Release(ctx, s.call("k").ID(), false), core.ErrRunning)
				return nil
			}
			testdb.Must(s, s.finishNow())
			is(s, s.cancel("k"), core.ErrFinished)
			s.gives("order of tea", "k", s.buying("tea"))
			is(s, s.cancel("k"), core.ErrFinished)
		},
		"cannot cancel a half-done key whose job has finished": func(base setup) {
			s := base.shop()
			s.declining.Store(true)
			s.fails(errProvider, "k", then(step("quote", returning("")), s.buying("tea")))
			s.declining.Store(false)
			testdb.Must(s, s.finishNow())
			is(s, s.cancel("k"), core.ErrFinished)
		},
		"cancels for good, though the owner had only stalled": func(s setup) {
			stalled := testdb.NewClaim("stalled")
			stalled.Lease = 0
			testdb.Expect(s, s.sql, stalled, core.Claimed)
			testdb.Must(s, s.sql.Admin().Cancel(s.Context(), stalled.ID))
			is(s, testdb.Begin(s, s.sql, time.Minute).Commit(&stalled, []byte("late")), core.ErrClaimLost)
		},
		"releases a key with its job, so that it starts afresh": func(base setup) {
			s := base.shop()
			s.leaveOwed("k", "tea")
			testdb.Must(s, s.sql.Admin().Release(s.Context(), s.call("k").ID(), false))
			equal(s, "rows", testdb.Count(s, s.sql.DB(), `SELECT count(*) FROM idemkit_records WHERE job = $1`, []byte(s.Name())), 0)
			s.gives("order of jam", "k", s.buying("jam"))
			s.charged("jam", "tea")
		},
		"cannot read what is sealed, and the app can": func(base setup) {
			s := base.under("a").shop()
			s.leaveOwed("k", "tea")
			equal(s, "the job", s.shown("k"), "waiting sealed reserve=")
			without := s.another(func(c *core.Config) { c.Secrets = nil })
			is(s, without.finishNow(), core.ErrUnavailable)
			rotated := shop{setup: base.under("ba"), world: s.world}.another()
			rotated.owes("tea")
			testdb.Must(s, rotated.finishNow())
			rotated.gives("order of tea", "k", rotated.buying("tea"))
		},
		"purges a job with its caller's other data": func(base setup) {
			s := base.shop()
			s.leaveOwed("k", "purged tea")
			s.declining.Store(true)
			s.answers(s.send("", s.buying("purged jam"), 503), 503, "")
			equal(s, "copies of the inputs", s.stores("purged") > 0, true)
			equal(s, "copies of the error's text", s.stores(errProvider.Error()), 0)
			_, err := s.sql.Admin().Purge(s.Context(), core.HashScope(s.Name()))
			testdb.Must(s, err)
			equal(s, "copies of the inputs", s.stores("purged"), 0)
			equal(s, "the job", s.shown("k"), "purged ")
			equal(s, "unfinished jobs", len(s.unfinished()), 0)
			s.fails(core.ErrResultGone, "k", s.never)
			equal(s, "records that never expire", testdb.Count(s, s.sql.DB(),
				`SELECT count(*) FROM idemkit_records WHERE lease_ends IS NULL AND kept_until IS NULL`), 0)
		},
	})
}

// stores counts the payloads in the database that have text.
func (s setup) stores(text string) (copies int) {
	rows, err := s.sql.DB().QueryContext(s.Context(), `SELECT payload FROM idemkit_steps UNION ALL SELECT response FROM idemkit_records`)
	testdb.Must(s, err)
	defer rows.Close()
	for rows.Next() {
		var payload []byte
		testdb.Must(s, rows.Scan(&payload))
		copies += bytes.Count(payload, []byte(text))
	}
	testdb.Must(s, rows.Err())
	return copies
}

// onItsOwn returns a shop with a database to itself.
func onItsOwn(t *testing.T, db testdb.Database, edits ...func(*core.Config)) shop {
	store := db.Open(t)
	testdb.Exec(t, store.DB(), `CREATE TABLE IF NOT EXISTS ledger (scope text)`)
	return setup{T: t, config: core.Config{Store: store, Atomic: true}, sql: store, database: db}.shop(edits...)
}

func TestStatsCountWhatNeedsAttention(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		s, start := onItsOwn(t, db), time.Now()
		s.leaveOwed("waiting", "tea")
		s.gives("queued", "queued", s.queuing("jam"))
		s.another(func(c *core.Config) { c.RefuseAbandoned = true }).leaveOwed("parked", "rose")
		s.fails(errWork, "half done", step("a", failing))
		stats, err := s.sql.Admin().Stats(t.Context())
		testdb.Must(t, err)
		if stats.OldestJob <= 0 || stats.OldestJob > time.Since(start) {
			t.Errorf("the oldest job is %v old, after %v", stats.OldestJob, time.Since(start))
		}
		stats.OldestJob, stats.ResponseBytes = 0, 0
		equal(t, "the stats", stats, core.Stats{Abandoned: 3, Done: 1, HalfDone: 1, UnfinishedJobs: 2, ParkedJobs: 1})
		var listed []string
		for entry, err := range s.sql.Admin().List(t.Context()) {
			testdb.Must(t, err)
			key, _ := entry.ID.CallKey()
			listed = append(listed, fmt.Sprint(key, " ", entry.HalfDone))
		}
		equal(t, "listed", fmt.Sprint(listed), "[waiting false parked false half done true]")
	})
}

func TestACopyCarriesJobs(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		s := onItsOwn(t, db)
		s.another(func(c *core.Config) { c.RefuseAbandoned = true }).leaveOwed("parked", "rose")
		s.leaveOwed("waiting", "tea")
		s.leaveOwed("cancelled", "jam")
		testdb.Must(t, s.cancel("cancelled"))
		_, err := s.sql.Admin().CopyTo(t.Context(), struct{ core.StepStore }{memstore.New()})
		testdb.Names(t, err, "core.JobStore")

		for _, store := range []core.Store{memstore.New(), testdb.SQLite(t).Open(t)} {
			for _, want := range []int64{6, 0} {
				copied, err := s.sql.Admin().CopyTo(t.Context(), store)
				testdb.Must(t, err)
				equal(t, "records copied", copied, want)
			}
			moved := s.another(func(c *core.Config) { c.Store, c.Atomic = store, false })
			testdb.Must(t, moved.finishNow())
			parked := moved.owes("rose")
			equal(t, "the parked job", fmt.Sprint(parked.Parked, parked.Attempts, time.Until(parked.Deadline).Round(time.Hour)), "true 1 5h0m0s")
			moved.gives("order of tea", "waiting", moved.buying("tea"))
			moved.fails(core.ErrCancelled, "cancelled", s.never)
			s.charged("jam", "rose", "tea")
		}
	})
}
