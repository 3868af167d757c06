// Package adaptertest is the black-box suite that every adapter must pass, over
// real sockets, and the client that the adapters' own tests share.
package adaptertest

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// Run tests router. fresh returns an empty database.
// t must not be parallel, because some cases measure the heap and set TMPDIR.
func Run(t *testing.T, router Router, fresh func(testing.TB) testdb.Database) {
	for _, c := range slices.Concat(boundCases, uploadBoundCases, streamBoundCases) { // one at a time
		t.Run(c.name, func(t *testing.T) { c.run(&rig{T: t, router: router, store: fresh(t).Open(t)}) })
	}
	run := func(t *testing.T, c testCase, http2 bool) {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			c.run(&rig{T: t, router: router, store: fresh(t).Open(t), http2: http2})
		})
	}
	for _, c := range slices.Concat(policyCases, refusalCases, comparisonCases, machineCases, responseCases,
		middlewareCases, contextCases, atomicCases, uploadCases, afterCommitCases, timeoutCases, stepCases, crashCases, statusCases, streamCases) {
		run(t, c, false)
	}
	if router.NetHTTP {
		for _, c := range slices.Concat(responseCases, streamCases) {
			run(t, testCase{c.name + " on HTTP2", c.run}, true)
		}
		run(t, testCase{"a reset stream cancels nothing on HTTP2", hangUp}, true)
	}
}

type testCase struct {
	name string
	run  func(*rig)
}

// rig is one case on one router.
type rig struct {
	*testing.T
	router Router
	store  testdb.Store
	http2  bool
}

// serve starts handler behind the outer layers and the adapter.
func (r *rig) serve(config core.Config, handler Handler, outer ...Layer) *Site {
	return r.serveApp(config, App{Handler: handler, Layers: append(outer, Layer{})})
}

// serveApp starts app, with the site's engine in each layer that has no other job.
func (r *rig) serveApp(config core.Config, app App) *Site {
	config.Store = cmp.Or(config.Store, core.Store(r.store))
	s := NewSite(r.T, config)
	if r.http2 {
		protocols := new(http.Protocols)
		protocols.SetUnencryptedHTTP2(true) // and no other, so there is no falling back
		s.client.Transport.(*http.Transport).Protocols = protocols
	}
	for i, l := range app.Layers {
		if l.Func == nil && l.Engine == nil {
			app.Layers[i].Engine = s.Engine
		}
	}
	app.Status = s.Engine
	handler := app.Handler
	app.Handler = func(c Call) {
		s.Count()
		handler(c)
	}
	s.Listen(r.router.Build(app))
	return s
}

// numbered answers with the status that X-Status asks for, or 201, and a body
// that differs on every run.
func numbered() Handler {
	var (
		mu sync.Mutex
		n  int
	)
	return func(c Call) {
		mu.Lock()
		n++
		body := fmt.Sprint("run ", n)
		mu.Unlock()
		c.Reply(askedStatus(c), body)
	}
}

func askedStatus(c Call) int {
	status, _ := strconv.Atoi(c.Header("X-Status"))
	return cmp.Or(status, http.StatusCreated)
}

// asking is a request, under a key of its own, for a status.
func asking(status int) Request {
	return Post.Key(fmt.Sprint("k", status)).With("X-Status", strconv.Itoa(status))
}

// gate holds a goroutine at one point until the test lets it go.
type gate struct {
	t       *testing.T
	reached chan struct{}
	opened  context.Context
	open    context.CancelFunc
}

func (r *rig) gate() *gate {
	g := &gate{t: r.T, reached: make(chan struct{}, 64)}
	g.opened, g.open = context.WithCancel(r.Context())
	return g
}

func (g *gate) pass() {
	g.reached <- struct{}{}
	<-g.opened.Done()
}

func (g *gate) await() {
	g.t.Helper()
	Receive(g.t, g.reached)
}

func (g *gate) before(h Handler) Handler {
	return func(c Call) {
		g.pass()
		h(c)
	}
}

// hooked lets a case watch, alter or fail the calls to a store.
type hooked struct {
	testdb.Store
	claim, renew, save hook
}

type hook func(c *core.Claim, response []byte) error

func (h hook) call(c *core.Claim, response []byte) error {
	if h == nil {
		return nil
	}
	return h(c, response)
}

func (h hooked) Claim(ctx context.Context, c core.Claim) (core.Record, error) {
	if err := h.claim.call(&c, nil); err != nil {
		return core.Record{}, err
	}
	return h.Store.Claim(ctx, c)
}

func (h hooked) Renew(ctx context.Context, c core.Claim) error {
	if err := h.renew.call(&c, nil); err != nil {
		return err
	}
	return h.Store.Renew(ctx, c)
}

func (h hooked) Save(ctx context.Context, c core.Claim, response []byte) error {
	if err := h.save.call(&c, response); err != nil {
		return err
	}
	return h.Store.Save(ctx, c, response)
}
