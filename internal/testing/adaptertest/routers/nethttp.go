package routers

import (
	"compress/gzip"
	"context"
	"io"
	"mime/multipart"
	"net/http"
	"slices"
	"strings"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/internal/testing/adaptertest"
)

// HTTP is net/http's ServeMux.
var HTTP = ServeMux(func(l adaptertest.Layer, next http.Handler) http.Handler {
	skip := func(r *http.Request) bool { return r.URL.Path == l.SkipPath }
	return idemhttp.New(l.Engine, idemhttp.Options{Scope: idemhttp.ByAuthorization, Skip: skip})(next)
})

// ServeMux is [HTTP] with any adapter.
func ServeMux(adapter func(adaptertest.Layer, http.Handler) http.Handler) adaptertest.Router {
	return adaptertest.Router{Name: "http", NetHTTP: true, Build: func(app adaptertest.App) adaptertest.Server {
		mux := http.NewServeMux()
		routes("{rest...}", func(method, path string) {
			mux.HandleFunc(method+" "+path, func(w http.ResponseWriter, r *http.Request) { app.Handler(&httpCall{w: w, r: r}) })
		})
		if app.Status != nil {
			mux.Handle("/keys", idemhttp.Status(app.Status, idemhttp.Options{Scope: idemhttp.ByAuthorization}))
		}
		var h http.Handler = mux
		if app.TimeoutInside {
			h = http.TimeoutHandler(h, app.Timeout, "")
		}
		for _, l := range slices.Backward(app.Layers) {
			next := h
			if l.Engine != nil {
				h = adapter(l, next)
				continue
			}
			h = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				c := &httpCall{w: w, r: r}
				l.Func(c, func() { next.ServeHTTP(w, c.r) })
			})
		}
		return withOuter(app, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			defer func() {
				if recover() != nil {
					w.WriteHeader(http.StatusInternalServerError)
				}
			}()
			h.ServeHTTP(w, r)
		}))
	}}
}

// withOuter adds the timeout and the compression that net/http and gin do not ship.
func withOuter(app adaptertest.App, h http.Handler) adaptertest.Server {
	if app.Compress {
		h = compressing(h)
	}
	if app.Timeout > 0 && !app.TimeoutInside {
		h = http.TimeoutHandler(h, app.Timeout, "")
	}
	return adaptertest.HTTP(h)
}

func compressing(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Accept-Encoding") == "gzip" {
			w.Header().Set("Content-Encoding", "gzip")
			compressor := gzip.NewWriter(w)
			defer compressor.Close()
			w = gzipWriter{w, compressor}
		}
		next.ServeHTTP(w, r)
	})
}

// gzipWriter has no Unwrap, like that of gin-contrib/gzip.
type gzipWriter struct {
	http.ResponseWriter
	compressor *gzip.Writer
}

func (g gzipWriter) Write(p []byte) (int, error) { return g.compressor.Write(p) }

func (g gzipWriter) Flush() {
	_ = g.compressor.Flush()
	_ = http.NewResponseController(g.ResponseWriter).Flush()
}

type requestHolder interface {
	Request() *http.Request
	SetRequest(*http.Request)
}

// httpCall is a call on any router on net/http.
type httpCall struct {
	w http.ResponseWriter
	r *http.Request
	// router holds the current request, unless it is plain net/http.
	router requestHolder
	native context.Context
	err    error
}

func echoCall(w http.ResponseWriter, c requestHolder) *httpCall {
	return &httpCall{w: w, r: c.Request(), router: c}
}

func (c *httpCall) run(h adaptertest.Handler) error {
	h(c)
	return c.err
}

func (c *httpCall) Context() context.Context {
	if c.router != nil {
		return c.router.Request().Context()
	}
	return c.r.Context()
}

func (c *httpCall) Native() context.Context {
	if c.native != nil {
		return c.native
	}
	return c.Context()
}

func (c *httpCall) SetContext(ctx context.Context) {
	if c.r = c.r.WithContext(ctx); c.router != nil {
		c.router.SetRequest(c.r)
	}
}

func (c *httpCall) Header(name string) string    { return c.r.Header.Get(name) }
func (c *httpCall) Body() io.Reader              { return c.r.Body }
func (c *httpCall) AddHeader(name, value string) { c.w.Header().Add(name, value) }
func (c *httpCall) DelHeader(name string)        { c.w.Header().Del(name) }

func (c *httpCall) Form() (*multipart.Form, error) {
	err := c.r.ParseMultipartForm(32 << 20)
	return c.r.MultipartForm, err
}

func (c *httpCall) Reply(status int, body string) {
	c.w.WriteHeader(status)
	if body != "" {
		_, _ = io.WriteString(c.w, body)
	}
}

func (c *httpCall) Stream(status int, body io.Reader) {
	c.w.WriteHeader(status)
	_, _ = io.Copy(flushing{c.w}, body)
}

func (c *httpCall) Events(status int, write func(context.Context, adaptertest.Send)) {
	c.w.WriteHeader(status)
	write(c.Context(), func(event string) error {
		_, err := io.WriteString(flushing{c.w}, event)
		return err
	})
}

func (c *httpCall) Fail(f adaptertest.Failure) {
	if c.err = f; c.router == nil {
		render(c, f)
	}
}

func (c *httpCall) Return(err error) { c.err = err }

func (c *httpCall) StreamWithTrailer(status int, body, name, value string) {
	c.AddHeader("Trailer", name)
	c.Stream(status, strings.NewReader(body))
	c.AddHeader(name, value)
}

type flushing struct{ w http.ResponseWriter }

func (f flushing) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	if err == nil {
		err = http.NewResponseController(f.w).Flush()
	}
	return n, err
}
