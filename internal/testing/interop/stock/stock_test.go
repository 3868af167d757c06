package stock

import (
	"compress/gzip"
	"database/sql"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gin-contrib/cors"
	gingzip "github.com/gin-contrib/gzip"
	"github.com/gin-contrib/requestid"
	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"
	"github.com/go-chi/httprate"

	"github.com/idemkit/idemkit/adapters/idemgin"
	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/sqlitestore"
)

var text = strings.Repeat("some text ", 500)

const maxRequestBytes = 2 << 20

// app has /text, which answers 201, and /empty, which answers 202. On gin it also
// has /echo, which answers 201 with the request's body.
type app struct {
	t      *testing.T
	db     *sql.DB
	engine *core.Engine
	server *httptest.Server
	runs   atomic.Int32
}

func newApp(t *testing.T) *app {
	store, err := sqlitestore.Open(filepath.Join(t.TempDir(), "app.db"), sqlitestore.Options{})
	must(t, err)
	t.Cleanup(func() { _ = store.Close() })
	engine, err := core.New(core.Config{Store: store, Policy: core.Rumo(), Atomic: true, MaxRequestBytes: maxRequestBytes})
	must(t, err)
	return &app{t: t, db: store.DB(), engine: engine}
}

func (a *app) listen(h http.Handler) *app {
	a.server = httptest.NewServer(h)
	a.server.Client().Transport.(*http.Transport).DisableCompression = true
	a.t.Cleanup(a.server.Close)
	return a
}

func ginApp(t *testing.T, outside, inside gin.HandlersChain) *app {
	gin.SetMode(gin.TestMode)
	a, g := newApp(t), gin.New()
	g.Use(gin.RecoveryWithWriter(nil)).Use(outside...)
	g.Use(idemgin.New(a.engine, idemgin.Options{Scope: idemgin.ByAuthorization}), func(*gin.Context) { a.runs.Add(1) }).Use(inside...)
	g.POST("/text", func(c *gin.Context) { c.String(http.StatusCreated, text) })
	g.POST("/empty", func(c *gin.Context) { c.Status(http.StatusAccepted) })
	g.POST("/echo", func(c *gin.Context) {
		body, err := c.GetRawData()
		if err != nil {
			t.Error(err)
		}
		c.Data(http.StatusCreated, "text/plain", body)
	})
	return a.listen(g)
}

func chiApp(t *testing.T, outside ...func(http.Handler) http.Handler) *app {
	a, r := newApp(t), chi.NewRouter()
	r.Use(outside...)
	r.Use(idemhttp.New(a.engine, idemhttp.Options{Scope: idemhttp.ByAuthorization}))
	r.Post("/text", func(w http.ResponseWriter, _ *http.Request) {
		a.runs.Add(1)
		w.WriteHeader(http.StatusCreated)
		_, _ = io.WriteString(w, text)
	})
	r.Post("/empty", func(w http.ResponseWriter, _ *http.Request) {
		a.runs.Add(1)
		w.WriteHeader(http.StatusAccepted)
	})
	r.Route("/api", func(r chi.Router) {
		r.Post("/things/{id}", http.NotFound)
		r.Post("/panic", func(http.ResponseWriter, *http.Request) { panic("on purpose") })
	})
	return a.listen(r)
}

// post uses the path as the key, checks the status, and returns the decoded body.
func (a *app) post(path, encoding string, status int, replayed bool) (http.Header, string) {
	a.t.Helper()
	r, err := http.NewRequestWithContext(a.t.Context(), http.MethodPost, a.server.URL+path, nil)
	must(a.t, err)
	r.Header = http.Header{"Idempotency-Key": {path}, "Authorization": {"demo"}, "Origin": {"https://app.test"}, "Accept-Encoding": {encoding}}
	return a.send(r, status, replayed)
}

