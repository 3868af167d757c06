package adaptertest

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	keyHeader    = "Idempotency-Key"
	replayHeader = "Idempotent-Replayed"
)

// Request is a request to send. Its methods return changed copies.
type Request struct {
	method, target, body string
	header               http.Header
	chunked              bool
}

// Post is a keyed JSON request from one caller.
var Post = Request{method: "POST", target: "/things", body: `{"a":1}`, header: http.Header{
	keyHeader: {"k"}, "Authorization": {"Bearer alice"}, "Content-Type": {"application/json"},
}}

// Method sets the method.
func (r Request) Method(method string) Request { r.method = method; return r }

// To sets the path and query.
func (r Request) To(target string) Request { r.target = target; return r }

// Chunked sends the body without a length.
func (r Request) Chunked() Request { r.chunked = true; return r }

// Key sets the lines of the key's header.
func (r Request) Key(lines ...string) Request { return r.With(keyHeader, lines...) }

// Body sets the body and its type.
func (r Request) Body(contentType, body string) Request {
	r.body = body
	return r.With("Content-Type", contentType)
}

// JSON sets a JSON body.
func (r Request) JSON(body string) Request { return r.Body("application/json", body) }

// With sets the lines of a header. None removes it.
func (r Request) With(name string, lines ...string) Request {
	r.header = maps.Clone(r.header)
	r.header[name] = lines
	return r
}

// Answer is a response, read to its end.
type Answer struct {
	Status  int
	Header  http.Header
	Body    string
	Trailer http.Header
	// Err is why there was no response, or why its body broke off.
	Err error

	t *testing.T
}

// Do sends r. It is safe on any goroutine: the checks report a failure.
func (s *Site) Do(r Request) Answer { return s.send(s.t.Context(), r, strings.NewReader(r.body)) }

func (s *Site) send(ctx context.Context, r Request, body io.Reader) Answer {
	req, err := http.NewRequestWithContext(ctx, r.method, "http://"+s.addr+r.target, body)
	if err != nil {
		return Answer{Err: err, t: s.t}
	}
	req.Header = r.header.Clone()
	if r.chunked {
		req.ContentLength = -1
	}
	return s.read(s.client.Do(req))
}

func (s *Site) read(response *http.Response, err error) Answer {
	if err != nil {
		return Answer{Err: err, t: s.t}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return Answer{response.StatusCode, response.Header, string(body), response.Trailer, err, s.t}
}

// Go sends r in the background.
func (s *Site) Go(r Request) <-chan Answer {
	answer := make(chan Answer, 1)
	go func() { answer <- s.Do(r) }()
	return answer
}

// retryWhile repeats r while it is refused with the given code. It is for what only the
// passing of time changes, such as a lease.
func (s *Site) retryWhile(r Request, code string) Answer {
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		if a := s.Do(r); !strings.Contains(a.Body, code) || time.Now().After(deadline) {
			return a
		}
	}
}

// Replays sends r twice, and checks that the handler's one run gave both answers.
func (s *Site) Replays(r Request, status int) Answer {
	s.t.Helper()
	runs := int(s.runs.Load())
	first := s.Do(r).Fresh(status)
	s.Do(r).Replays(first)
	s.Ran(runs + 1)
	return first
}

// Reruns sends r twice, and checks that the handler ran for each.
func (s *Site) Reruns(r Request, status int) Answer {
	s.t.Helper()
	runs := int(s.runs.Load())
	s.Do(r).Fresh(status)
	second := s.Do(r).Fresh(status)
	s.Ran(runs + 2)
	return second
}

// Dial writes text to a new connection, for what a client would not send.
func (s *Site) Dial(text string) *net.TCPConn {
	conn, err := net.Dial("tcp", s.addr)
	must(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	must(s.t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = io.WriteString(conn, text)
	must(s.t, err)
	return conn.(*net.TCPConn)
}

// Read reads the answer on a connection from [Site.Dial].
func (s *Site) Read(conn net.Conn) Answer {
	return s.read(http.ReadResponse(bufio.NewReader(conn), nil))
}

// Head returns the start of a raw POST by the caller of [Post].
func Head(target string, lines ...string) string {
	return "POST " + target + " HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer alice\r\n" + strings.Join(lines, "\r\n") + "\r\n\r\n"
}

func (a Answer) is(status int, replayed string) Answer {
	a.t.Helper()
	if a.Err != nil || a.Status != status || strings.Join(a.Header[replayHeader], ",") != replayed {
		a.t.Fatalf("want status %d with %s %q, got error %v and\n%.1000s", status, replayHeader, replayed, a.Err, a)
	}
	return a
}

// Fresh checks the status of an answer that is no replay.
func (a Answer) Fresh(status int) Answer {
	a.t.Helper()
	return a.is(status, "")
}

// Replayed checks the status of a replay.
func (a Answer) Replayed(status int) Answer {
	a.t.Helper()
	return a.is(status, "true")
}

// Replays checks that a is a replay with the status, headers and body of first.
func (a Answer) Replays(first Answer) Answer {
	a.t.Helper()
	a.Replayed(first.Status)
	if got, want := a.without(replayHeader).String(), first.without("Set-Cookie").String(); got != want {
		a.t.Fatalf("the replay is\n%.1000s\nbut the first answer was\n%.1000s", got, want)
	}
	return a
}

// Refused checks that a is one of our own answers, in either preset format.
func (a Answer) Refused(status int, code string) Answer {
	a.t.Helper()
	a.Fresh(status)
	var body struct {
		Code  string
		Error struct{ Code string }
	}
	must(a.t, json.Unmarshal([]byte(a.Body), &body))
	Equal(a.t, "code", body.Code+body.Error.Code, code)
	return a
}

// Says checks the body.
func (a Answer) Says(body string) Answer {
	a.t.Helper()
	Equal(a.t, "body", a.Body, body)
	return a
}

// Has checks every line of a header, in order.
func (a Answer) Has(name string, lines ...string) Answer {
	a.t.Helper()
	if got := a.Header.Values(name); !slices.Equal(got, lines) {
		a.t.Fatalf("%s: got %q, want %q", name, got, lines)
	}
	return a
}

func (a Answer) without(names ...string) Answer {
	a.Header = a.Header.Clone()
	for _, name := range names {
		a.Header.Del(name)
	}
	return a
}

// String leaves out the headers that are the server's own business.
func (a Answer) String() string {
	var header strings.Builder
	_ = a.without("Date", "Content-Length").Header.Write(&header)
	return fmt.Sprintf("%d\n%s\n%s", a.Status, &header, a.Body)
}
