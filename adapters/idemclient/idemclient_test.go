package idemclient_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemkit/idemkit/adapters/idemclient"
	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
)

// api is a real server under one policy, and a client for it.
type api struct {
	*testing.T
	policy core.Policy
	url    string
	client *http.Client

	attempts, runs atomic.Int64
	// handler is inside the middleware and proxy outside. Each is told its count so far.
	handler func(run int64, w http.ResponseWriter, r *http.Request)
	proxy   func(attempt int64, w http.ResponseWriter, r *http.Request, next http.Handler)
}

func echo(_ int64, w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusCreated)
	_, _ = io.Copy(w, r.Body)
}

func newAPI(t *testing.T, policy core.Policy) *api {
	engine, err := core.New(core.Config{Store: memstore.New(), Policy: policy})
	if err != nil {
		t.Fatal(err)
	}
	a := &api{T: t, policy: policy, handler: echo}
	a.proxy = func(_ int64, w http.ResponseWriter, r *http.Request, next http.Handler) { next.ServeHTTP(w, r) }
	inner := idemhttp.New(engine, idemhttp.Options{Scope: func(*http.Request) string { return "public" }})(
		http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { a.handler(a.runs.Add(1), w, r) }))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a.proxy(a.attempts.Add(1), w, r, inner)
	}))
	t.Cleanup(server.Close)
	// On a reused connection net/http resends by itself, which would hide a missing retry.
	a.url, a.client = server.URL, &http.Client{Transport: idemclient.New(idemclient.Options{
		Transport: &http.Transport{DisableKeepAlives: true}, MinWait: time.Millisecond, MaxWait: 4 * time.Millisecond,
	})}
	return a
}

// post wants a status, and a body that contains says. An empty key is left to the client.
func (a *api) post(key, body string, status int, says string) {
	a.Helper()
	request, _ := http.NewRequest(http.MethodPost, a.url, io.MultiReader(strings.NewReader(body))) // readable only once
	if key != "" {
		request.Header.Set("Idempotency-Key", key)
	}
	response, err := a.client.Do(request)
	if err != nil {
		a.Error(err)
		return
	}
	defer response.Body.Close()
	if got, err := io.ReadAll(response.Body); err != nil || response.StatusCode != status || !strings.Contains(string(got), says) {
		a.Errorf("got %d %.200q (%v), want %d with %.200q", response.StatusCode, got, err, status, says)
	}
}

func (a *api) took(attempts, runs int64) {
	a.Helper()
	if a.attempts.Load() != attempts || a.runs.Load() != runs {
		a.Errorf("it took %d attempts and %d runs, want %d and %d", a.attempts.Load(), a.runs.Load(), attempts, runs)
	}
}

