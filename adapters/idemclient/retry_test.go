package idemclient_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/idemkit/idemkit/adapters/idemclient"
)

type roundTrip func(*http.Request) (*http.Response, error)

func (f roundTrip) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// stuck gives every attempt the same answer. Status zero is a network error.
type stuck struct {
	status       int
	header, body string

	requests []*http.Request
	times    []time.Time
}

func (s *stuck) RoundTrip(r *http.Request) (*http.Response, error) {
	s.requests, s.times = append(s.requests, r), append(s.times, time.Now())
	if s.status == 0 {
		return nil, io.ErrUnexpectedEOF
	}
	w := httptest.NewRecorder()
	if name, value, ok := strings.Cut(s.header, ": "); ok {
		w.Header().Set(name, value)
	}
	w.WriteHeader(s.status)
	_, _ = w.WriteString(s.body)
	return w.Result(), nil
}

func (s *stuck) send(options idemclient.Options, r *http.Request) (*http.Response, error) {
	options.Transport = s
	return idemclient.New(options).RoundTrip(r)
}

func write(ctx context.Context, body io.Reader) *http.Request {
	return httptest.NewRequestWithContext(ctx, http.MethodPost, "http://api.test/", body)
}

// onFakeClock runs a subtest in which waits take no time. It starts at 2000-01-01 00:00 UTC.
func onFakeClock(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// draftConflict is "still running" from a server that follows the IETF draft and no more.
const draftConflict = `{"type":"https://api.test/idempotency","title":"The first request has not ended"}`

func TestWhatIsRetried(t *testing.T) {
	const running = `{"code":"idempotency_key_in_use"}`
	for _, c := range []struct {
		name     string
		answer   stuck
		attempts int
	}{
		{"a network error", stuck{}, 12},
		{"a gateway's 502", stuck{status: 502, body: "<html>"}, 12},
		{"still running, whatever else the body has", stuck{status: 409, body: `{"error":"Conflict","code":"idempotency_key_in_progress"}`}, 12},
		{"a 408", stuck{status: 408}, 12},
		{"a 425", stuck{status: 425}, 12},
		{"a 400 when Stripe's header says yes", stuck{status: 400, header: "Stripe-Should-Retry: true"}, 12},
		{"a 409 when Stripe's header says yes", stuck{status: 409, header: "Stripe-Should-Retry: true", body: `{"error":{"code":"lock_timeout"}}`}, 12},
		{"a handler's 500", stuck{status: 500, body: `{"code":"database_down"}`}, 12},
		{"not a success, whatever Stripe's header says", stuck{status: 200, header: "Stripe-Should-Retry: true"}, 1},
		{"not a 501", stuck{status: 501}, 1},
		{"not a 505", stuck{status: 505}, 1},
		{"not a response too large to store", stuck{status: 500, body: `{"code":"idempotency_response_too_large"}`}, 1},
		{"not a misconfigured server", stuck{status: 500, body: `{"error":{"code":"idempotency_misconfigured"}}`}, 1},
		{"not a commit that a constraint rejects", stuck{status: 500, body: `{"code":"idempotency_commit_rejected"}`}, 1},
		{"not a 409 with no code", stuck{status: 409, body: draftConflict}, 1},
		{"not a 400", stuck{status: 400, body: running}, 1},
		{"not a 409 that only mentions the code", stuck{status: 409, body: `{"detail":"idempotency_key_in_use"}`}, 1},
		{"not an unknown outcome", stuck{status: 409, body: `{"code":"idempotency_outcome_unknown"}`}, 1},
		{"not a replayed 409", stuck{status: 409, header: "Idempotent-Replayed: true", body: running}, 1},
		{"not a replayed 500", stuck{status: 500, header: "Idempotent-Replayed: true"}, 1},
		{"not when Stripe's header says no", stuck{status: 503, header: "Stripe-Should-Retry: false"}, 1},
		{"not when asked to wait an hour", stuck{status: 429, header: "Retry-After: 3600"}, 1},
		{"not when asked to wait for ever", stuck{status: 429, header: "Retry-After: 99999999999999999999"}, 1},
	} {
		onFakeClock(t, c.name, func(t *testing.T) {
			response, err := c.answer.send(idemclient.Options{}, write(t.Context(), nil))
			if len(c.answer.requests) != c.attempts || (err != nil) != (c.answer.status == 0) {
				t.Fatalf("got %v after %d attempts, want %d", err, len(c.answer.requests), c.attempts)
			}
			if err == nil {
				if body, _ := io.ReadAll(response.Body); string(body) != c.answer.body {
					t.Errorf("the caller reads %q", body)
				}
			}
		})
	}
}

func TestRetryPlainConflictCoversOnlyAWritesConflictWithNoCode(t *testing.T) {
	for _, c := range []struct {
		name, method string
		answer       stuck
		attempts     int
	}{
		{"the draft's", "POST", stuck{status: 409, body: draftConflict}, 12},
		{"one with no body", "POST", stuck{status: 409}, 12},
		{"not one with another code", "POST", stuck{status: 409, body: `{"code":"idempotency_key_reused"}`}, 1},
		{"not a replayed one", "POST", stuck{status: 409, header: "Idempotent-Replayed: true"}, 1},
		{"not one for a request with no key", "PUT", stuck{status: 409, body: draftConflict}, 1},
	} {
		onFakeClock(t, c.name, func(t *testing.T) {
			_, err := c.answer.send(idemclient.Options{RetryPlainConflict: true}, httptest.NewRequest(c.method, "http://api.test/", nil))
			if err != nil || len(c.answer.requests) != c.attempts {
				t.Errorf("got %v after %d attempts, want %d", err, len(c.answer.requests), c.attempts)
			}
		})
	}
}

func TestMethods(t *testing.T) {
	onlyPost := []string{"post"}
	for _, c := range []struct {
		method   string
		methods  []string
		keyed    bool
		attempts int
	}{
		{"POST", nil, true, 2}, {"PATCH", nil, true, 2}, {"DELETE", nil, true, 2},
		{"GET", nil, false, 2}, {"PUT", nil, false, 2}, {"LOCK", nil, false, 1},
		{"POST", onlyPost, true, 2}, {"PATCH", onlyPost, false, 1},
	} {
		onFakeClock(t, c.method, func(t *testing.T) {
			s := stuck{status: 503}
			_, err := s.send(idemclient.Options{Header: "request-id", Methods: c.methods, MaxAttempts: 2}, httptest.NewRequest(c.method, "http://api.test/", nil))
			if keyed := s.requests[0].Header.Get("Request-Id") != ""; err != nil || keyed != c.keyed || len(s.requests) != c.attempts {
				t.Errorf("got %v, keyed %t, after %d attempts", err, keyed, len(s.requests))
			}
		})
	}
}

func TestWaits(t *testing.T) {
	for _, c := range []struct {
		name, retryAfter string
		// asked is what the header adds to the first wait, and to the later ones.
		asked [2]time.Duration
	}{
		{"double up to the most", "", [2]time.Duration{}},
		{"follow Retry-After in seconds", "30", [2]time.Duration{30 * time.Second, 30 * time.Second}},
		{"follow Retry-After as a date", "Sat, 01 Jan 2000 00:00:30 GMT", [2]time.Duration{30 * time.Second, 0}},
		{"ignore a negative Retry-After", "-5", [2]time.Duration{}},
	} {
		onFakeClock(t, c.name, func(t *testing.T) {
			s := stuck{status: 409, header: "Retry-After: " + c.retryAfter, body: `{"code":"idempotency_key_in_use"}`}
			if _, err := s.send(idemclient.Options{MinWait: time.Second, MaxWait: 5 * time.Second}, write(t.Context(), nil)); err != nil {
				t.Fatal(err)
			}
			distinct := map[time.Duration]bool{}
			for i := range 11 {
				wait, most := s.times[i+1].Sub(s.times[i])-c.asked[min(i, 1)], min(time.Second<<i, 5*time.Second)
				if distinct[wait] = true; wait < most/2 || wait > most {
					t.Errorf("backoff %d is %v, want from %v to %v", i+1, wait, most/2, most)
				}
			}
			if len(distinct) <= 4 {
				t.Errorf("there is no jitter in %v", distinct)
			}
		})
	}
}

func TestTheContext(t *testing.T) {
	onFakeClock(t, "a wait past its deadline is not begun", func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 15*time.Second)
		defer cancel()
		s := stuck{status: 429, header: "Retry-After: 10"}
		if response, err := s.send(idemclient.Options{}, write(ctx, nil)); err != nil || response.StatusCode != 429 || len(s.requests) != 2 {
			t.Errorf("got %v after %d attempts", err, len(s.requests))
		}
	})
	for name, body := range map[string]func() io.Reader{
		"cancelling it ends a wait":                     func() io.Reader { return nil },
		"cancelling it ends the read of a stalled body": func() io.Reader { r, _ := io.Pipe(); return r },
	} {
		onFakeClock(t, name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			start := time.Now()
			time.AfterFunc(time.Second, cancel)
			s := stuck{status: 429, header: "Retry-After: 10"}
			if _, err := s.send(idemclient.Options{}, write(ctx, body())); !errors.Is(err, context.Canceled) || time.Since(start) != time.Second {
				t.Errorf("got %v after %v", err, time.Since(start))
			}
		})
	}
}

