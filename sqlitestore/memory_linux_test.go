package sqlitestore_test

import (
	"fmt"
	"os"
	"runtime/debug"
	"testing"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// resident returns the bytes of memory that the process uses, SQLite's too.
func resident(t *testing.T) int {
	debug.FreeOSMemory()
	statm, err := os.ReadFile("/proc/self/statm")
	testdb.Must(t, err)
	var size, pages int
	_, err = fmt.Sscan(string(statm), &size, &pages)
	testdb.Must(t, err)
	return pages * os.Getpagesize()
}

// SQLite keeps the old form of each page that changes under a savepoint. In memory
// it keeps them as a list, which each later savepoint walks from its start.
func TestARequestThatChangesManyRowsNeedsLittleMemory(t *testing.T) {
	if testing.Short() {
		t.Skip("writes 200 MB")
	}
	const rows = 16_000 // of a page each, so 64 MB
	store, _ := fresh(t)
	testdb.Exec(t, store.DB(), `CREATE TABLE bulk (id INTEGER PRIMARY KEY, n, filler);
		WITH RECURSIVE c(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM c WHERE i < `+fmt.Sprint(rows)+`)
		INSERT INTO bulk SELECT i, 0, zeroblob(3000) FROM c`)
	for name, change := range map[string]func(core.DBTX){
		"one statement": func(tx core.DBTX) { testdb.Exec(t, tx, `UPDATE bulk SET n = n + 1`) },
		"a savepoint for each row": func(tx core.DBTX) {
			for id := range rows {
				testdb.Exec(t, tx, `SAVEPOINT one`)
				testdb.Exec(t, tx, `UPDATE bulk SET n = n + 1 WHERE id = ?`, id+1)
				testdb.Exec(t, tx, `RELEASE one`)
			}
		},
	} {
		before := resident(t)
		tx := testdb.Begin(t, store, hour)
		change(tx)
		grew := resident(t) - before
		testdb.Must(t, tx.Rollback())
		if grew > 40<<20 {
			t.Errorf("%s: the process grew by %d MiB", name, grew>>20)
		}
	}
	if got := testdb.Count(t, store.DB(), `SELECT sum(n) FROM bulk`); got != 0 {
		t.Errorf("%d changes outlasted their rollback", got)
	}
}
