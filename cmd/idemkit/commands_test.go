package main_test

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

const ana, ben = "Bearer ana", "Bearer ben"

// server is a live app whose responses count its runs.
type server struct {
	*testing.T
	url string
}

func serve(t *testing.T, db testdb.Database, secrets ...[]byte) server {
	engine, err := core.New(core.Config{Store: db.Open(t), Secrets: secrets})
	testdb.Must(t, err)
	var runs atomic.Int64
	s := httptest.NewServer(idemhttp.New(engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})(
		http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusCreated)
			fmt.Fprint(w, "receipt ", runs.Add(1))
		})))
	t.Cleanup(s.Close)
	return server{t, s.URL}
}

func (s server) answers(scope, key string, status int, says string) {
	s.Helper()
	request, err := http.NewRequest(http.MethodPost, s.url+"/orders?card=4242", nil)
	testdb.Must(s, err)
	request.Header = http.Header{"Authorization": {scope}, "Idempotency-Key": {key}}
	response, err := http.DefaultClient.Do(request)
	testdb.Must(s, err)
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); response.StatusCode != status || !strings.Contains(string(body), says) {
		s.Fatalf("%s got %d %s, want %d with %q", key, response.StatusCode, body, status, says)
	}
}

// hold claims one of ana's keys, as another process would.
func hold(t *testing.T, store core.Store, key string, lease time.Duration) {
	c := testdb.NewClaim(key)
	c.ID.Scope, c.Lease = core.HashScope(ana), lease
	testdb.Expect(t, store, c, core.Claimed)
}

type entry struct {
	ScopeHash        string    `json:"scope_hash"`
	LeaseEnds        time.Time `json:"lease_ends"`
	Expires          time.Time
	Key, State       string
	Status, Attempts int
	FirstSeen        time.Time `json:"first_seen"`
	Method, Path     string
	Do               bool
	Steps            []struct {
		Key      string `json:"downstream_key"`
		Finished time.Time
	}
}

func TestAReleasedKeyRunsAgain(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		app, o := serve(t, db), newOperator(t, db)
		app.answers(ana, "k", 201, "receipt 1")
		if shown := o.sees(with("show", "--scope", ana, "k"), "key k", "state done", "status 201"); strings.Contains(shown, "receipt") {
			t.Errorf("show prints the body:\n%s", shown)
		}
		shown := decode[entry](o, "show", "--scope", ana, "k")
		if shown.Status != 201 || !shown.LeaseEnds.IsZero() || time.Until(shown.Expires).Round(time.Hour) != 24*time.Hour {
			t.Errorf("show --json gives %+v", shown)
		}
		o.fails(with("release", "--scope", ben, "k"), "no record")

		app.answers(ana, "k", 201, "receipt 1")
		o.stdin = ana + "\r\n"
		o.sees(with("release", "--scope", "-", "k"), "released 1")
		app.answers(ana, "k", 201, "receipt 2")
	})
}

func TestALiveClaimIsReleasedOnlyByForce(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		app, o, store := serve(t, db), newOperator(t, db), db.Open(t)
		o.sees(with("list", "--json"), "[]")
		app.answers(ana, "done", 201, "receipt 1")
		hold(t, store, "-dead", 0)
		hold(t, store, "live", time.Hour)

		o.sees(with("stats"), "running 1 abandoned 1 done 1 expired 0")
		listed := decode[[]entry](o, "list")
		if len(listed) != 2 || listed[0].State != "abandoned" || listed[1].State != "running" {
			t.Fatalf("list gives %+v", listed)
		}
		hash := listed[0].ScopeHash
		o.sees(with("list"), hash+" -dead running", hash+" live")
		o.sees(with("release", "--scope-hash", hash, "--", "-dead"))

		o.fails(with("release", "--scope-hash", hash, "live"), "--force")
		app.answers(ana, "live", 409, "in_progress")
		o.sees(with("release", "--scope-hash", hash, "--force", "live"))
		app.answers(ana, "live", 201, "receipt 2")
		o.sees(with("stats"), "running 0 abandoned 0 done 2")
	})
}

func TestAPurgedKeyStaysDone(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		app, o := serve(t, db), newOperator(t, db)
		hold(t, db.Open(t), "live", time.Hour)
		for range 2 {
			app.answers(ana, "k", 201, "receipt 1")
			app.answers(ben, "k", 201, "receipt 2")
		}
		before := decode[map[string]int](o, "stats")

		o.sees(with("purge", "--scope", ana), "purged 1")
		app.answers(ana, "k", 410, "idempotency_response_unavailable")
		app.answers(ana, "live", 409, "in_progress")
		app.answers(ben, "k", 201, "receipt 2")
		o.sees(with("show", "--scope", ana, "k"), "state done", "a retry gets 410")
		want := map[string]int{
			"running": 1, "abandoned": 0, "done": 2, "expired": 0, "response_bytes": before["response_bytes"] / 2,
			"half_done": 0, "unfinished_jobs": 0, "parked_jobs": 0, "oldest_job_seconds": 0, "parked_keys": 0, "unknown_outcomes": 0,
		}
		if got := decode[map[string]int](o, "stats"); !maps.Equal(got, want) || got["response_bytes"] == 0 {
			t.Errorf("stats gives %v, want %v", got, want)
		}
	})
}

func TestACopiedKeyReplaysFromItsNewHome(t *testing.T) {
	testdb.Each(t, func(t *testing.T, destination testdb.Database) {
		source := testdb.SQLite(t)
		old, o := serve(t, source), newOperator(t, source)
		old.answers(ana, "a", 201, "receipt 1")
		old.answers(ana, "b", 201, "receipt 2")

		o.fails(with("copy"), "--to")
		o.sees(with("copy", "--to", string(destination)), "copied 2")
		o.sees(with("copy", "--to", string(destination), "--json"), `"copied": 0`)
		serve(t, destination).answers(ana, "b", 201, "receipt 2")
	})
}

func TestAKeyStaysTextInATerminal(t *testing.T) {
	for key, want := range map[string]string{
		"pedido-café":      "pedido-café",
		"a\x1b[2Jb":        `"a\x1b[2Jb"`,
		"a\nb\tc":          `"a\nb\tc"`,
		"a\u009b\x7f":      `"a\u009b\x7f"`,
		"a\u202eb\u2066":   `"a\u202eb\u2066"`,
		"hidden\U000e0041": `"hidden\U000e0041"`,
		`a\u202e`:          `"a\\u202e"`,
		"two words":        `"two words"`,
	} {
		t.Run(want, func(t *testing.T) {
			db := testdb.SQLite(t)
			hold(t, db.Open(t), key, time.Hour)
			o := newOperator(t, db)
			o.sees(with("list"), " "+want)
			o.sees(with("show", "--scope", ana, key), "key "+want)
			raw := o.sees(with("list", "--json"))
			if strings.ContainsAny(raw, "\x1b\t\u009b\x7f\u202e\u2066\U000e0041") || decode[[]entry](o, "list")[0].Key != key {
				t.Errorf("the JSON is unsafe, or holds another key: %q", raw)
			}
		})
	}
}
