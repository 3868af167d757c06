package sqlstore_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
	"github.com/idemkit/idemkit/core/steptest"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

var secrets = [][]byte{bytes.Repeat([]byte{7}, 32)}

func call(key string) core.Call { return core.Call{Scope: "caller", Key: key} }

// checkout is a Do of two steps.
type checkout struct {
	engine *core.Engine
	// keys has the downstream key of each step that ran.
	keys map[string]string
}

func newCheckout(t *testing.T, store core.Store, secrets [][]byte) checkout {
	engine, err := core.New(core.Config{Store: store, Secrets: secrets})
	testdb.Must(t, err)
	return checkout{engine, map[string]string{}}
}

func (c checkout) run(ctx context.Context, key string) error {
	_, err := core.Do(ctx, c.engine, call(key), func(ctx context.Context) (_ string, err error) {
		for _, name := range []string{"reserve", "charge"} {
			if _, err = core.Step(ctx, name, func(_ context.Context, downstream string) (string, error) {
				c.keys[name] = downstream
				return "result", nil
			}); err != nil {
				break
			}
		}
		return "order", err
	})
	return err
}

// half leaves key abandoned after its first step.
func (c checkout) half(t *testing.T, key string) {
	t.Helper()
	if err := c.run(steptest.StopAfter(t.Context(), "reserve"), key); !errors.Is(err, steptest.ErrStopped) {
		t.Fatalf("a stopped checkout returned %v", err)
	}
}

func show(t *testing.T, store testdb.Store, id core.ID) (core.Entry, []core.StepEntry) {
	t.Helper()
	entry, err := store.Admin().Show(t.Context(), id)
	testdb.Must(t, err)
	steps, err := store.Admin().Steps(t.Context(), id)
	testdb.Must(t, err)
	return entry, steps
}

func all(t *testing.T, entries iter.Seq2[core.Entry, error]) (list []core.Entry) {
	t.Helper()
	for entry, err := range entries {
		testdb.Must(t, err)
		list = append(list, entry)
	}
	return list
}

func TestAnOperatorSeesStepsAndTheirDownstreamKeys(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		store := db.Open(t)
		for key, secrets := range map[string][][]byte{"plain": nil, "sealed": secrets} {
			app, admin, id, sealed := newCheckout(t, store, secrets), store.Admin(), call(key).ID(), secrets != nil
			app.half(t, key)
			if listed := all(t, admin.List(t.Context())); len(listed) != 1 || listed[0].ID != id || listed[0].Steps != 1 {
				t.Errorf("%s: listed %+v", key, listed)
			}
			foretold, err := admin.StepKey(t.Context(), id, "charge")
			testdb.Must(t, err)
			testdb.Must(t, app.run(t.Context(), key))
			if foretold != app.keys["charge"] {
				t.Errorf("%s: StepKey gave %s, and the step got %s", key, foretold, app.keys["charge"])
			}

			entry, steps := show(t, store, id)
			if entry.State != core.Done || entry.Steps != 2 || entry.Sealed != sealed || entry.Damaged || len(steps) != 2 {
				t.Fatalf("%s: %+v with %+v", key, entry, steps)
			}
			for i, name := range []string{"reserve", "charge"} {
				s := steps[i]
				if s.Name != name || s.Key != app.keys[name] || s.Sealed != sealed || s.Damaged || s.Finished.Before(entry.FirstSeen) {
					t.Errorf("%s: step %d is %+v", key, i, s)
				}
			}
		}
		if stats, err := store.Admin().Stats(t.Context()); stats.Done != 2 || stats.Running+stats.Abandoned != 0 || err != nil {
			t.Errorf("stats = %+v, %v", stats, err)
		}

		testdb.Exec(t, store.DB(), `UPDATE idemkit_steps SET payload = $1 WHERE name = $2`, []byte("scribble"), []byte("charge"))
		if _, steps := show(t, store, call("sealed").ID()); steps[0].Damaged || !steps[1].Damaged {
			t.Errorf("after damage to the second, the steps are %+v", steps)
		}
		testdb.Finish(t, store, testdb.NewClaim("no steps"), nil)
		for key, want := range map[string]error{"no steps": core.ErrNoSteps, "unknown": core.ErrNotFound} {
			if _, err := store.Admin().StepKey(t.Context(), id(key), "charge"); !errors.Is(err, want) {
				t.Errorf("StepKey of %q: %v", key, err)
			}
		}
	})
}

