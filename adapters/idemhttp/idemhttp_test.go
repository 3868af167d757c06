package idemhttp_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/adaptertest"
)

// The shared suite runs in internal/testing/adaptertest/routers. These tests
// are of net/http's own idioms, and so of the recorder that gin and echo use too.

var post = adaptertest.Post

func wrap(s *adaptertest.Site, h http.HandlerFunc) http.Handler {
	return idemhttp.New(s.Engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.Count()
		h(w, r)
	}))
}

func serve(t *testing.T, config core.Config, h http.HandlerFunc) *adaptertest.Site {
	s := adaptertest.NewSite(t, config)
	s.Listen(adaptertest.HTTP(wrap(s, h)))
	return s
}

func TestNewNeedsAScope(t *testing.T) {
	adaptertest.NeedsScope(t, func(e *core.Engine) { idemhttp.New(e, idemhttp.Options{}) })
}

func TestNoWritePathEscapes(t *testing.T) {
	file := adaptertest.File(t, "done")
	for name, h := range map[string]http.HandlerFunc{
		"file": func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, file) },
		"early hints": func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusEarlyHints)
			fmt.Fprint(w, "done")
		},
		"late status and header": func(w http.ResponseWriter, _ *http.Request) {
			w.(http.Flusher).Flush()
			w.Header().Set("X-Late", "1")
			w.WriteHeader(http.StatusTeapot)
			fmt.Fprint(w, "done")
		},
		"trailer": trailer,
		"hijack": func(w http.ResponseWriter, _ *http.Request) {
			if _, _, err := http.NewResponseController(w).Hijack(); errors.Is(err, http.ErrNotSupported) {
				fmt.Fprint(w, "done")
			}
		},
		"controller": func(w http.ResponseWriter, _ *http.Request) {
			c, soon := http.NewResponseController(w), time.Now().Add(time.Minute)
			if errors.Join(c.SetReadDeadline(soon), c.SetWriteDeadline(soon), c.EnableFullDuplex()) == nil {
				fmt.Fprint(w, "done")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			serve(t, core.Config{}, h).Replays(post, 200).Says("done").Has("X-Late").Has("Trailer")
		})
	}
}

func trailer(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Trailer", "X-Late")
	fmt.Fprint(w, "done")
	w.Header().Set("X-Late", "1")
}

func TestAnInvalidStatusIsNotStored(t *testing.T) {
	s := serve(t, core.Config{}, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(42) })
	adaptertest.Equal(t, "the server hung up", s.Do(post).Err != nil, true)
	s.Event(core.Freed)
}

func TestAnAtomicEngineLetsAKeylessRequestUpgradeAndSendTrailers(t *testing.T) {
	s := serve(t, core.Config{Atomic: true}, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/trailer" {
			trailer(w, r)
			return
		}
		w.WriteHeader(http.StatusSwitchingProtocols)
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			fmt.Fprint(conn, "raw")
			conn.Close()
		}
	})
	for path, end := range map[string]string{"/upgrade": "\r\n\r\nraw", "/trailer": "0\r\nX-Late: 1\r\n\r\n"} {
		text, _ := io.ReadAll(s.Dial(adaptertest.Head(path, "Connection: close")))
		if !strings.HasPrefix(string(text), "HTTP/1.1 ") || !strings.HasSuffix(string(text), end) {
			t.Errorf("%s: got %q", path, text)
		}
	}
}

func TestABadKeyCostsNoUpload(t *testing.T) {
	s := serve(t, core.Config{}, nil)
	s.Read(s.Dial(adaptertest.Head("/", "Idempotency-Key:", "Expect: 100-continue", "Content-Length: 9"))).Refused(400, "invalid_parameter")
}

func TestAnOuterBodyLimitGives413(t *testing.T) {
	s := adaptertest.NewSite(t, core.Config{})
	s.Listen(adaptertest.HTTP(http.MaxBytesHandler(wrap(s, nil), 2)))
	s.Do(post).Refused(413, "idempotency_request_too_large")
}

func TestTheServerRemovesTheFilesOfAForm(t *testing.T) {
	dir, parsed := t.TempDir(), make(chan int, 1)
	files := func() int {
		entries, _ := os.ReadDir(dir)
		return len(entries)
	}
	s := serve(t, core.Config{}, func(_ http.ResponseWriter, r *http.Request) {
		_ = r.ParseMultipartForm(0)
		parsed <- files()
	})
	t.Setenv("TMPDIR", dir)
	s.Do(post.Body("multipart/form-data; boundary=b", "--b\r\nContent-Disposition: form-data; name=f; filename=f\r\n\r\n1\r\n--b--\r\n")).Fresh(200)
	adaptertest.Equal(t, "files in the handler", <-parsed, 1)
	s.Do(post.Key("")) // on the same connection, so after the server has tidied up
	adaptertest.Equal(t, "files afterwards", files(), 0)
}

func TestAMountedMuxKeepsItsPatternAndItsMisses(t *testing.T) {
	s := adaptertest.NewSite(t, core.Config{})
	api, mux := http.NewServeMux(), http.NewServeMux()
	mux.Handle("/api/", http.StripPrefix("/api", api))
	mux.HandleFunc("POST /things/{id}", http.NotFound)
	h := wrap(s, mux.ServeHTTP)
	s.Listen(adaptertest.HTTP(h))
	s.Reruns(post.To("/api/nowhere"), 404)
	s.Replays(post.To("/things/1"), 404)

	r := httptest.NewRequest(http.MethodPost, "/things/2", nil)
	r.Header = http.Header{"Idempotency-Key": {"k"}, "Authorization": {"bob"}}
	h.ServeHTTP(httptest.NewRecorder(), r)
	adaptertest.Equal(t, "the pattern that outer middleware sees", r.Pattern, "POST /things/{id}")
}

func TestAMuxsOwnRedirectLeavesTheKeyForItsTarget(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /things/", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusCreated) })
	for _, untidy := range []string{"/things", "/a/../things/"} {
		s := serve(t, core.Config{}, mux.ServeHTTP)
		s.Reruns(post.To(untidy), 307)
		s.Replays(post.To("/things/"), 201)
	}
}

func TestOuterMiddlewareSeesThePathValues(t *testing.T) {
	s, mux := adaptertest.NewSite(t, core.Config{}), http.NewServeMux()
	mux.HandleFunc("/things/{id}", func(http.ResponseWriter, *http.Request) {})
	protected, seen := idemhttp.New(s.Engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})(mux), make(chan string, 1)
	s.Listen(adaptertest.HTTP(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		protected.ServeHTTP(w, r)
		seen <- r.PathValue("id")
	})))
	for _, request := range []adaptertest.Request{adaptertest.Post, adaptertest.Post.Key()} {
		s.Do(request.To("/things/7")).Fresh(200)
		adaptertest.Equal(t, "the id", adaptertest.Receive(t, seen), "7")
	}
}
