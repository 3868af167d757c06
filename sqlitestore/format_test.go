package sqlitestore_test

import (
	"fmt"
	"io"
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

func TestAFileOfFormat1OpensAndReplays(t *testing.T) {
	released, err := os.ReadFile("testdata/format1.db")
	testdb.Must(t, err)
	path := string(testdb.SQLite(t))
	testdb.Must(t, os.WriteFile(path, released, 0o600))
	store, err := sqlitestore.OpenWithClock(path, func() time.Time { return format1Written.Add(time.Hour) })
	testdb.Must(t, err)
	defer store.Close()

	for _, c := range format1 {
		engine, err := core.New(core.Config{Store: store, Policy: c.policy})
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