type closeCounter struct {
	io.Reader
	closes int
}

func (c *closeCounter) Close() error { c.closes++; return nil }

func TestTheCallersRequestIsOnlyReadAndClosed(t *testing.T) {
	for name, getBody := range map[string]func() (io.ReadCloser, error){
		"without GetBody": nil,
		"with GetBody":    func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader("tea")), nil },
	} {
		onFakeClock(t, name, func(t *testing.T) {
			body, s := &closeCounter{Reader: strings.NewReader("tea")}, stuck{status: 503}
			request := write(t.Context(), body)
			request.GetBody, request.ContentLength = getBody, 3
			response, err := s.send(idemclient.Options{}, request)
			if err != nil || len(request.Header) != 0 || request.Body != body || body.closes != 1 {
				t.Fatalf("got %v, with headers %v and %d closes", err, request.Header, body.closes)
			}
			key := response.Request.Header.Get("Idempotency-Key")
			for _, r := range s.requests {
				if sent, _ := io.ReadAll(r.Body); string(sent) != "tea" || r.ContentLength != 3 || key == "" || r.Header.Get("Idempotency-Key") != key {
					t.Errorf("an attempt has %q, length %d and %v; want key %q", sent, r.ContentLength, r.Header, key)
				}
			}
		})
	}
}

func TestAPartialBodyIsNeverSent(t *testing.T) {
	for cause, body := range map[string]io.Reader{
		"disk fault":         iotest.ErrReader(errors.New("disk fault")),
		"ContentLength is 3": strings.NewReader("t"),
	} {
		s, request := stuck{status: 201}, write(t.Context(), body)
		request.GetBody, request.ContentLength = nil, 3
		if _, err := s.send(idemclient.Options{}, request); err == nil || !strings.Contains(err.Error(), cause) || len(s.requests) > 0 {
			t.Errorf("got %v after %d attempts, want %q", err, len(s.requests), cause)
		}
	}
}

func TestAStreamIsNotHeldBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events, _ := io.Pipe() // reading it would deadlock the bubble
		streaming := roundTrip(func(*http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: 200, Header: http.Header{"Content-Type": {"text/event-stream"}}, ContentLength: -1, Body: events}, nil
		})
		response, err := idemclient.New(idemclient.Options{Transport: streaming}).RoundTrip(write(t.Context(), nil))
		if err != nil || response.Body != events {
			t.Errorf("got %+v, %v", response, err)
		}
	})
}