// drop lets the write happen, and loses its response.
func drop(r *http.Request, next http.Handler) {
	next.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

var underEveryPreset = map[string]func(*api){
	"a lost response is asked for again": func(a *api) {
		a.proxy = func(attempt int64, w http.ResponseWriter, r *http.Request, next http.Handler) {
			if attempt <= 2 {
				drop(r, next)
			}
			next.ServeHTTP(w, r)
		}
		a.post("", "tea", 201, "tea")
		a.took(3, 1)
	},
	"so is one that breaks off": func(a *api) {
		a.proxy = func(attempt int64, w http.ResponseWriter, r *http.Request, next http.Handler) {
			if attempt == 1 {
				w.Header().Set("Content-Type", "application/json")
				fmt.Fprint(w, "t")
				w.(http.Flusher).Flush()
				drop(r, next)
			}
			next.ServeHTTP(w, r)
		}
		a.post("", "tea", 201, "tea")
		a.took(2, 1)
	},
	"equal writes each get a key, and happen once though responses are lost": func(a *api) {
		var seen sync.Map
		a.proxy = func(_ int64, w http.ResponseWriter, r *http.Request, next http.Handler) {
			if _, again := seen.LoadOrStore(r.Header.Get("Idempotency-Key"), true); !again {
				drop(r, next)
			}
			next.ServeHTTP(w, r)
		}
		var writers sync.WaitGroup
		for range 30 {
			writers.Go(func() { a.post("", "tea", 201, "tea") })
		}
		writers.Wait()
		a.took(60, 30)
	},
	"a large response arrives whole": func(a *api) {
		body := strings.Repeat("0123456789", 200_000)
		a.post("", body, 201, body)
	},
	"still running is retried until the answer comes": func(a *api) {
		started, refused, first := make(chan struct{}), make(chan struct{}), make(chan struct{})
		a.handler = func(run int64, w http.ResponseWriter, r *http.Request) {
			close(started)
			<-refused
			echo(run, w, r)
		}
		a.proxy = func(attempt int64, w http.ResponseWriter, r *http.Request, next http.Handler) {
			if attempt > 2 {
				<-first
			}
			next.ServeHTTP(w, r)
			if attempt == 2 {
				close(refused)
			}
		}
		go func() {
			defer close(first)
			a.post("job-1", "tea", 201, "tea")
		}()
		<-started
		a.post("job-1", "tea", 201, "tea")
		<-first
		a.took(3, 1)
	},
	"reused is final": func(a *api) {
		a.post("job-1", "tea", 201, "tea")
		a.post("job-1", "jam", a.policy.Reused.Status, "idempotency_key_reused")
		a.took(2, 1)
	},
	"a handler's own 409 is final": func(a *api) {
		a.handler = func(_ int64, w http.ResponseWriter, _ *http.Request) {
			http.Error(w, `{"code":"duplicate_phone"}`, http.StatusConflict)
		}
		a.post("", "tea", 409, "duplicate_phone")
		a.took(1, 1)
	},
	"a 429 is retried, and the last one returned": func(a *api) {
		a.handler = func(run int64, w http.ResponseWriter, _ *http.Request) {
			http.Error(w, fmt.Sprint("refusal ", run), http.StatusTooManyRequests)
		}
		a.post("", "tea", 429, "refusal 12")
		a.took(12, 12)
	},
	"a 500 is retried until it proves to be stored": func(a *api) {
		a.handler = func(run int64, w http.ResponseWriter, r *http.Request) {
			if run == 1 {
				http.Error(w, "fault", http.StatusInternalServerError)
				return
			}
			echo(run, w, r)
		}
		if a.policy.ShouldStore(500) {
			a.post("", "tea", 500, "fault")
			a.took(2, 1)
		} else {
			a.post("", "tea", 201, "tea")
			a.took(2, 2)
		}
	},
	"a write that ran before a redirect is not repeated after it": func(a *api) {
		a.proxy = func(attempt int64, w http.ResponseWriter, r *http.Request, next http.Handler) {
			switch attempt {
			case 1:
				drop(r, next)
			case 2, 3:
				http.Redirect(w, r, a.url, http.StatusTemporaryRedirect)
			default:
				next.ServeHTTP(w, r)
			}
		}
		response, err := a.client.Post(a.url, "text/plain", strings.NewReader("tea"))
		if err != nil {
			a.Fatal(err)
		}
		defer response.Body.Close()
		if response.Header.Get("Idempotent-Replayed") != "true" {
			a.Errorf("got %d %v, want a replay", response.StatusCode, response.Header)
		}
		a.took(4, 1)
	},
}

func TestAgainstARealServer(t *testing.T) {
	for preset, policy := range map[string]core.Policy{"IETF": core.IETF(), "QX": core.QX(), "Rumo": core.Rumo(), "Stripe": core.Stripe()} {
		for name, test := range underEveryPreset {
			t.Run(preset+"/"+name, func(t *testing.T) {
				t.Parallel()
				test(newAPI(t, policy))
			})
		}
	}
}

func TestABadCertificateIsNotRetried(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	attempts := 0
	counting := roundTrip(func(r *http.Request) (*http.Response, error) {
		attempts++
		return new(http.Transport).RoundTrip(r)
	})
	client := http.Client{Transport: idemclient.New(idemclient.Options{Transport: counting, MaxWait: 1})}
	_, err := client.Post(server.URL, "", nil)
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); !ok || attempts != 1 || strings.Count(err.Error(), server.URL) != 1 {
		t.Errorf("got %v after %d attempts", err, attempts)
	}
}
