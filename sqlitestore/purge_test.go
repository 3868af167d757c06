//go:build unix

package sqlitestore_test

import (
	"bytes"
	"os/exec"
	"testing"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/sqlitestore"
)

var address = []byte("a customer's address ")

func addressIsOnDisk(t *testing.T, path string) bool {
	// Another process reads the files: closing one here would drop the store's locks.
	out, err := exec.Command("cat", path, path+"-wal").Output()
	testdb.Must(t, err)
	return bytes.Contains(out, address)
}

func TestAPurgeLeavesNoCopyOnDisk(t *testing.T) {
	store, path := fresh(t)
	for _, repeat := range []int{1, 10_000} {
		testdb.Finish(t, store, testdb.NewClaim(string(rune('a'+repeat))), bytes.Repeat(address, repeat))
	}
	swept := testdb.NewClaim("swept")
	swept.Retention = 0
	testdb.Finish(t, store, swept, bytes.Repeat(address, 10_000))
	testdb.Eventually(t, "the sweep has run", func() bool { return testdb.Count(t, store.DB(), `SELECT count(*) FROM idemkit_records`) == 2 })
	_, err := open(t, path, sqlitestore.Options{Operator: true}).Admin().Purge(t.Context(), swept.ID.Scope)
	testdb.Must(t, err)
	if addressIsOnDisk(t, path) {
		t.Error("the files still hold the response")
	}
}

func TestAPurgeBesideALastingReaderSaysWhatIsLeftAndHowToRemoveIt(t *testing.T) {
	if testing.Short() {
		t.Skip("waits 5 s for the reader")
	}
	t.Parallel()
	store, path := fresh(t)
	c := testdb.NewClaim("key")
	testdb.Finish(t, store, c, address)
	reader := reading(t, store.DB())

	purged, err := store.Admin().Purge(t.Context(), c.ID.Scope)
	testdb.Names(t, err, "old bytes are still in the database file or its -wal file")
	testdb.Names(t, err, "stop the program that keeps a read open")
	if left := testdb.Expect(t, store, c, core.Done).Response; purged != 1 || len(left) > 0 || !addressIsOnDisk(t, path) {
		t.Errorf("%d purged, and a retry gets %q", purged, left)
	}

	testdb.Must(t, reader.Rollback())
	_, err = store.Admin().Purge(t.Context(), c.ID.Scope)
	testdb.Must(t, err)
	if addressIsOnDisk(t, path) {
		t.Error("the files still hold the response")
	}
}
