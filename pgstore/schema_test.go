package pgstore_test

import (
	"database/sql"
	"os"
	"testing"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/pgtest"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/pgstore"
)

// ofTheFirstRelease returns a database without the additions.
func ofTheFirstRelease(t *testing.T) (db *sql.DB, url string) {
	format1, err := os.ReadFile("format1.sql")
	testdb.Must(t, err)
	url = pgtest.URL(t)
	db = pool(t, url, 0)
	testdb.Exec(t, db, string(format1)+`; INSERT INTO idemkit_format VALUES (1)`)
	return db, url
}

func TestRequestsGoOnWhileAMigrationWaitsForItsLock(t *testing.T) {
	t.Parallel()
	db, _ := ofTheFirstRelease(t)
	live := open(t, db, pgstore.Options{Operator: true})
	backup, err := db.Begin()
	testdb.Must(t, err)
	testdb.Exec(t, backup, `SELECT FROM idemkit_records`)

	migrated := make(chan error, 1)
	go func() {
		store, err := pgstore.New(t.Context(), db, pgstore.Options{})
		if err == nil {
			err = store.Close()
		}
		migrated <- err
	}()
	testdb.Eventually(t, "the migration waits", func() bool {
		return testdb.Count(t, db, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`) > 0
	})
	testdb.Finish(t, live, testdb.NewClaim("key"), []byte("answer"))
	testdb.Must(t, backup.Rollback())
	testdb.Must(t, <-migrated)
	testdb.Expect(t, open(t, db, pgstore.Options{}), testdb.NewClaim("key"), core.Done)
}

func TestTheAdditionsGoBesideTheTables(t *testing.T) {
	db, url := ofTheFirstRelease(t)
	testdb.Exec(t, db, `CREATE SCHEMA earlier`)
	open(t, pool(t, url+"&search_path=earlier,public", 0), pgstore.Options{})
	testdb.Must(t, open(t, db, pgstore.Options{}).Ready(t.Context()))
}

func TestAnOperatorsStoreWithoutTheAdditionsRefusesSteps(t *testing.T) {
	db, _ := ofTheFirstRelease(t)
	store, c := open(t, db, pgstore.Options{Operator: true}), testdb.NewClaim("key")
	testdb.Expect(t, store, c, core.Claimed)
	testdb.Names(t, store.SaveStep(t.Context(), c, "step", []byte("result")), "without Options.Operator")
	testdb.Expect(t, store, testdb.NewClaim("key"), core.Running)
}
