package exampletest

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"
)

// LossyProxy returns the URL of a proxy to p. Whenever p has answered it asks
// drop, from one goroutine at a time, whether to cut the connection instead.
func (p *Process) LossyProxy(t *testing.T, drop func() bool) string {
	t.Helper()
	target, err := url.Parse(p.URL)
	if err != nil {
		t.Fatal(err)
	}
	var mu sync.Mutex
	transport := &http.Transport{MaxIdleConnsPerHost: 128}
	server := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Transport: transport,
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		ModifyResponse: func(*http.Response) error {
			mu.Lock()
			defer mu.Unlock()
			if drop() {
				return errors.New("dropped")
			}
			return nil
		},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	})
	// Otherwise net/http would resend by itself, and hide the client's own retries.
	server.Config.SetKeepAlivesEnabled(false)
	server.Start()
	t.Cleanup(transport.CloseIdleConnections)
	t.Cleanup(server.Close)
	return server.URL
}
