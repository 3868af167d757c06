package idemadmin_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/idemkit/idemkit/adapters/idemadmin"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/steptest"
	"github.com/idemkit/idemkit/internal/payload"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/internal/wire"
)

var open = idemadmin.Options{Authorize: anyone}

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	m.Run()
}

func TestNewPanicsWithoutAuthorize(t *testing.T) {
	admin := testdb.SQLite(t).Open(t).Admin()
	defer func() {
		if cause := fmt.Sprint(recover()); !strings.Contains(cause, "Authorize") {
			t.Errorf("New panicked with %s", cause)
		}
	}()
	idemadmin.New(admin, idemadmin.Options{})
}

func TestARefusedRequestSeesAndChangesNothing(t *testing.T) {
	s := newShop(t, testdb.SQLite(t))
	s.park("checkout", "order-1", "tea", "declined")
	list := s.open(open)
	question := list.click("Cancel…")

	stranger := s.open(idemadmin.Options{Authorize: func(*http.Request) bool { return false }}).shows(403).lacks("order-1")
	stranger.find("order-1").shows(403).lacks("order-1")
	visit(t, "POST", stranger.resolve("?"), question.form()).shows(403)

	reader := s.open(idemadmin.Options{Authorize: anyone, ReadOnly: true}).shows(200, "order-1").lacks("Retry", "Cancel")
	reader.click("order-1").shows(200, "declined").lacks("Retry", "Cancel")
	reader.get("?"+question.Request.URL.RawQuery).shows(403, "read-only")
	visit(t, "POST", reader.resolve("?"), question.form()).shows(403, "read-only")

	question.confirm("Sec-Fetch-Site", "cross-site").shows(403, "another site")
	question.confirm("Sec-Fetch-Site", "same-site").shows(403, "another site")
	question.confirm("Origin", "https://other.example").shows(403, "another site")
	list.get("?" + question.form()).shows(200)
	visit(t, "POST", list.resolve("?"+question.form()), "").shows(400)
	visit(t, "POST", list.resolve("?"), question.form()+"&more="+strings.Repeat("x", 20_000)).shows(413)
	visit(t, "PUT", list.resolve("?"), question.form()).shows(405)
	for _, query := range []string{"?id=", "?id=AAAA", "?id=%3C", "?after=x", "?ask=purge&id=AAAA", "?ask=retry-all"} {
		list.get(query).shows(400, "not one that the page made")
	}
	list.get("?").shows(200, "Parked jobs", "order-1")

	for _, p := range []page{list, stranger, question} {
		policy := p.Header.Get("Content-Security-Policy")
		if p.Header.Get("Cache-Control") != "no-store" || !strings.Contains(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") {
			t.Errorf("the headers are %v", p.Header)
		}
	}
}

func TestWhatCallersSentStaysText(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		s := newShop(t, db)
		list := s.open(open)
		for key, shown := range map[string]string{
			`"><script>alert(1)</script>`: `"><script>alert(1)</script>`,
			"crème & 100% 'a+b'#?id=/..":  "crème & 100% 'a+b'#?id=/..",
			"a\r\nb\x1f\u202e":            `a\r\nb\x1f\u202e`,
		} {
			s.park("checkout", key, "<img src=x>", "<script>no</script>")
			list.get("?").click(shown).shows(200, shown, "<script>no</script>", `"<img src=x>"`)
			found := list.find(key).shows(200, shown)
			if len(found.all("script"))+len(found.all("img")) > 0 {
				t.Errorf("the key %q became markup", key)
			}
			found.click("Cancel…").confirm().shows(200, shown, "cancelled")
			testdb.Names(t, s.run("checkout", key, "<img src=x>", nil), "cancelled")
		}
		s.crash("k", "POST /caf\xe9/<b>\x00")
		list.get("?").shows(200, `POST /caf\xe9/<b>\x00`)
	})
}

// noScans is an Admin without the methods that read the whole table.
type noScans struct{ core.Admin }

func (noScans) Stats(context.Context) (core.Stats, error)                 { panic("Stats") }
func (noScans) List(context.Context) iter.Seq2[core.Entry, error]         { panic("List") }
func (noScans) Jobs(context.Context) iter.Seq2[core.JobEntry, error]      { panic("Jobs") }
func (noScans) Find(context.Context, string) iter.Seq2[core.Entry, error] { panic("Find") }

func TestItOpensOnWhatNeedsAPerson(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		s := newShop(t, db)
		s.admin = noScans{s.admin}
		testdb.Must(t, s.run("checkout", "key-done", "tea", nil))
		list := s.open(open).shows(200, "Nothing needs attention")

		testdb.Names(t, s.run("checkout", "key-waiting", "tea", errTimeout), "timed out")
		testdb.Names(t, s.run("", "key-half", "", errTimeout), "timed out")
		s.park("", "key-parked", "", "the amounts differ")
		s.crash("key-unknown", "POST /orders")
		s.park("checkout", "key-z", "tea", "declined")
		reserve, charge := s.downstream["reserve"], s.downstream["charge"]
		s.park("checkout", "key-a", "tea", "declined")
		list.get("?").shows(200,
			"Parked jobs", "key-z", "Job checkout parked", "declined",
			"reserve finished 20", reserve, "charge cut short", "began 20", charge, "key-a",
			"outcome is unknown", "key-unknown", "POST /orders", "Its process died",
			"Parked keys", "key-parked", "the amounts differ", "charge cut short",
			"Half-done keys", "key-half", "charge cut short",
			"Unfinished jobs", "key-waiting", "Due",
		).lacks("key-done", "Next page")

		var keys []string
		for i := range 20 {
			keys = append(keys, fmt.Sprintf("more-%02d", i))
			s.park("refund", keys[i], "tea", "declined")
		}
		list.get("?").shows(200, keys[:18]...).lacks(keys[18]).
			click("Next page").shows(200, "Parked jobs", keys[18], keys[19], "key-unknown", "key-waiting").lacks(keys[17], "Next page")
	})
}

