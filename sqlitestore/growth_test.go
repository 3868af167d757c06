package sqlitestore_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/sqlitestore"
)

func heap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // The second empties the pools.
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestNothingGrowsWithTheNumberOfKeys(t *testing.T) {
	if testing.Short() {
		t.Skip("stores 100,000 keys")
	}
	const keys, clients = 100_000, 100
	var offset atomic.Int64
	store, err := sqlitestore.OpenWithClock(string(testdb.SQLite(t)), func() time.Time { return time.Now().Add(time.Duration(offset.Load())) })
	testdb.Must(t, err)
	defer store.Close()
	engine, err := core.New(core.Config{Store: store})
	testdb.Must(t, err)
	handler := idemhttp.New(engine, idemhttp.Options{Scope: func(*http.Request) string { return "caller" }})(
		http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if core.Key(r.Context())[:2] == "7/" {
				panic("a bug")
			}
		}))
	post := func(key string) {
		defer func() { _ = recover() }()
		request := &http.Request{Method: http.MethodPost, RequestURI: "/", Body: http.NoBody, Header: http.Header{"Idempotency-Key": {key}}}
		handler.ServeHTTP(httptest.NewRecorder(), request)
	}
	rows := func() int { return testdb.Count(t, store.DB(), `SELECT count(*) FROM idemkit_records`) }
	heapBefore, goroutinesBefore := heap(), runtime.NumGoroutine()

	var wg sync.WaitGroup
	for client := range clients {
		wg.Go(func() {
			for i := range keys / clients {
				post(fmt.Sprint(client, "/", i))
			}
		})
	}
	wg.Wait()
	if got := rows(); got != keys-keys/clients {
		t.Fatalf("%d records", got)
	}
	offset.Store(int64(25 * hour))
	testdb.Eventually(t, "the sweep is done", func() bool {
		return testdb.Count(t, store.DB(), `SELECT EXISTS (SELECT 1 FROM idemkit_records)`) == 0
	})
	if grew := heap() - heapBefore; grew > 1<<20 {
		t.Errorf("the heap grew by %d bytes", grew)
	}
	if now := runtime.NumGoroutine(); now > goroutinesBefore+2 {
		t.Errorf("%d goroutines, from %d", now, goroutinesBefore)
	}
}
