package main

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/idemkit/idemkit/benchmarks/internal/load"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
)

// A caller sends one request with no socket. An empty key means none.
type caller func(key string, body []byte) (status int)

// BenchmarkRequest measures the engine and an adapter, over the in-memory store.
// What the middleware costs is a row less the same router's "bare".
func BenchmarkRequest(b *testing.B) {
	for _, router := range []struct {
		name   string
		caller func(*contender) caller
	}{
		{"fiber", callFiber},
		{"gin", func(c *contender) caller { return callHTTP(c.onGin()) }},
		{"echo", func(c *contender) caller { return callHTTP(c.onEcho()) }},
	} {
		for _, kind := range []string{"bare", "no-key", "new-key", "replay"} {
			b.Run(router.name+"/"+kind, func(b *testing.B) { measure(b, router.caller, kind) })
		}
	}
}

func measure(b *testing.B, newCaller func(*contender) caller, kind string) {
	c, request, key := new(contender), load.NewRequest(), ""
	if kind != "bare" {
		var err error
		if c.engine, err = core.New(core.Config{Store: memstore.New()}); err != nil {
			b.Fatal(err)
		}
	}
	if kind == "replay" {
		key = string(request.Key())
	}
	call := newCaller(c)
	b.ReportAllocs()
	for b.Loop() {
		if kind == "new-key" {
			request.Rekey()
			key = string(request.Key())
		}
		if status := call(key, request.Body()); status != http.StatusCreated {
			b.Fatalf("got status %d", status)
		}
	}
	want := uint64(b.N)
	if kind == "replay" {
		want = 1
	}
	if runs := c.runs.Load(); runs != want {
		b.Fatalf("the handler ran %d times, want %d", runs, want)
	}
}

func callFiber(c *contender) caller {
	handler, ctx := c.onFiber().Handler(), new(fasthttp.RequestCtx)
	ctx.Init(new(fasthttp.Request), nil, nil)
	ctx.Request.SetRequestURI(load.Path)
	ctx.Request.Header.SetMethod(http.MethodPost)
	ctx.Request.Header.SetContentType(jsonType)
	ctx.Request.Header.Set("Authorization", load.Authorization)
	return func(key string, body []byte) int {
		if key != "" {
			ctx.Request.Header.Set(keyHeader, key)
		}
		ctx.Request.SetBodyRaw(body)
		ctx.Request.Header.SetContentLength(len(body))
		ctx.Response.Reset()
		ctx.ResetUserValues()
		handler(ctx)
		return ctx.Response.StatusCode()
	}
}

func callHTTP(handler http.Handler) caller {
	blank := httptest.NewRequest(http.MethodPost, load.Path, nil)
	blank.Header.Set("Content-Type", jsonType)
	blank.Header.Set("Authorization", load.Authorization)
	return func(key string, body []byte) int {
		r, w := *blank, httptest.NewRecorder()
		if key != "" {
			r.Header.Set(keyHeader, key)
		}
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		handler.ServeHTTP(w, &r)
		return w.Code
	}
}
