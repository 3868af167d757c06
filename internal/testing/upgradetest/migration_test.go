package upgradetest

import (
	"bytes"
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/idemkit/idemkit/internal/testhook"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/pgstore"
	"github.com/idemkit/idemkit/sqlitestore"
)

// A child process opens the database in one variable, and is killed after as many
// statements of the migration as the other says.
const childDatabase, childStatements = "UPGRADETEST_DATABASE", "UPGRADETEST_STATEMENTS"

func TestMain(m *testing.M) {
	db := os.Getenv(childDatabase)
	if db == "" {
		os.Exit(m.Run())
	}
	left, _ := strconv.Atoi(os.Getenv(childStatements))
	die := func(why any) {
		fmt.Print(why)
		self, _ := os.FindProcess(os.Getpid())
		_ = self.Kill()
		time.Sleep(time.Minute)
	}
	testhook.Hook = func(p testhook.Point) {
		if p != testhook.InMigration {
			return
		}
		if left--; left == 0 {
			die("midway")
		}
	}
	_, err := testdb.Database(db).Connect()
	die(fmt.Sprint("opened: ", err))
}

// shapeOf returns queries for our tables, indexes, triggers and functions.
func shapeOf(db testdb.Database) []string {
	if !db.IsPostgres() {
		return []string{
			`SELECT type, name, CASE WHEN name <> 'idemkit_steps' THEN sql END FROM sqlite_schema WHERE name LIKE 'idemkit%'`,
			`SELECT c.* FROM sqlite_schema AS s, pragma_table_info(s.name) AS c WHERE s.name LIKE 'idemkit%'`,
		}
	}
	return []string{
		`SELECT table_name, column_name, data_type, is_nullable, column_default FROM information_schema.columns WHERE table_name LIKE 'idemkit%'`,
		`SELECT indexdef FROM pg_indexes WHERE tablename LIKE 'idemkit%'`,
		`SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conname LIKE 'idemkit%' AND contype <> 'n'`,
		`SELECT pg_get_functiondef(oid) FROM pg_proc WHERE proname LIKE 'idemkit%'`,
	}
}

func TestAKillAtAnyPointOfTheMigrationLosesNothing(t *testing.T) {
	eachFrozen(t, func(t *testing.T, e edition, db testdb.Database) {
		everything := append(shapeOf(db), `SELECT * FROM idemkit_format`, `SELECT * FROM idemkit_records`)
		if e.steps {
			everything = append(everything, `SELECT * FROM idemkit_steps`)
		}
		if e.jobs {
			everything = append(everything, `SELECT * FROM idemkit_jobs`)
		}
		before := dump(t, db, everything...)
		for statements := 1; ; statements++ {
			child := exec.CommandContext(t.Context(), os.Args[0])
			child.Env = append(os.Environ(), childDatabase+"="+string(db), fmt.Sprint(childStatements, "=", statements))
			said, _ := child.CombinedOutput()
			if string(said) == "opened: <nil>" && statements > 10 {
				break
			}
			if string(said) != "midway" || dump(t, db, everything...) != before {
				t.Fatalf("after %d statements the child said %q, or the database has changed", statements, said)
			}
		}
		e.carriesOn(t, db)
	})
}

func TestServersThatStartTogetherMigrateOnceToTheShapeOfANewDatabase(t *testing.T) {
	eachFrozen(t, func(t *testing.T, _ edition, db testdb.Database) {
		var starts sync.WaitGroup
		for range 3 {
			starts.Go(func() {
				if store, err := db.Connect(); err != nil || store.Close() != nil {
					t.Errorf("a server failed to start: %v", err)
				}
			})
		}
		starts.Wait()
		fresh := testdb.SQLite(t)
		if db.IsPostgres() {
			fresh = testdb.Postgres(t)
		}
		fresh.Open(t)
		shape := append(shapeOf(db), `SELECT version, length(salt) FROM idemkit_format`)
		if got, want := dump(t, db, shape...), dump(t, fresh, shape...); got != want {
			t.Errorf("the migrated schema is\n%s\nand a new one\n%s", got, want)
		}
	})
}

func TestAnOperatorIsToldToStartAServerFirst(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		var err error
		if third.thaw(t, db).IsPostgres() {
			withSQL(t, db, func(pool *sql.DB) { _, err = pgstore.New(t.Context(), pool, pgstore.Options{Operator: true}) })
		} else {
			_, err = testdb.OpenSQLite(string(db), sqlitestore.Options{Operator: true})
		}
		testdb.Names(t, err, "format 1: a server must open it first")
	})
}

