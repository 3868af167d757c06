package routers

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
	"github.com/idemkit/idemkit/internal/testing/adaptertest"
)

// allocations counts those of one request, served with no socket.
func allocations(t *testing.T, router adaptertest.Router, adapter bool, key func() string) int {
	app := adaptertest.App{Handler: func(c adaptertest.Call) { c.Reply(http.StatusCreated, "done") }}
	if adapter {
		app.Layers = []adaptertest.Layer{{Engine: adaptertest.NewSite(t, core.Config{Store: memstore.New()}).Engine}}
	}
	var serve func() int
	switch server := router.Build(app).(type) {
	case *http.Server:
		r := httptest.NewRequest(http.MethodPost, "/things", nil)
		r.Header.Set("Authorization", "alice")
		serve = func() int {
			if key != nil {
				r.Header.Set("Idempotency-Key", key())
			}
			w := httptest.NewRecorder()
			server.Handler.ServeHTTP(w, r)
			return w.Code
		}
	case *fasthttp.Server:
		var fast fasthttp.RequestCtx
		fast.Request.Header.SetMethod(http.MethodPost)
		fast.Request.SetRequestURI("/things")
		fast.Request.Header.Set("Authorization", "alice")
		serve = func() int {
			if key != nil {
				fast.Request.Header.Set("Idempotency-Key", key())
			}
			fast.Response.Reset()
			fast.ResetUserValues()
			server.Handler(&fast)
			return fast.Response.StatusCode()
		}
	}
	adaptertest.Equal(t, "status", serve(), http.StatusCreated)
	// The least of many, because the race detector empties pools at random.
	least := 1e9
	for range 50 {
		least = min(least, testing.AllocsPerRun(1, func() { serve() }))
	}
	return int(least)
}

func TestAllocations(t *testing.T) {
	for _, router := range All {
		t.Run(router.Name, func(t *testing.T) {
			cost := func(key func() string) int {
				return allocations(t, router, true, key) - allocations(t, router, false, key)
			}
			n := 0
			keyless, replay, first := cost(nil), cost(func() string { return "k" }), cost(func() string { n++; return strconv.Itoa(n) })
			t.Logf("no key %d, replay %d, first request %d, on memstore", keyless, replay, first)
			if most := map[bool]int{true: 45, false: 25}[router.NetHTTP]; max(keyless, replay, first) > most {
				t.Errorf("a request allocates more than %d times", most)
			}
		})
	}
}
