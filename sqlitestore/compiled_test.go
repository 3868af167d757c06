package sqlitestore_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// The writer keeps the handlers' writes compiled, which no handler may notice.

func TestAWriteCompiledUnderDeferredForeignKeysLeavesNoOrphanLater(t *testing.T) {
	const addPet, deferKeys = `INSERT INTO pets VALUES (?, ?)`, `PRAGMA defer_foreign_keys = ON`
	for name, setPragma := range map[string]func(core.DBTX){
		"plain": func(tx core.DBTX) { testdb.Exec(t, tx, deferKeys) },
		"prepared": func(tx core.DBTX) {
			prepared, err := tx.PrepareContext(t.Context(), deferKeys)
			testdb.Must(t, err)
			_, err = prepared.Exec()
			testdb.Must(t, err)
		},
	} {
		store, _ := fresh(t)
		testdb.Exec(t, store.DB(), `CREATE TABLE people (id INTEGER PRIMARY KEY);
			CREATE TABLE pets (id INTEGER PRIMARY KEY, owner REFERENCES people)`)
		first := testdb.Begin(t, store, hour)
		setPragma(first)
		testdb.Exec(t, first, addPet, 1, 1)
		testdb.Exec(t, first, `INSERT INTO people VALUES (1)`)
		testdb.Must(t, first.Commit(nil, nil))

		later := testdb.Begin(t, store, hour)
		_, err := later.ExecContext(t.Context(), addPet, 2, 404)
		testdb.Must(t, later.Commit(nil, nil))
		testdb.Names(t, err, "FOREIGN KEY")
		if got := testdb.Count(t, store.DB(), `SELECT count(*) FROM pets`); got != 1 {
			t.Errorf("%s: %d pets", name, got)
		}
	}
}

func TestARepeatedWriteDoesWhatItsTextSays(t *testing.T) {
	store, _ := fresh(t)
	testdb.Exec(t, store.DB(), `CREATE TABLE notes (n, body)`)
	const add = `INSERT INTO notes (n, body) VALUES (?, ?)`
	for round := range 2 {
		tx := testdb.Begin(t, store, hour)
		testdb.Exec(t, tx, add, 1, "short")
		testdb.Exec(t, tx, add, 1, strings.Repeat("long", 10_000))
		if _, err := tx.ExecContext(t.Context(), add, 1000); err == nil {
			t.Error("a missing argument went unnoticed")
		}
		testdb.Exec(t, tx, `INSERT INTO notes (n) VALUES (1); INSERT INTO notes (n) VALUES (1)`)
		for i := range 100 { // more than are kept
			testdb.Exec(t, tx, fmt.Sprintf(`INSERT INTO notes (n, body) VALUES (1, %d)`, i))
		}
		if got := testdb.Count(t, tx, add+` RETURNING n + 1`, 1, nil); got != 2 {
			t.Errorf("RETURNING gave %d", got)
		}
		testdb.Must(t, tx.Commit(nil, nil))
		testdb.Exec(t, store.DB(), fmt.Sprintf(`ALTER TABLE notes ADD COLUMN extra%d DEFAULT 0`, round))
	}
	if got := testdb.Count(t, store.DB(), `SELECT sum(n) FROM notes`); got != 2*105 {
		t.Errorf("the rows sum to %d", got)
	}
}