func TestATakeoverCountsAsAnAttemptOfTheSameRecord(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		store, c := db.Open(t), testdb.NewClaim("key")
		c.Lease, c.Route = 0, "POST /caf\xe9"
		testdb.Expect(t, store, c, core.Claimed)
		first, _ := show(t, store, c.ID)
		if first.Attempts != 1 || first.Route != c.Route || time.Since(first.FirstSeen).Abs() > 10*time.Minute {
			t.Errorf("at first: %+v", first)
		}
		c.Owner, c.Replaces, c.Route = c.Owner^2, c.Owner, "" // as once Secrets is set
		testdb.Finish(t, store, c, nil)
		if second, _ := show(t, store, c.ID); second.Attempts != 2 || second.Route != "" || !second.FirstSeen.Equal(first.FirstSeen) {
			t.Errorf("after a takeover: %+v", second)
		}
	})
}

func TestFindLooksUnderEveryScopeForExactlyItsKey(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		store := db.Open(t)
		keys := []string{"a", "A", "a%", `\x61`, "é", "'", "1", "01"}
		ids := func(key string) []core.ID {
			return []core.ID{id(key), call(key).ID(), {Scope: core.HashScope("another caller"), Key: key}}
		}
		for _, key := range keys {
			c := testdb.NewClaim(key)
			for _, c.ID = range ids(key) {
				testdb.Expect(t, store, c, core.Claimed)
			}
		}
		for _, key := range keys {
			found := all(t, store.Admin().Find(t.Context(), key))
			if len(found) != 3 || slices.ContainsFunc(found, func(e core.Entry) bool { return !slices.Contains(ids(key), e.ID) }) {
				t.Errorf("%q finds %+v", key, found)
			}
		}
	})
}

func TestAPurgeLeavesNothingOfARequestButItsKey(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		store := db.Open(t)
		app := newCheckout(t, store, nil)
		testdb.Must(t, app.run(t.Context(), "done"))
		app.half(t, "half done")
		bare := testdb.NewClaim("no response") // as an over-large one, or the first release's purge, leaves
		bare.Route = "POST /cards/4242"
		testdb.Finish(t, store, bare, nil)
		running, theirs := testdb.NewClaim("running"), testdb.NewClaim("theirs")
		theirs.ID.Scope, theirs.Lease = core.HashScope("another caller"), 0
		for _, c := range []core.Claim{running, theirs} {
			testdb.Expect(t, store, c, core.Claimed)
			testdb.Must(t, store.SaveStep(t.Context(), c, "kept", []byte("result")))
		}

		if n, err := store.Admin().Purge(t.Context(), bare.ID.Scope); n != 1 || err != nil {
			t.Errorf("purged %d, %v", n, err)
		}
		c := testdb.NewClaim("")
		for _, c.ID = range []core.ID{call("done").ID(), call("half done").ID(), bare.ID} {
			record := testdb.Expect(t, store, c, core.Done)
			if entry, steps := show(t, store, c.ID); record.Fingerprint != [32]byte{} || len(record.Response)+len(entry.Route)+len(steps) > 0 {
				t.Errorf("%q is still %+v, %+v with %+v", c.ID.Key, record, entry, steps)
			}
		}
		if err := app.run(t.Context(), "half done"); !errors.Is(err, core.ErrResultGone) {
			t.Errorf("a purged key resumed with %v", err)
		}
		if n := testdb.Count(t, store.DB(), `SELECT count(*) FROM idemkit_steps`); n != 2 {
			t.Errorf("%d rows of steps remain, want those of the running key and of the other caller", n)
		}
	})
}

