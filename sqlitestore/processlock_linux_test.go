package sqlitestore_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/sqlitestore"
)

// stands checks that a claim and the operator both find key in that state.
func stands(t *testing.T, store *sqlitestore.Store, key string, want core.State) core.Record {
	t.Helper()
	c := testdb.NewClaim(key)
	if entry, err := store.Admin().Show(t.Context(), c.ID); err != nil || entry.State != want {
		t.Errorf("the operator sees %q as %q, %v; want %q", key, entry.State, err, want)
	}
	return testdb.Expect(t, store, c, want)
}

// takeOver claims a key that must be abandoned, though its lease has an hour left.
func takeOver(t *testing.T, store *sqlitestore.Store, key string) {
	t.Helper()
	c := testdb.NewClaim(key)
	c.Replaces = stands(t, store, key, core.Abandoned).Owner
	testdb.Expect(t, store, c, core.Claimed)
	stands(t, store, key, core.Running)
}

func TestOnlyTheClaimsOfTheProcessThatDiedAreAbandoned(t *testing.T) {
	store, path := fresh(t)
	dies := claimInChild(t, path, "dies", nil)
	claimInChild(t, path, "lives", nil)
	stands(t, store, "dies", core.Running)
	dies.kill()

	admin := open(t, path, sqlitestore.Options{Operator: true}).Admin()
	if stats, err := admin.Stats(t.Context()); err != nil || stats.Running != 1 || stats.Abandoned != 1 {
		t.Errorf("the operator counts %+v, %v", stats, err)
	}
	if err := admin.Release(t.Context(), testdb.NewClaim("lives").ID, false); !errors.Is(err, core.ErrRunning) {
		t.Errorf("releasing a live claim: %v", err)
	}
	takeOver(t, store, "dies")
	stands(t, store, "lives", core.Running)
}

func TestRestartsNeedNoWaitAndLeaveNoLitter(t *testing.T) {
	path := string(testdb.SQLite(t))
	for i := range 5 {
		claimInChild(t, path, fmt.Sprint(i), nil).kill()
	}
	store := open(t, path, sqlitestore.Options{})
	for i := range 4 {
		takeOver(t, store, fmt.Sprint(i))
	}
	testdb.Must(t, store.Admin().Release(t.Context(), testdb.NewClaim("4").ID, false))
	testdb.Must(t, store.Close())
	if left, err := os.ReadDir(filepath.Dir(path)); err != nil || len(left) != 1 {
		t.Errorf("the folder holds %v, %v", left, err)
	}
}

func TestTwoStoresInOneProcessAreTwoOwners(t *testing.T) {
	store, path := fresh(t)
	owner := open(t, path, sqlitestore.Options{})
	testdb.Expect(t, owner, testdb.NewClaim("key"), core.Claimed)
	testdb.Must(t, open(t, path, sqlitestore.Options{}).Close()) // would drop a lock of the process
	stands(t, store, "key", core.Running)
	testdb.Must(t, owner.Close())
	takeOver(t, store, "key")
}

func TestAnOwnerIsSeenThroughASymlink(t *testing.T) {
	store, path := fresh(t)
	link := filepath.Join(t.TempDir(), "other name.db")
	testdb.Must(t, os.Symlink(path, link))
	owner := claimInChild(t, link, "key", nil)
	stands(t, store, "key", core.Running)
	owner.kill()
	takeOver(t, store, "key")
}

func TestAnOwnerIsSeenInAContainerThatSharesTheVolume(t *testing.T) {
	// Each child is process 1 of its own namespace, and has the folder at another path.
	container := []string{"unshare", "--map-root-user", "--mount", "--pid", "--fork", "--kill-child"}
	if out, err := exec.Command(container[0], append(container[1:], "true")...).CombinedOutput(); err != nil {
		t.Skipf("this system makes no namespaces: %v: %s", err, out)
	}
	store, path := fresh(t)
	start := func(key string) *child {
		volume := t.TempDir()
		return claimInChild(t, filepath.Join(volume, filepath.Base(path)), key, nil,
			append(container, "sh", "-c", `mount --bind "$0" "$1" && exec "$2"`, filepath.Dir(path), volume)...)
	}
	dies := start("dies")
	start("lives")
	stands(t, store, "dies", core.Running)
	dies.exit()
	takeOver(t, store, "dies")
	stands(t, store, "lives", core.Running)
}

func TestAStoppedProcessKeepsItsClaimUntilTheLeaseEnds(t *testing.T) {
	store, path := fresh(t)
	for key, lease := range map[string]string{"long": "1h", "short": "100ms"} {
		testdb.Must(t, claimInChild(t, path, key, []string{"CHILD_LEASE=" + lease}).Process.Signal(syscall.SIGSTOP))
	}
	testdb.Eventually(t, "the short lease ends", func() bool {
		record, err := store.Claim(t.Context(), testdb.NewClaim("short"))
		return err == nil && record.State == core.Abandoned
	})
	stands(t, store, "long", core.Running)
}

func TestTheLeaseDecidesForAnOwnerThatTookNoLock(t *testing.T) {
	store, path := fresh(t)
	lockless := open(t, path, sqlitestore.Options{})
	lockless.DropProcessLock()
	testdb.Expect(t, lockless, testdb.NewClaim("no such lock"), core.Claimed)
	testdb.Must(t, lockless.Close())
	stands(t, store, "no such lock", core.Running)
}
