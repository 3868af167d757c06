package sqlitestore_test

import (
	"database/sql"
	"errors"
	"testing"

	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/sqlitestore"
)

const family = `CREATE TABLE people (id INTEGER PRIMARY KEY, parent REFERENCES people)`

// takesOrphan reports whether a request's transaction can break a foreign key.
func takesOrphan(t *testing.T, store *sqlitestore.Store) bool {
	t.Helper()
	tx := testdb.Begin(t, store, hour)
	_, err := tx.ExecContext(t.Context(), `INSERT INTO people (parent) VALUES (404)`)
	testdb.Must(t, tx.Rollback())
	if err != nil {
		testdb.Names(t, err, "FOREIGN KEY")
	}
	return err == nil
}

func TestAPragmaSentToAPoolAtStartUpHoldsInRequests(t *testing.T) {
	for _, pool := range []func(*sqlitestore.Store) *sql.DB{(*sqlitestore.Store).DB, (*sqlitestore.Store).JoinedDB} {
		store := openDriver(t, testdb.DriverName, string(testdb.SQLite(t)))
		db := pool(store)
		store.DB().SetMaxOpenConns(1)
		if testdb.Exec(t, db, family); !takesOrphan(t, store) {
			t.Fatal("foreign keys are on already")
		}
		testdb.Exec(t, db, `PRAGMA foreign_keys = ON; PRAGMA case_sensitive_like = true`)
		tx := testdb.Begin(t, store, hour)
		like := testdb.Count(t, tx, `SELECT 'a' LIKE 'A'`)
		if testdb.Must(t, tx.Rollback()); like != 0 || takesOrphan(t, store) {
			t.Error("a pragma does not hold in a request")
		}

		store.DB().SetMaxIdleConns(0) // From here on each user gets a new connection.
		migration, err := db.Conn(t.Context())
		testdb.Must(t, err)
		testdb.Exec(t, migration, `PRAGMA foreign_keys = OFF`)
		if testdb.Exec(t, migration, `INSERT INTO people (parent) VALUES (404)`); takesOrphan(t, store) {
			t.Error("a migration turned foreign keys off for a request")
		}
		testdb.Exec(t, migration, `PRAGMA foreign_keys = ON`)
		if testdb.Must(t, migration.Close()); text(t, db, `PRAGMA foreign_keys`) != "1" || takesOrphan(t, store) {
			t.Error("foreign keys are off after the migration")
		}
		if testdb.Exec(t, db, `PRAGMA foreign_keys = OFF`); !takesOrphan(t, store) {
			t.Error("foreign keys stayed on")
		}
	}
}

func TestForeignKeysThatTheDSNTurnsOnHoldInEveryRequest(t *testing.T) {
	store, _ := fresh(t)
	if testdb.Exec(t, store.DB(), family+`; PRAGMA foreign_keys = OFF`); takesOrphan(t, store) {
		t.Error("a pragma on the pool turned them off")
	}
}

func TestAutoVacuumIsSetOnceSoANewConnectionDoesNotWaitForTheWriter(t *testing.T) {
	for dsn, pragmas := range map[string][]string{"?" + option("auto_vacuum", "1"): nil, "": {"PRAGMA auto_vacuum = FULL"}} {
		store, err := sqlitestore.OpenDriver(testdb.DriverName, "file:"+string(testdb.SQLite(t))+dsn, sqlitestore.Options{Pragmas: pragmas})
		testdb.Must(t, err)
		tx := testdb.Begin(t, store, hour)
		var mode int
		err = store.DB().QueryRow(`PRAGMA auto_vacuum`).Scan(&mode)
		if err := errors.Join(err, tx.Rollback(), store.Close()); err != nil || mode != 1 {
			t.Errorf("%q %q: the mode is %d: %v", dsn, pragmas, mode, err)
		}
	}
}