func (a *app) send(r *http.Request, status int, replayed bool) (http.Header, string) {
	a.t.Helper()
	response, err := a.server.Client().Do(r)
	must(a.t, err)
	defer response.Body.Close()
	if response.StatusCode != status || (response.Header.Get("Idempotent-Replayed") == "true") != replayed {
		a.t.Fatalf("%s: got %d with %v, want %d and replayed=%v", r.URL.Path, response.StatusCode, response.Header, status, replayed)
	}
	var reader io.Reader = response.Body
	if response.Header.Get("Content-Encoding") == "gzip" && response.ContentLength != 0 {
		reader, err = gzip.NewReader(reader)
		must(a.t, err)
	}
	body, err := io.ReadAll(reader)
	must(a.t, err)
	return response.Header, string(body)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestCompressionOutsideFollowsEachRequest(t *testing.T) {
	for _, encodings := range [][]string{{"gzip", ""}, {"", "gzip"}} {
		for name, a := range map[string]*app{
			"gin": ginApp(t, gin.HandlersChain{gingzip.Gzip(gingzip.DefaultCompression)}, nil),
			"chi": chiApp(t, middleware.Compress(5)),
		} {
			for i, encoding := range encodings {
				if header, body := a.post("/text", encoding, 201, i > 0); body != text || header.Get("Content-Encoding") != encoding {
					t.Errorf("%s, accepting %q: got %d bytes with %v", name, encoding, len(body), header)
				}
				if _, body := a.post("/empty", encoding, 202, i > 0); body != "" {
					t.Errorf("%s, accepting %q: an empty body became %q", name, encoding, body)
				}
			}
			if runs := a.runs.Load(); runs != 2 {
				t.Errorf("%s: %d runs, want 2", name, runs)
			}
		}
	}
}

func TestCompressionInsideIsStoredWithItsLabel(t *testing.T) {
	a := ginApp(t, nil, gin.HandlersChain{gingzip.Gzip(gingzip.DefaultCompression)})
	for i, encoding := range []string{"gzip", ""} {
		if header, body := a.post("/text", encoding, 201, i > 0); body != text || header.Get("Content-Encoding") != "gzip" {
			t.Errorf("accepting %q: got %d bytes with %v", encoding, len(body), header)
		}
	}
}

func TestGinRequestIDAndCORSAreFresh(t *testing.T) {
	a := ginApp(t, gin.HandlersChain{requestid.New(), cors.New(cors.Config{AllowOrigins: []string{"https://app.test"}})}, nil)
	first, _ := a.post("/text", "", 201, false)
	replay, _ := a.post("/text", "", 201, true)
	for _, name := range []string{"X-Request-Id", "Access-Control-Allow-Origin", "Vary"} {
		if len(first[name]) != 1 || len(replay[name]) != 1 || (first.Get(name) != replay.Get(name)) != (name == "X-Request-Id") {
			t.Errorf("%s: first %q, then %q", name, first[name], replay[name])
		}
	}
}

func TestChiCountsAReplayAgainstTheRateLimit(t *testing.T) {
	a := chiApp(t, middleware.RequestID, middleware.Timeout(time.Minute), httprate.LimitBy(2, 1000*time.Hour, httprate.Key("*")))
	a.post("/text", "", 201, false)
	if header, _ := a.post("/text", "", 201, true); header.Get("X-Ratelimit-Remaining") != "0" {
		t.Errorf("a stale count: %v", header)
	}
	a.post("/text", "", 429, false)
}

func TestChiStoresNeitherAMissNorAPanic(t *testing.T) {
	a := chiApp(t, middleware.RequestLogger(quiet{}), middleware.Recoverer)
	for i := range 2 {
		a.post("/nowhere", "", 404, false)
		a.post("/api/nowhere", "", 404, false)
		a.post("/api/panic", "", 500, false)
		a.post("/api/things/1", "", 404, i > 0) // the handler's own
	}
}

// quiet keeps chi's logger, and with it the report of a panic, off the terminal.
type quiet struct{}

func (quiet) NewLogEntry(*http.Request) middleware.LogEntry   { return quiet{} }
func (quiet) Write(int, int, http.Header, time.Duration, any) {}
func (quiet) Panic(any, []byte)                               {}
