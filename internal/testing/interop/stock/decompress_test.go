package stock

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	gingzip "github.com/gin-contrib/gzip"
	"github.com/gin-gonic/gin"

	"github.com/idemkit/idemkit/core"
)

// It takes away Content-Encoding and Content-Length, but leaves the request's
// ContentLength at the packed size. chi has no such middleware.
var unpack = gin.HandlersChain{gingzip.Gzip(gingzip.DefaultCompression,
	gingzip.WithDecompressOnly(), gingzip.WithDecompressFn(gingzip.DefaultDecompressHandle))}

func pack(t *testing.T, body string, level int) []byte {
	var packed bytes.Buffer
	w, err := gzip.NewWriterLevel(&packed, level)
	must(t, err)
	_, err = io.WriteString(w, body)
	must(t, errors.Join(err, w.Close()))
	return packed.Bytes()
}

// postPacked sends gzip to /echo, checks the status, and returns the response's body.
func (a *app) postPacked(contentType string, packed []byte, status int, replayed bool) string {
	a.t.Helper()
	r, err := http.NewRequestWithContext(a.t.Context(), http.MethodPost, a.server.URL+"/echo", bytes.NewReader(packed))
	must(a.t, err)
	r.Header = http.Header{"Idempotency-Key": {"k"}, "Authorization": {"demo"}, "Content-Type": {contentType}, "Content-Encoding": {"gzip"}}
	_, body := a.send(r, status, replayed)
	return body
}

func TestGinDecompressionWorksOnEitherSide(t *testing.T) {
	for name, c := range map[string]struct{ contentType, body string }{
		"shorter than its packed form": {"application/json", `{"a":1}`},
		"longer than its packed form":  {"application/json", `{"a":"` + text + `"}`},
		"long enough to wait on disk":  {"text/plain", strings.Repeat(text, 300)},
	} {
		for place, outside := range map[string]bool{"outside": true, "inside": false} {
			t.Run(name+"/"+place, func(t *testing.T) {
				chains := map[bool]gin.HandlersChain{outside: unpack}
				a, packed := ginApp(t, chains[true], chains[false]), pack(t, c.body, gzip.BestSpeed)
				for i := range 2 {
					if got := a.postPacked(c.contentType, packed, 201, i > 0); got != c.body {
						t.Errorf("the handler read %d bytes, %.40q; want %d", len(got), got, len(c.body))
					}
				}
				a.postPacked(c.contentType, pack(t, `{"a":2}`, gzip.BestSpeed), 409, false)
				// Outside, requests are compared as unpacked. Inside, as they were sent.
				if repacked := pack(t, c.body, gzip.NoCompression); outside {
					a.postPacked(c.contentType, repacked, 201, true)
				} else {
					a.postPacked(c.contentType, repacked, 409, false)
				}
				if runs := a.runs.Load(); runs != 1 {
					t.Errorf("%d runs, want 1", runs)
				}
			})
		}
	}
}

func TestABodyThatFailsToUnpackOutsideLeavesItsKeyFree(t *testing.T) {
	a, packed := ginApp(t, unpack, nil), pack(t, text, gzip.BestSpeed)
	if got := a.postPacked("text/plain", packed[:len(packed)-4], 400, false); !strings.Contains(got, core.CodeBodyUnreadable) {
		t.Errorf("a cut body got %s", got)
	}
	a.postPacked("text/plain", pack(t, strings.Repeat("0", maxRequestBytes+1), gzip.BestSpeed), 413, false)
	a.postPacked("text/plain", packed, 201, false)
}
