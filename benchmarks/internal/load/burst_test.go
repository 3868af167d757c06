package load_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/idemkit/idemkit/benchmarks/internal/load"
)

func TestMembersAreJSONWithNoNameTwice(t *testing.T) {
	var object map[string]string
	members := load.Members(5000, 20)
	if err := json.Unmarshal(fmt.Appendf(nil, "{%s}", members[1:]), &object); err != nil || len(object) != 5000 || len(members) != 5000*20 {
		t.Errorf("got %d members, %v", len(object), err)
	}
}

func TestNestedMembersLieAtTheirDepth(t *testing.T) {
	body := fmt.Appendf(nil, `{"a":1%s}`, load.Nested(load.Members(3, 20), 60))
	if !json.Valid(body) || bytes.Count(body, []byte("{")) != 60 {
		t.Errorf("got %s", body)
	}
}

func TestAClientBesideABurstSendsUntilItIsOver(t *testing.T) {
	var small atomic.Int64
	third := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if len(body) > 1000 {
			<-third
		} else if small.Add(1) == 3 {
			close(third)
		}
		w.Header().Set(load.Checksum, fmt.Sprint(crc32.ChecksumIEEE(body)))
		created(w, load.Answer(body, 1))
	}))
	defer server.Close()
	burst := load.Burst{Requests: 2, Extra: load.OneString(1000), Beside: load.OneString(10), Keyless: true}
	result, err := burst.Run(t.Context(), server.Listener.Addr().String())
	if err != nil || result.Keys != 2+small.Load() {
		t.Errorf("got %+v, %v after %d small requests", result, err, small.Load())
	}
}

func TestAWrongResponseFailsTheBurst(t *testing.T) {
	for name, c := range map[string]struct {
		padding string
		lost    int // bytes of the body that the handler misses
		keyed   bool
		says    string
	}{
		"nothing wrong":               {padding: "   "},
		"short padding":               {padding: "  ", says: "2 bytes of padding"},
		"changed padding":             {padding: " x ", says: "not all spaces"},
		"a cut body":                  {padding: "   ", lost: 1, says: "another body"},
		"middleware that is not used": {padding: "   ", keyed: true, says: "another body"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			w.Header().Set(load.Checksum, fmt.Sprint(crc32.ChecksumIEEE(body[:len(body)-c.lost])))
			created(w, append(load.Answer(bytes.TrimSpace(body), 1), c.padding...))
		}))
		burst := load.Burst{Requests: 3, Extra: load.OneString(100), Padding: 3, Keyless: !c.keyed}
		_, err := burst.Run(t.Context(), server.Listener.Addr().String())
		server.Close()
		if (err == nil) != (c.says == "") || err != nil && !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s gave %v, want %q", name, err, c.says)
		}
	}
}
