package sqlitestore_test

import (
	"errors"
	"os"
	"sync/atomic"
	"testing"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/sqlitestore"
)

func TestWhatMustSurviveAPowerLossIsSyncedFirst(t *testing.T) {
	store, path := fresh(t)
	other := open(t, path, sqlitestore.Options{})
	var syncs atomic.Int32
	store.BeforeSync(func() error { syncs.Add(1); return nil })
	ctx, plain, durable, freed := t.Context(), testdb.NewClaim("plain"), testdb.NewClaim("durable"), testdb.NewClaim("freed")
	durable.Durable = true
	testdb.Expect(t, other, freed, core.Claimed)
	testdb.Finish(t, other, testdb.NewClaim("another process's"), []byte("answer"))
	for _, step := range []struct {
		name  string
		syncs int32
		do    func()
	}{
		{"a claim", 0, func() { testdb.Expect(t, store, plain, core.Claimed) }},
		{"a durable claim", 1, func() { testdb.Expect(t, store, durable, core.Claimed) }},
		{"a save", 1, func() { testdb.Must(t, store.Save(ctx, plain, nil)) }},
		{"freeing a key", 1, func() { testdb.Must(t, store.Free(ctx, freed)) }},
		{"a first replay", 1, func() { testdb.Expect(t, store, testdb.NewClaim("another process's"), core.Done) }},
		{"a second replay", 0, func() { testdb.Expect(t, store, testdb.NewClaim("another process's"), core.Done) }},
	} {
		step.do()
		if got := syncs.Swap(0); got != step.syncs {
			t.Errorf("%s made %d syncs, want %d", step.name, got, step.syncs)
		}
	}
}

func TestAFailedSyncIsReportedAndNeverSimplyRepeated(t *testing.T) {
	store, path := fresh(t)
	var failing atomic.Bool
	store.BeforeSync(func() error {
		if failing.Swap(false) {
			return errors.New("input/output error")
		}
		return nil
	})
	c := testdb.NewClaim("key")
	testdb.Expect(t, store, c, core.Claimed)
	failing.Store(true)
	testdb.Names(t, store.Save(t.Context(), c, []byte("answer")), "input/output error")
	testdb.Must(t, store.Save(t.Context(), c, []byte("answer")))
	if info, err := os.Stat(path + "-wal"); err != nil || info.Size() > 0 {
		t.Errorf("the doubtful log was not written out: %v", err)
	}
	testdb.Expect(t, store, testdb.NewClaim("key"), core.Done)

	c = testdb.NewClaim("never ran")
	c.Durable = true
	failing.Store(true)
	_, err := store.Claim(t.Context(), c)
	testdb.Names(t, err, "input/output error")
	testdb.Expect(t, store, testdb.NewClaim("never ran"), core.Claimed)
}
