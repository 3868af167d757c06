package sqlitestore_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/sqlitestore"
)

// format1Written is when testdata/format1.db was written, by the requests below.
var format1Written = time.Date(2026, time.December, 25, 0, 0, 0, 0, time.UTC)

const multipartBody = "--b\r\nContent-Disposition: form-data; name=\"photo\"; filename=\"é.png\"\r\n\r\npixels\r\n--b--\r\n"

// The file and this table are a promise: neither may change.
var format1 = []struct {
	key                       string
	policy                    core.Policy
	target, contentType, body string
	status                    int
	says                      string
}{
	{"json-é", core.QX(), "/orders?b=2&a=1", "application/json", `{"z": 9007199254740993, "a": [1.0]}`, 201, "first run of json-é"},
	{"bytes", core.Rumo(), "/orders?b=2&a=1", "application/json", `{"z": 1}`, 201, "first run of bytes"},
	{"form", core.Stripe(), "/orders", "application/x-www-form-urlencoded", "b=2&a=%C3%A9", 201, "first run of form"},
	{"multipart", core.IETF(), "/orders", "multipart/form-data; boundary=b", multipartBody, 201, "first run of multipart"},
	{"no-content", core.IETF(), "/orders", "", "", 204, ""},
	{"refused", core.IETF(), "/orders", "", "", 422, "first run of refused"},
	{"too-large", core.IETF(), "/orders", "", "", 410, "idempotency_response_unavailable"},
	{"purged", core.IETF(), "/orders", "", "", 410, "idempotency_response_unavailable"},
	{"running", core.IETF(), "/orders", "", "", 409, "idempotency_key_in_progress"},
	{"abandoned", core.IETF(), "/orders", "", "", 200, "rerun: true"},
	{"expired", core.IETF(), "/orders", "", "", 200, "rerun: false"},
}

// openCopy opens a copy of a released file, an hour after that was written.
func openCopy(t *testing.T, name string, written time.Time) *sqlitestore.Store {
	released, err := os.ReadFile("testdata/" + name)
	testdb.Must(t, err)
	path := string(testdb.SQLite(t))
	testdb.Must(t, os.WriteFile(path, released, 0o600))
	store, err := sqlitestore.OpenWithClock(path, func() time.Time { return written.Add(time.Hour) })
	testdb.Must(t, err)
	t.Cleanup(func() { testdb.Must(t, store.Close()) })
	return store
}

func TestAFileOfFormat1OpensAndReplays(t *testing.T) {
	store := openCopy(t, "format1.db", format1Written)
	for _, c := range format1 {
		engine, err := core.New(core.Config{Store: store, Policy: c.policy, RerunAbandoned: true})
		testdb.Must(t, err)
		r, w := httptest.NewRequest(http.MethodPost, c.target, strings.NewReader(c.body)), httptest.NewRecorder()
		r.Header = http.Header{"Authorization": {"Bearer " + c.key}, "Idempotency-Key": {c.key}, "Content-Type": {c.contentType}}
		idemhttp.New(engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, fmt.Sprint("rerun: ", core.Rerun(r.Context())))
		})).ServeHTTP(w, r)

		if w.Code != c.status || !strings.Contains(w.Body.String(), c.says) {
			t.Errorf("%s: got %d %s", c.key, w.Code, w.Body)
		}
		if links := fmt.Sprint(w.Header()["Link"]); c.status == 201 && links != "[</a> </b>]" {
			t.Errorf("%s: Link is %s", c.key, links)
		}
	}
}

// additionsWritten is when testdata/format1-additions.db was written, by [checkout] as "first".
var additionsWritten = time.Date(2026, time.December, 26, 0, 0, 0, 0, time.UTC)

// The file, its secret and this table are a promise too. A key's words say how it
// was written: through core.Do, under the secret, stopped after its first step.
var (
	additionsSecret = []byte("a secret of exactly 32 bytes: ok")
	additions       = map[string]string{
		"http":             "first [first f79b2187-8e53-4058-8983-6811e0a5adbe] first sum",
		"http half":        "first [second e5574c6d-fed2-4f64-974e-f91a2b237e6c] second sum",
		"do":               "first [first b73ec11c-b5ad-4a95-a391-009b5c726d49] first",
		"do half":          "first [second e5debccf-86a4-4444-940c-b4e649ff0d2d] second",
		"http sealed":      "first [first b332ad4f-a48e-4cc7-942f-215d0489a9fd] first sum",
		"http sealed half": "first [second d204e024-86d7-4990-b9d5-9d0a5f203f9f] second sum",
		"do sealed":        "first [first 398aa778-52db-4493-88c9-d51cca0682d2] first",
		"do sealed half":   "first [second 58ea01d7-ff46-454a-bae5-c69707fceee5] second",
		"http purged":      "410",
	}
)

// checkout runs two steps for key. Its answer says which attempt ran each part.
func checkout(ctx context.Context, store core.Store, key, attempt string, secrets ...[]byte) (string, error) {
	engine, err := core.New(core.Config{Store: store, Secrets: secrets, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return "", err
	}
	work := func(ctx context.Context) (string, error) {
		reserved, err1 := core.Step(ctx, "réserve", func(context.Context, string) (string, error) { return attempt, nil })
		charged, err2 := core.Step(ctx, "charge", func(_ context.Context, downstream string) ([]string, error) {
			return []string{attempt, downstream}, nil
		})
		return fmt.Sprint(reserved, " ", charged, " ", attempt), errors.Join(err1, err2)
	}
	if strings.HasPrefix(key, "do") {
		return core.Do(ctx, engine, core.Call{Scope: key, Key: key, Input: []byte("input")}, work)
	}
	r, w := httptest.NewRequestWithContext(ctx, http.MethodPost, "/orders", strings.NewReader("cart")), httptest.NewRecorder()
	r.Header = http.Header{"Authorization": {key}, "Idempotency-Key": {key}}
	idemhttp.New(engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var answer string
		answer, err = work(r.Context())
		w.Header().Set("Trailer", "Checksum")
		_, _ = io.WriteString(w, answer)
		w.Header().Set("Checksum", "sum")
	})).ServeHTTP(w, r)
	if w.Code != http.StatusOK {
		return fmt.Sprint(w.Code), err
	}
	return fmt.Sprint(w.Body, " ", w.Result().Trailer.Get("Checksum")), err //nolint:bodyclose // a recorder's
}

func TestAFileWithStepsCallsAndSecretsOpensAndResumes(t *testing.T) {
	store := openCopy(t, "format1-additions.db", additionsWritten)
	entry, err := store.Admin().Show(t.Context(), core.ID{Scope: core.HashScope("http half"), Key: "http half"})
	if err != nil || entry.Route != "POST /orders" || entry.Attempts != 1 || entry.Steps != 1 || !entry.FirstSeen.Equal(additionsWritten) {
		t.Errorf("show = %+v, %v", entry, err)
	}
	if got, _ := checkout(t.Context(), store, "http sealed", "second"); got != "503" {
		t.Errorf("without its secret, the sealed record gives %q", got)
	}
	for key, want := range additions {
		got, err := checkout(t.Context(), store, key, "second", bytes.Repeat([]byte{1}, 32), additionsSecret)
		if got != want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", key, got, err, want)
		}
	}
}
