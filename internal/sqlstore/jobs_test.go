package sqlstore_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/steptest"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/pgstore"
	"github.com/idemkit/idemkit/sqlitestore"
)

// sharedLog is a log that a test reads while a store writes it.
type sharedLog struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *sharedLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *sharedLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func openLogging(t *testing.T, db testdb.Database, logger *slog.Logger) (store testdb.Store) {
	var err error
	if db.IsPostgres() {
		pool, openErr := sql.Open("pgx", string(db))
		testdb.Must(t, openErr)
		t.Cleanup(func() { _ = pool.Close() })
		store, err = pgstore.New(t.Context(), pool, pgstore.Options{Logger: logger})
	} else {
		store, err = testdb.OpenSQLite(string(db), sqlitestore.Options{Logger: logger})
	}
	testdb.Must(t, err)
	t.Cleanup(func() { testdb.Must(t, store.Close()) })
	return store
}

var errTimedOut = errors.New("the provider timed out")

// chargeOnRerun is one step, which fails on the first attempt.
func chargeOnRerun(ctx context.Context, _ string) (string, error) {
	return core.Step(ctx, "charge", func(ctx context.Context, _ string) (string, error) {
		if !core.Rerun(ctx) {
			return "", errTimedOut
		}
		return "paid", nil
	})
}

// leaveJob returns an engine with a job that is owed, for the key "with a job".
func leaveJob(t *testing.T, store core.Store, retention time.Duration) *core.Engine {
	engine, err := core.New(core.Config{Store: store, Policy: core.Policy{Retention: retention}, Logger: slog.New(slog.DiscardHandler)})
	testdb.Must(t, err)
	job := core.NewJob(engine, "checkout", chargeOnRerun)
	_, err = core.Do(t.Context(), engine, call("with a job"), func(ctx context.Context) (string, error) { return job.Run(ctx, "tea") })
	testdb.Names(t, err, errTimedOut.Error())
	return engine
}

func TestTheSweepLogsAHalfDoneKeyAndKeepsAnOwedJob(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		var log sharedLog
		store := openLogging(t, db, slog.New(slog.NewTextHandler(&log, nil)))
		engine := leaveJob(t, store, 300*time.Millisecond)
		charge := func(ctx context.Context) (string, error) { return chargeOnRerun(ctx, "") }
		for _, key := range []string{"half done", "finished", "finished"} {
			_, _ = core.Do(t.Context(), engine, call(key), charge)
		}
		noSteps := testdb.NewClaim("no steps")
		noSteps.Lease, noSteps.Retention = 0, time.Millisecond
		testdb.Expect(t, store, noSteps, core.Claimed)

		records := func() int { return testdb.Count(t, store.DB(), `SELECT count(*) FROM idemkit_records`) }
		testdb.Eventually(t, "only the job is left", func() bool { return records() == 1 && log.String() != "" })
		testdb.Must(t, steptest.Finish(t.Context(), engine))
		testdb.Eventually(t, "the finished job is swept too", func() bool { return records() == 0 })
		if text := log.String(); strings.Count(text, "\n") != 1 || !strings.Contains(text, `level=ERROR msg="idemkit: a half-done key has expired`) ||
			!strings.Contains(text, `key="half done" scope_hash=`) {
			t.Errorf("the log has:\n%s", text)
		}
	})
}
