package nethttp_test

import (
	"context"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/idemkit/idemkit/adapters/internal/nethttp"
	"github.com/idemkit/idemkit/internal/testing/adaptertest"
	"github.com/idemkit/idemkit/internal/testing/adaptertest/routers"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/internal/wire"
)

// faults maps each way to break an adapter to a case that must catch it.
var faults = map[string]string{
	"shares one scope":        "callers_do_not_share_keys",
	"drops the query":         "requests_are_compared_by_meaning",
	"keeps the body":          "the_handler_gets_the_body_as_sent",
	"passes cancellation on":  "a_hang-up_cancels_nothing",
	"flushes before the save": "no_byte_goes_out_before_the_save",
	"joins header lines":      "header_lines_keep_their_number_and_order",
	"stores outer headers":    "outer_headers_are_fresh_and_appear_once",
	"stores a miss":           "a_miss_of_the_router_is_not_stored",
}

const faultVariable = "IDEMKIT_TEST_FAULT"

// Each case runs in a child process, where it is free to fail.
func TestTheSuiteCatchesABrokenAdapter(t *testing.T) {
	if fault := os.Getenv(faultVariable); fault != "" {
		adaptertest.Run(t, routers.ServeMux(func(l adaptertest.Layer, next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if m := l.Engine.Machine(); !m.Covers(r.Method) || !m.Serve(&broken{nethttp.Exchange{Writer: w, Request: r}, fault, next}) {
					next.ServeHTTP(w, r)
				}
			})
		}), testdb.SQLite)
		return
	}
	child := func(fault, cases string) (string, error) {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run", "^"+t.Name()+"$/^("+cases+")$")
		cmd.Env = append(os.Environ(), faultVariable+"="+fault, "GORACE=atexit_sleep_ms=0")
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	var all []string
	for fault, name := range faults {
		all = append(all, name)
		if out, _ := child(fault, name); !strings.Contains(out, "--- FAIL: "+t.Name()+"/"+name) {
			t.Errorf("an adapter that %s passes %s:\n%s", fault, name, out)
		}
	}
	if out, err := child("none", strings.Join(all, "|")); err != nil {
		t.Errorf("the adapter fails without a fault too, so the failures above prove nothing:\n%s", out)
	}
}

type broken struct {
	nethttp.Exchange
	fault string
	next  http.Handler
}

func (b *broken) Scope() string {
	if b.fault == "shares one scope" {
		return "everyone"
	}
	return b.Request.Header.Get("Authorization")
}

func (b *broken) Target() string {
	if b.fault == "drops the query" {
		return b.Request.URL.EscapedPath()
	}
	return b.Exchange.Target()
}

func (b *broken) Run(ctx context.Context, body io.Reader, capture wire.Capture) wire.Output {
	switch b.fault {
	case "keeps the body":
		body = nil
	case "passes cancellation on":
		ctx = b.Request.Context()
	case "flushes before the save":
		_ = http.NewResponseController(b.Writer).Flush()
	}
	recorder, inner := b.Enter(ctx, body, capture, func() bool { return b.fault == "stores a miss" })
	b.next.ServeHTTP(recorder, inner)
	out := recorder.Finish()
	switch b.fault {
	case "joins header lines":
		out.After.Set("Link", strings.Join(out.After["Link"], ", "))
	case "stores outer headers":
		out.Before = nil
	}
	return out
}