func TestTheAppsViewsOutlastTheMigration(t *testing.T) {
	db := third.thaw(t, testdb.SQLite(t))
	withSQL(t, db, func(pool *sql.DB) {
		testdb.Exec(t, pool, `CREATE VIEW keys AS SELECT key FROM idemkit_records; CREATE VIEW broken AS SELECT * FROM dropped`)
	})
	if n := testdb.Count(t, db.Open(t).DB(), `SELECT count(*) FROM keys WHERE key = 'done'`); n != 1 {
		t.Errorf("the view has %d rows", n)
	}
}

func TestTheOldTableKeepsNothingThatAPurgeErases(t *testing.T) {
	db := third.thaw(t, testdb.SQLite(t))
	withSQL(t, db, func(pool *sql.DB) {
		testdb.Exec(t, pool, `UPDATE idemkit_records SET response = $1 WHERE key = 'done'`, bytes.Repeat([]byte("private"), 100_000))
	})
	store := db.Open(t)
	_, err := store.Admin().Purge(t.Context(), idOf("").Scope)
	testdb.Must(t, err)
	testdb.Must(t, store.Close())
	if file, err := os.ReadFile(string(db)); err != nil || bytes.Contains(file, []byte("private")) {
		t.Errorf("the file still has the response; %v", err)
	}
}

func TestRequestsGoOnWhileTheMigrationWaitsForItsLock(t *testing.T) {
	t.Parallel()
	db := third.thaw(t, testdb.Postgres(t))
	withSQL(t, db, func(pool *sql.DB) {
		backup, err := pool.Begin()
		testdb.Must(t, err)
		testdb.Exec(t, backup, `SELECT FROM idemkit_records`)
		migrated := make(chan error, 1)
		go func() {
			store, err := db.Connect()
			if err == nil {
				err = store.Close()
			}
			migrated <- err
		}()
		testdb.Eventually(t, "the migration waits", func() bool {
			return testdb.Count(t, pool, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`) > 0
		})
		testdb.Exec(t, pool, `UPDATE idemkit_records SET expires = expires + 1 WHERE key = 'done'`)
		testdb.Must(t, backup.Rollback())
		testdb.Must(t, <-migrated)
	})
	third.carriesOn(t, db)
}

func TestWhatIsNewGoesBesideTheTables(t *testing.T) {
	t.Parallel()
	db := first.thaw(t, testdb.Postgres(t))
	withSQL(t, db, func(pool *sql.DB) { testdb.Exec(t, pool, `CREATE SCHEMA earlier`) })
	(db + "&search_path=earlier,public").Open(t)
	testdb.Must(t, db.Open(t).Ready(t.Context()))
	first.carriesOn(t, db)
}

func TestARoleKeepsItsRightsAndGainsNone(t *testing.T) {
	t.Parallel()
	for _, e := range []edition{first, third} {
		db, app := e.thaw(t, testdb.Postgres(t)), fmt.Sprint("app_", e.commit, time.Now().UnixNano())
		withSQL(t, db, func(pool *sql.DB) {
			testdb.Exec(t, pool, strings.ReplaceAll(`CREATE ROLE app LOGIN; REVOKE ALL ON ALL FUNCTIONS IN SCHEMA public FROM PUBLIC;
				GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA public TO app; GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO app`, "app", app))
		})
		owner := db.Open(t)
		if testdb.Count(t, owner.DB(), `SELECT has_function_privilege('public', 'idemkit_write(text, bytea)', 'EXECUTE')::int`) != 0 {
			t.Error("everybody can call the new function")
		}
		asApp := testdb.Database(strings.Replace(string(db), "postgres@", app+"@", 1))
		e.carriesOn(t, asApp)
		s := newShop(t, asApp.Open(t))
		testdb.Must(t, s.store.Admin().Release(t.Context(), idOf("done"), false))
		s.answers("ana", "done", 201, "new new")
	}
}

// BenchmarkMigration opens a database of format 1 that has a million done keys, each
// with a response of 200 bytes. Run it with -benchtime 1x.
func BenchmarkMigration(b *testing.B) {
	const series = `WITH RECURSIVE series(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM series WHERE i < 1000000)
		INSERT INTO idemkit_records (digest, key, response, scope, fingerprint, owner, expires, first_seen, attempts, route)
		SELECT %s, scope, fingerprint, owner, expires + i, first_seen, attempts, route FROM series, idemkit_records WHERE key = 'done'`
	for _, store := range []struct {
		name   string
		fresh  func(testing.TB) testdb.Database
		values string
	}{
		{"sqlite", testdb.SQLite, `randomblob(16), hex(randomblob(18)), randomblob(200)`},
		{"postgres", testdb.Postgres, `decode(md5(i::text), 'hex'), gen_random_uuid()::text::bytea, repeat('r', 200)::bytea`},
	} {
		b.Run(store.name, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				db := third.thaw(b, store.fresh(b))
				withSQL(b, db, func(pool *sql.DB) { testdb.Exec(b, pool, fmt.Sprintf(series, store.values)) })
				b.StartTimer()
				db.Open(b)
			}
		})
	}
}
