package sqltx_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/pgstore"
	"github.com/idemkit/idemkit/sqlitestore"
)

// warnings is a store's log.
type warnings struct {
	t     *testing.T
	mu    sync.Mutex
	lines []string
}

func (w *warnings) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lines = append(w.lines, string(line))
	return len(line), nil
}

// were checks that the lines since the last call are one for each of these texts.
func (w *warnings) were(want ...string) {
	w.t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := range max(len(want), len(w.lines)) {
		if len(want) != len(w.lines) || !strings.Contains(w.lines[i], want[i]) {
			w.t.Fatalf("the log has %q, want %q", w.lines, want)
		}
	}
	w.lines = nil
}

func withWarnings(t *testing.T, test func(*testing.T, app, *warnings)) {
	testdb.Each(t, func(t *testing.T, database testdb.Database) {
		log := &warnings{t: t}
		logger := slog.New(slog.NewTextHandler(log, nil))
		var store testdb.Store
		var err error
		if database.IsPostgres() {
			store, err = pgstore.New(t.Context(), database.Open(t).DB(), pgstore.Options{Logger: logger})
		} else {
			store, err = testdb.OpenSQLite(string(database), sqlitestore.Options{Logger: logger})
		}
		testdb.Must(t, err)
		defer store.Close()
		log.lines = nil
		test(t, newApp(t, database, store), log)
	})
}

// here returns the file and line of its call.
func here[T any](T, error) string {
	_, file, line, _ := runtime.Caller(1)
	return fmt.Sprintf("at=%s:%d\n", file, line)
}

func TestAStatementWithNoContextIsLoggedOnceWithItsLine(t *testing.T) {
	withWarnings(t, func(t *testing.T, a app, log *warnings) {
		var write, begin, read, inStep, inDo string
		for n := range 2 {
			a.answer(http.StatusCreated, func(ctx context.Context) {
				write = here(a.db.Exec(insertOrder, n))
				tx, err := a.db.Begin()
				_, _, line, _ := runtime.Caller(0)
				begin = fmt.Sprintf("warn_test.go:%d\n", line-1)
				testdb.Must(t, err)
				testdb.Must(t, tx.Rollback())
				inStep, _ = core.Step(ctx, "step", func(context.Context, string) (string, error) {
					return here(a.db.Exec(`WITH o AS (SELECT 1) DELETE FROM orders`)), nil
				})
				a.insert(ctx, a.db, 10+n)
				read = here(0, a.db.QueryRow(countOrders).Scan(new(int)))
			})
		}
		inDo, _ = core.Do(t.Context(), a.engine, core.Call{Scope: "jobs", Key: "key"}, func(context.Context) (string, error) {
			return here(a.db.Exec(insertOrder, 20)), nil
		})
		log.were(write, begin, inStep, read, inDo)

		outer := a.begin(t.Context(), nil)
		a.answer(http.StatusCreated, func(ctx context.Context) { write = here(outer.ExecContext(ctx, insertOrder, 30)) })
		testdb.Must(t, outer.Commit())
		log.were(write)

		if a.database.IsPostgres() {
			testdb.Exec(t, a.db, `CREATE FUNCTION place() RETURNS void LANGUAGE sql AS 'INSERT INTO orders VALUES (40)'`)
			a.answer(http.StatusCreated, func(context.Context) { write = here(a.db.Exec(`SELECT place()`)) })
			log.were(write)
			a.reads(t.Context(), a.db, `SELECT max(n) FROM orders`, "40")
		}
	})
}

func TestCodeThatHasNoRequestToJoinIsNotWarned(t *testing.T) {
	withWarnings(t, func(t *testing.T, a app, log *warnings) {
		none := context.Background()
		a.insert(none, a.db, 1)
		a.with(func(c *core.Config) { c.Atomic = false }).answer(http.StatusOK, func(context.Context) { a.insert(none, a.db, 2) })
		a.answer(http.StatusCreated, func(ctx context.Context) {
			a.sees(none, a.db, 2) // No transaction is open, so it misses nothing.
			a.insert(core.Outside(ctx), a.db, 3)
			a.insert(core.Outside(none), a.db, 4)
			var worker sync.WaitGroup
			worker.Go(func() { a.insert(none, a.db, 5) })
			worker.Wait()
			tx := a.begin(ctx, nil)
			a.insert(none, tx, 6)
			testdb.Must(t, tx.Commit())
		})
		log.were()
	})
}

func TestOnSQLiteALimitOfOneConnectionStarvesNobody(t *testing.T) {
	a := onSQLite(t)
	a.db.SetMaxOpenConns(1)
	var requests sync.WaitGroup
	for request := range 4 {
		requests.Go(func() {
			a.post("", func(ctx context.Context) int {
				for n := range 50 {
					if err := insert(ctx, a.db, 100*request+n); err != nil {
						t.Error(err)
						break
					}
					runtime.Gosched()
				}
				return http.StatusCreated
			})
		})
	}
	requests.Wait()
	a.sees(t.Context(), a.db, 200)
}

func TestHabitsThatSuitOnlyARealPoolAreLoggedOnce(t *testing.T) {
	withWarnings(t, func(t *testing.T, a app, log *warnings) {
		setting := `PRAGMA recursive_triggers = ON`
		if a.database.IsPostgres() {
			setting = `SET work_mem = 77`
		}
		conn := a.pin(t.Context())
		a.exec(t.Context(), conn, setting)
		a.sees(t.Context(), conn, 0)
		testdb.Must(t, conn.Close())
		log.were()

		a.db.SetMaxOpenConns(1)
		for n := range 2 {
			testdb.Exec(t, a.db, setting)
			a.answer(http.StatusCreated, func(ctx context.Context) { a.insert(ctx, a.db, n) })
		}
		log.were("in the DSN", "remove SetMaxOpenConns")
	})
}