func TestAReleasedKeyStartsItsStepsAfresh(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		store := db.Open(t)
		app := newCheckout(t, store, nil)
		app.half(t, "key")
		before := app.keys["reserve"]
		testdb.Must(t, store.Admin().Release(t.Context(), call("key").ID(), false))
		if n := testdb.Count(t, store.DB(), `SELECT count(*) FROM idemkit_steps`); n != 0 {
			t.Errorf("%d rows of steps remain", n)
		}
		testdb.Must(t, app.run(t.Context(), "key"))
		if app.keys["reserve"] == before {
			t.Error("the step did not run again with a new downstream key")
		}
	})
}

// interrupted is a destination that fails to save the step named reserve.
type interrupted struct{ testdb.Store }

func (i interrupted) SaveStep(ctx context.Context, c core.Claim, name string, payload []byte) error {
	if name == "reserve" {
		return errors.New("interrupted")
	}
	return i.Store.SaveStep(ctx, c, name, payload)
}

func TestACopyCarriesStepsThroughAnInterruption(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		other := testdb.Postgres
		if db.IsPostgres() {
			other = testdb.SQLite
		}
		src, dst := db.Open(t), other(t).Open(t)
		app := newCheckout(t, src, secrets)
		app.half(t, "done")
		testdb.Must(t, app.run(t.Context(), "done"))
		app.half(t, "half done")
		routed := testdb.NewClaim("routed")
		routed.Route = "POST /orders"
		testdb.Finish(t, src, routed, nil)

		_, err := src.Admin().CopyTo(t.Context(), interrupted{dst})
		testdb.Names(t, err, "interrupted")
		_, err = src.Admin().CopyTo(t.Context(), dst)
		testdb.Must(t, err)
		for _, id := range []core.ID{call("done").ID(), call("half done").ID(), routed.ID} {
			describe := func(store testdb.Store) string {
				entry, steps := show(t, store, id)
				entry.Expires, entry.LeaseEnds, entry.FirstSeen, entry.Attempts = time.Time{}, time.Time{}, time.Time{}, 0
				for i := range steps {
					steps[i].Finished = time.Time{}
				}
				return fmt.Sprintf("%+v with %+v", entry, steps)
			}
			if original, copied := describe(src), describe(dst); original != copied {
				t.Errorf("the copy of\n%s is\n%s", original, copied)
			}
		}

		moved := newCheckout(t, dst, secrets)
		want, err := src.Admin().StepKey(t.Context(), call("half done").ID(), "charge")
		testdb.Must(t, errors.Join(err, moved.run(t.Context(), "done"), moved.run(t.Context(), "half done")))
		if len(moved.keys) != 1 || moved.keys["charge"] != want {
			t.Errorf("in the new home these steps ran: %v; want only charge, with %s", moved.keys, want)
		}
	})
}

func TestACopySaysWhatADestinationWithoutStepsLacks(t *testing.T) {
	src, dst := testdb.SQLite(t).Open(t), struct{ core.Store }{memstore.New()}
	app := newCheckout(t, src, nil)
	testdb.Must(t, app.run(t.Context(), "done"))
	app.half(t, "half done")
	n, err := src.Admin().CopyTo(t.Context(), dst)
	testdb.Names(t, err, "core.StepStore")
	c := testdb.NewClaim("")
	c.ID = call("done").ID()
	if testdb.Expect(t, dst, c, core.Done); n != 1 {
		t.Errorf("copied %d", n)
	}
}

func TestAPurgeTakesTheClaimsOfADeadOwner(t *testing.T) {
	t.Parallel()
	db := testdb.SQLite(t)
	if db.FollowsLease(t) {
		t.Skip("on this system the lease decides")
	}
	live, dead := db.Open(t), db.Open(t)
	testdb.Expect(t, live, testdb.NewClaim("live"), core.Claimed)
	testdb.Expect(t, dead, testdb.NewClaim("dead"), core.Claimed)
	testdb.Must(t, dead.Close())
	_, err := db.OpenAsOperator(t).Admin().Purge(t.Context(), id("").Scope)
	testdb.Must(t, err)
	testdb.Expect(t, live, testdb.NewClaim("live"), core.Running)
	testdb.Expect(t, live, testdb.NewClaim("dead"), core.Done)
}
