package load_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/idemkit/idemkit/benchmarks/internal/load"
)

func TestTheWorkIsAUUIDAndJSONWithAnAnswerOf400Bytes(t *testing.T) {
	request := load.NewRequest()
	if id, err := uuid.ParseBytes(request.Key()); err != nil || id.Version() != 4 || id.Variant() != uuid.RFC4122 {
		t.Errorf("the key %s is not a random UUID: %v", request.Key(), err)
	}
	if answer := load.Answer(request.Body(), 1); len(answer) != 400 || !json.Valid(answer) || !json.Valid(request.Body()) {
		t.Errorf("%s gets %d bytes: %s", request.Body(), len(answer), answer)
	}
}

// runAgainst loads a server with no middleware, whose responses pass through send.
func runAgainst(t *testing.T, plan load.Plan, send func(http.ResponseWriter, []byte)) (result load.Result, runs uint64, err error) {
	var counter atomic.Uint64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "application/json")
		send(w, load.Answer(body, counter.Add(1)))
	}))
	defer server.Close()
	plan.Connections, plan.Duration = 3, 50*time.Millisecond
	result, err = load.Run(t.Context(), server.Listener.Addr().String(), plan)
	return result, counter.Load(), err
}

func created(w http.ResponseWriter, answer []byte) {
	w.WriteHeader(http.StatusCreated)
	_, _ = w.Write(answer)
}

func TestARunCountsEveryKeyThatItSent(t *testing.T) {
	result, runs, err := runAgainst(t, load.Plan{Warmup: 20 * time.Millisecond}, created)
	if err != nil || result.Keys != int64(runs) || result.PerSecond <= 0 || result.P50 > result.P99 {
		t.Errorf("got %+v, %v after %d runs", result, err, runs)
	}
}

func TestAWrongResponseFailsTheRun(t *testing.T) {
	for name, c := range map[string]struct {
		plan load.Plan
		send func(http.ResponseWriter, []byte)
		says string
	}{
		"status 200":     {send: func(w http.ResponseWriter, a []byte) { _, _ = w.Write(a) }, says: "other than a 201"},
		"a short body":   {send: func(w http.ResponseWriter, a []byte) { created(w, a[:399]) }, says: "not its own"},
		"a changed byte": {send: func(w http.ResponseWriter, a []byte) { a[300]++; created(w, a) }, says: "not its own"},
		"another's answer": {says: "not its own",
			send: func(w http.ResponseWriter, _ []byte) { created(w, load.Answer(load.NewRequest().Body(), 1)) }},
		"a cut connection":            {send: func(http.ResponseWriter, []byte) { panic(http.ErrAbortHandler) }, says: "no whole answer"},
		"a second run for a replay":   {load.Plan{Stored: 5}, created, "no replay"},
		"middleware that is not used": {load.Plan{Idempotent: true}, created, "no replay"},
	} {
		if _, _, err := runAgainst(t, c.plan, c.send); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s gave %v, want an error that says %q", name, err, c.says)
		}
	}
}

func TestEachStoredKeyIsRetriedExactlyOnce(t *testing.T) {
	var mu sync.Mutex
	seen := map[string]int{}
	result, _, err := runAgainst(t, load.Plan{Stored: 100, Once: true}, func(w http.ResponseWriter, answer []byte) {
		mu.Lock()
		defer mu.Unlock()
		replay := load.Answer(answer, 1) // It starts as the request's body does, with the key.
		seen[string(replay)]++
		created(w, replay)
	})
	if err != nil || result.Keys != 100 || len(seen) != 100 {
		t.Fatalf("got %+v, %v with %d keys", result, err, len(seen))
	}
	for key, times := range seen {
		if times != 2 {
			t.Errorf("the request for %s was sent %d times, want 2", key, times)
		}
	}
}
