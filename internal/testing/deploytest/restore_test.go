//go:build unix

package deploytest

import (
	"database/sql"
	"errors"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/payload"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// retention is short enough for some periods to end during a test, and long enough for most not to.
const retention = 5 * time.Minute

func TestRestoreChargesNoKeyTwiceWithinItsPeriod(t *testing.T) {
	t.Parallel()
	for _, build := range []Change{base, plainSteps} {
		t.Run(string(build), func(t *testing.T) {
			onEachStore(t, func(t *testing.T, db testdb.Database) {
				runRestore(t, settings{DB: db, Retention: retention}, build).wantNone(t)
			})
		})
	}
}

// This is the control.
func TestRestoreChargesTwiceWithRandomSeeds(t *testing.T) {
	onEachStore(t, func(t *testing.T, db testdb.Database) {
		got := runRestore(t, settings{DB: db, Retention: retention, HideKeyStore: true}, base)
		if len(got[chargedTwice]) == 0 {
			t.Error("want keys that were charged twice")
		}
		delete(got, chargedTwice)
		got.wantNone(t)
	})
}

// runRestore takes a backup under load, loses what follows, and lets every client retry.
func runRestore(t *testing.T, s settings, build Change) faults {
	site := newSite(t, s, build)
	running, clients := site.start(build), site.startClients()
	site.provider.awaitCharges(100)
	restored := copyOf(t, s.DB)
	site.provider.awaitCharges(300)
	running.stop(syscall.SIGKILL)
	crashed, beforeCrash := time.Now(), site.provider.charges()

	store := restored.OpenAsOperator(t)
	lost := unknownTo(t, store.Admin(), beforeCrash)
	testdb.Eventually(t, "the outage has outlasted the period of a lost key", func() bool {
		return slices.ContainsFunc(lost, func(key string) bool { return periodEnded(build, key, beforeCrash[key][0].at, time.Now()) })
	})
	site.DB = restored
	running = site.start(build)
	t.Logf("The restore took %v, and lost %d of %d charged keys", time.Since(crashed).Round(time.Millisecond), len(lost), len(beforeCrash))
	clients.stop()
	clients.retryAll()
	running.stop(syscall.SIGTERM)
	clients.report()
	site.provider.report()

	got, charges, rows := faults{}, site.provider.charges(), ordersIn(t, store)
	var excused, lostAndChargedOnce int
	for _, o := range clients.orders() {
		own := charges[o.key]
		// Each seed was derived after the first request was sent, and before its own charge.
		if len(own) == 2 && periodEnded(build, o.key, o.sent, own[1].at) {
			excused++
			got.check(o, own[1:], rows[o.key])
			continue
		}
		got.check(o, own, rows[o.key])
		if len(own) == 1 && slices.Contains(lost, o.key) {
			lostAndChargedOnce++
		}
	}
	t.Logf("%d lost keys were charged once. %d keys were charged again in a later period, and are counted apart", lostAndChargedOnce, excused)
	got.report(t)
	if excused == 0 {
		t.Error("a lost key kept its downstream key after its period had ended")
	}
	if lostAndChargedOnce == 0 && !s.HideKeyStore {
		t.Error("no lost key was retried within its period")
	}
	return got
}

// copyOf backs up a database that is in use, and restores that as a new one.
func copyOf(t *testing.T, db testdb.Database) testdb.Database {
	if !db.IsPostgres() {
		restored := testdb.SQLite(t)
		live, err := sql.Open(testdb.DriverName, testdb.DSN(string(db)))
		testdb.Must(t, err)
		defer live.Close()
		testdb.Exec(t, live, `VACUUM INTO $1`, string(restored))
		return restored
	}
	restored, dump := testdb.Postgres(t), filepath.Join(t.TempDir(), "dump")
	for _, command := range []*exec.Cmd{
		exec.Command("pg_dump", "--format=custom", "--file", dump, "--dbname", string(db)),
		exec.Command("pg_restore", "--single-transaction", "--dbname", string(restored), dump),
	} {
		if out, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", command, err, out)
		}
	}
	return restored
}

// unknownTo returns the charged keys that have no record.
func unknownTo(t *testing.T, admin core.Admin, charges map[string][]charge) (keys []string) {
	for key := range charges {
		if _, err := admin.Show(t.Context(), core.ID{Scope: core.HashScope(scope), Key: key}); errors.Is(err, core.ErrNotFound) {
			keys = append(keys, key)
		} else {
			testdb.Must(t, err)
		}
	}
	return keys
}

// periodEnded asks about the record that holds the key's steps: its own, or its job's.
func periodEnded(build Change, key string, from, to time.Time) bool {
	if build != plainSteps {
		key = payload.JobKey(checkoutJob, key)
	}
	at := payload.Place{Scope: core.HashScope(scope), Key: key}
	return payload.Period(at, retention, from) != payload.Period(at, retention, to)
}
