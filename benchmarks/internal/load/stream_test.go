package load_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/idemkit/idemkit/benchmarks/internal/load"
)

func TestAStreamIsCheckedToItsEnd(t *testing.T) {
	whole := func(w io.Writer, answer []byte) { load.WriteStream(w, func() {}, answer) }
	for name, c := range map[string]struct {
		plan load.Plan
		send func(io.Writer, []byte)
		says string
	}{
		"a whole stream":              {send: whole, says: "<nil>"},
		"no last event":               {send: func(w io.Writer, a []byte) { fmt.Fprintf(w, "data: %s\n\n", a) }, says: "other than a whole stream"},
		"middleware that is not used": {load.Plan{Idempotent: true}, whole, "no replay"},
	} {
		var runs atomic.Uint64
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			w.Header().Set("Content-Type", load.StreamType)
			c.send(w, load.Answer(body, runs.Add(1)))
		}))
		if _, err := load.Streams(t.Context(), server.Listener.Addr().String(), c.plan); !strings.Contains(fmt.Sprint(err), c.says) {
			t.Errorf("%s gave %v, want %q", name, err, c.says)
		}
		server.Close()
	}
}
