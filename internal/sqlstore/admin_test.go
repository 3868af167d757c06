package sqlstore_test

import (
	"bytes"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/payload"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/internal/wire"
)

func id(key string) core.ID { return testdb.NewClaim(key).ID }

// fill gives a store one record of each kind, and returns the stored response.
func fill(t *testing.T, store core.Store) []byte {
	done := testdb.NewClaim("doné")
	response := payload.EncodeResponse(wire.Response{Status: 201, Body: []byte("answer")}, done.Fingerprint[:])
	testdb.Finish(t, store, done, response)
	testdb.Expect(t, store, testdb.NewClaim("running"), core.Claimed)
	abandoned := testdb.NewClaim("abandoned")
	abandoned.Lease = 0
	testdb.Expect(t, store, abandoned, core.Claimed)
	expired := testdb.NewClaim("expired")
	expired.Retention = 0
	testdb.Finish(t, store, expired, nil)
	return response
}

func TestAnOperatorSeesEachKindOfRecord(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		store := db.Open(t)
		response, admin := fill(t, store), store.Admin()
		stats, err := admin.Stats(t.Context())
		stats.Expired = 0 // The sweep may have been by.
		if want := (core.Stats{Running: 1, Abandoned: 1, Done: 1, UnknownOutcomes: 1, ResponseBytes: int64(len(response))}); stats != want || err != nil {
			t.Errorf("stats = %+v, %v; want %+v", stats, err, want)
		}

		var listed string
		for entry, err := range admin.List(t.Context()) {
			testdb.Must(t, err)
			listed += fmt.Sprint(entry.ID == id(string(entry.State)), " ", entry.Expires.Sub(entry.LeaseEnds), ";")
		}
		if listed != "true 1h0m0s;true 1h0m0s;" {
			t.Errorf("listed %s", listed)
		}

		entry, err := admin.Show(t.Context(), id("doné"))
		if err != nil || entry.State != core.Done || entry.Status != 201 || entry.Damaged || time.Until(entry.Expires) < time.Hour/2 {
			t.Errorf("show = %+v, %v", entry, err)
		}
		testdb.Finish(t, store, testdb.NewClaim("damaged"), response)
		if entry, err = admin.Show(t.Context(), id("damaged")); err != nil || !entry.Damaged {
			t.Errorf("show a damaged record = %+v, %v", entry, err)
		}
		if _, err := admin.Show(t.Context(), id("expired")); !errors.Is(err, core.ErrNotFound) {
			t.Errorf("show an expired record: %v", err)
		}
	})
}

func TestAReleasedKeyRunsAgainOnALiveServer(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		server, admin := db.Open(t), db.Open(t).Admin()
		fill(t, server)
		for _, c := range []struct {
			key           string
			force         bool
			want          error
			before, after core.State
		}{
			{"doné", false, nil, core.Done, core.Claimed},
			{"abandoned", false, nil, core.Abandoned, core.Claimed},
			{"running", false, core.ErrRunning, core.Running, core.Running},
			{"running", true, nil, core.Running, core.Claimed},
		} {
			testdb.Expect(t, server, testdb.NewClaim(c.key), c.before)
			if err := admin.Release(t.Context(), id(c.key), c.force); !errors.Is(err, c.want) {
				t.Errorf("release %+v: %v", c, err)
			}
			testdb.Expect(t, server, testdb.NewClaim(c.key), c.after)
		}
		if err := admin.Release(t.Context(), id("unknown"), true); !errors.Is(err, core.ErrNotFound) {
			t.Errorf("release an unknown key: %v", err)
		}
	})
}

func TestAPurgeErasesOneCallersResponsesAndKeepsItsKeys(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		server, admin := db.Open(t), db.Open(t).Admin()
		fill(t, server)
		for i := range 300 { // more than one step
			testdb.Finish(t, server, testdb.NewClaim(fmt.Sprint(i)), []byte("answer"))
		}
		other := testdb.NewClaim("doné")
		other.ID.Scope = core.HashScope("another caller")
		testdb.Finish(t, server, other, []byte("theirs"))
		testdb.Expect(t, server, testdb.NewClaim("doné"), core.Done)

		if n, err := admin.Purge(t.Context(), id("").Scope); n != 301 || err != nil {
			t.Errorf("purged %d, %v", n, err)
		}
		if got := testdb.Expect(t, server, testdb.NewClaim("doné"), core.Done); len(got.Response) > 0 {
			t.Errorf("the response is still %q", got.Response)
		}
		if got := testdb.Expect(t, server, other, core.Done); string(got.Response) != "theirs" {
			t.Errorf("another caller's response is %q", got.Response)
		}
		testdb.Expect(t, server, testdb.NewClaim("running"), core.Running)
	})
}

func TestACopyCarriesEveryLiveKeyAndCanBeRepeated(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		src, dst := testdb.SQLite(t).Open(t), db.Open(t)
		response := fill(t, src)
		testdb.Finish(t, src, testdb.NewClaim("in both"), []byte("old"))
		testdb.Finish(t, dst, testdb.NewClaim("in both"), []byte("new"))
		for _, want := range []int64{3, 0} {
			if n, err := src.Admin().CopyTo(t.Context(), dst); n != want || err != nil {
				t.Errorf("copied %d, %v; want %d", n, err, want)
			}
		}
		c := testdb.NewClaim("doné")
		if got := testdb.Expect(t, dst, c, core.Done); !bytes.Equal(got.Response, response) || got.Fingerprint != c.Fingerprint {
			t.Errorf("the copy is %+v", got)
		}
		if got := testdb.Expect(t, dst, testdb.NewClaim("in both"), core.Done); string(got.Response) != "new" {
			t.Errorf("the destination's own record became %q", got.Response)
		}
		testdb.Expect(t, dst, testdb.NewClaim("running"), core.Abandoned)
		testdb.Expect(t, dst, testdb.NewClaim("abandoned"), core.Abandoned)
		testdb.Expect(t, dst, testdb.NewClaim("expired"), core.Claimed)
	})
}