func TestAKeyIsFoundUnderEveryScope(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		s := newShop(t, db)
		testdb.Must(t, s.run("checkout", "k", "tea", nil))
		list := s.open(open)
		list.find(" k ").shows(200, "core.Do done", "Job checkout finished", `"tea"`, "reserve", "charge", s.downstream["charge"]).lacks("…")
		list.find("K").shows(200, "No such key")
		for i := range 20 {
			if found := list.find("k").lacks("More than").all("article"); len(found) != i+1 {
				t.Fatalf("found %d of %d callers", len(found), i+1)
			}
			claim := testdb.NewClaim("k")
			claim.ID.Scope = core.HashScope(fmt.Sprint(i))
			testdb.Finish(t, s.store, claim, nil)
		}
		list.find("k").shows(200, "More than 20 callers")
	})
}

func TestEachActionSaysWhatFollowsAndAsksOnce(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		s := newShop(t, db)
		list := s.open(open)

		s.park("checkout", "retried", "tea", "declined")
		question := list.get("?").click("Retry…").shows(200, "Retry this work?", "takes effect twice", "retried")
		question.click("No, go back").shows(200, "Job checkout parked")
		if after := question.confirm().shows(200, "Job checkout waiting"); after.Request.Method != "GET" {
			t.Error("the POST was not redirected, so a reload would repeat it")
		}
		late := list.find("retried").click("Cancel…")
		s.failure = nil
		testdb.Must(t, steptest.Finish(t.Context(), s.engine))
		late.confirm().shows(409, "has finished", "not cancelled")
		question.confirm().shows(409, "no longer applies")

		s.park("", "plain", "", "declined")
		list.find("plain").click("Retry…").confirm().shows(200, "half done")
		testdb.Must(t, s.run("", "plain", "", nil))

		s.park("checkout", "cancelled", "tea", "declined")
		list.get("?").click("Cancel…").shows(200, "only then refund").confirm().shows(200, "Job checkout cancelled", s.downstream["charge"])
		if err := s.run("checkout", "cancelled", "tea", nil); !errors.Is(err, core.ErrCancelled) {
			t.Errorf("a retry after the cancel got %v", err)
		}

		s.crash("released", "POST /orders")
		question = list.get("?").click("Release…").shows(200, "runs from the start")
		question.confirm().shows(200, "Nothing needs attention")
		question.confirm().shows(404, "no record")
		again := testdb.NewClaim("released")
		testdb.Expect(t, s.store, again, core.Claimed)
		visit(t, "POST", list.resolve("?"), strings.Replace(question.form(), "do=release", "do=cancel", 1)).shows(409, "is running")
		testdb.Must(t, s.store.Save(t.Context(), again, nil))
		question.confirm().shows(409, "no longer applies")
		testdb.Expect(t, s.store, testdb.NewClaim("released"), core.Done)

		s.park("checkout", "first", "tea", "declined")
		s.park("checkout", "second", "tea", "declined")
		s.park("refund", "other", "tea", "declined")
		list.get("?").click("Retry all parked “checkout” jobs…").shows(200, "every parked job", "Job checkout").
			confirm().shows(200, "retried: 2", "Parked jobs", "other", "Unfinished jobs", "first", "second")
	})
}

func TestActionsAndFailuresAreLogged(t *testing.T) {
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	store := testdb.SQLite(t)
	s := newShop(t, store)
	s.park("checkout", "k", "tea", "declined")
	list := s.open(open)
	list.click("Retry all parked “checkout” jobs…").confirm()
	retry := list.click("Retry…")
	retry.confirm()
	list.click("Cancel…").confirm().click("Release…").confirm()
	retry.confirm()
	testdb.Must(t, s.store.(interface{ Close() error }).Close())
	list.get("?").shows(503, "The store failed")

	key := fmt.Sprintf("key=k scope_hash=%x do=true", core.HashScope("caller"))
	lines := strings.Split(strings.TrimSpace(log.String()), "\n")
	for i, want := range [][2]string{
		{`acted" action=retry-all remote_addr=127.`, "job=checkout retried=1"},
		{`acted" action=retry `, key}, {`acted" action=cancel `, key}, {`acted" action=release `, key},
		{`failed" action=retry `, key}, {"level=ERROR", "closed"},
	} {
		if len(lines) != 6 || !strings.Contains(lines[i], want[0]) || !strings.Contains(lines[i], want[1]) {
			t.Fatalf("line %d lacks %q:\n%s", i, want, &log)
		}
	}
}

func TestNoStoredResponseAndNothingSealedIsShown(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		s := newShop(t, db)
		list := s.open(open)
		testdb.Must(t, s.run("", "call", "", nil))
		list.find("call").shows(200, "done", "reserve", "charge").lacks("hold 7", "receipt 9")
		claim := testdb.NewClaim("request")
		testdb.Finish(t, s.store, claim, payload.EncodeResponse(wire.Response{Status: 201, Body: []byte("receipt 9")}, claim.Fingerprint[:]))
		list.find("request").shows(200, "status 201").lacks("receipt 9")

		newShop(t, db, bytes.Repeat([]byte{7}, 32)).park("checkout", "k", "oolong", "card 4242")
		list.get("?").shows(200, "reason, which is sealed", "result is sealed").lacks("oolong", "card 4242", "hold 7").
			click("k").shows(200, "Inputsealed").lacks("oolong", "card 4242", "hold 7")
	})
}
