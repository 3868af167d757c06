package adaptertest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// giveUp writes a row, and returns once its context has ended: with that error
// if X-Return is set, and otherwise in silence.
func giveUp(c Call) {
	ctx, returnsError := c.Context(), c.Header("X-Return") != ""
	_ = Insert(ctx) // It fails on an engine that is not atomic.
	if <-ctx.Done(); returnsError {
		c.Return(ctx.Err())
	}
}

const hasty = 100 * time.Millisecond

func givingUp(atomic bool) func(*rig) {
	return func(r *rig) {
		config := core.Config{Atomic: atomic, Policy: core.Stripe()} // which would store any status of a timeout
		s := r.serveApp(config, App{Timeout: hasty, Layers: []Layer{{}}, Handler: giveUp})
		bare := r.serveApp(config, App{Timeout: hasty, Handler: giveUp})
		ledger, retries := NewLedger(s, r.store), r.serve(config, reportRerun)
		want := bare.Do(Post.With("X-Return", "1"))
		Equal(r.T, "the timeout's own answer is a failure", want.Status >= 400, true)
		for _, request := range []Request{Post.JSON(""), Post.JSON("").Key("returned").With("X-Return", "1")} {
			s.Do(request).Fresh(want.Status)
			s.Event(core.Freed)
			retries.Do(request.JSON("2")).Refused(400, codeReused)
			if atomic {
				retries.Do(request).Fresh(201).Says("true")
			} else { // This policy runs nothing twice after a failure.
				retries.Do(request).Refused(409, core.CodeOutcomeUnknown)
			}
		}
		ledger.Holds(0)
	}
}

var timeoutCases = []testCase{
	{"a handler that outlasts an outer timeout is stored", func(r *rig) {
		s := r.serveApp(core.Config{}, App{Timeout: 20 * time.Millisecond, Layers: []Layer{{}}, Handler: func(c Call) {
			select {
			case <-c.Context().Done():
				c.Reply(201, c.Context().Err().Error())
			case <-r.Context().Done():
			}
		}})
		must(r.T, s.Do(Post.JSON("")).Err) // 503 or 201, as the router's timeout has it
		s.Event(core.Ran)
		r.serve(core.Config{}, numbered()).Do(Post.JSON("")).Replayed(201).Says("context deadline exceeded")
	}},
	{"a handler that gives up under an outer timeout stores nothing", givingUp(false)},
	{"a handler that gives up under an outer timeout commits nothing", givingUp(true)},
	{"a handler with no key that gives up commits nothing", func(r *rig) {
		ended := make(chan struct{}, 1)
		s := r.serveApp(core.Config{Atomic: true}, App{Timeout: hasty, Handler: giveUp, Layers: []Layer{{Func: func(_ Call, next func()) {
			next()
			ended <- struct{}{}
		}}, {}}})
		ledger := NewLedger(s, r.store)
		s.Do(Post.Key().JSON(""))
		Receive(r.T, ended)
		ledger.Holds(0)
	}},
	{"a timeout inside is never stored as a success", func(r *rig) {
		s := r.serveApp(core.Config{Atomic: true}, App{Timeout: hasty, TimeoutInside: true, Layers: []Layer{{}}, Handler: giveUp})
		ledger, retries := NewLedger(s, r.store), r.serve(core.Config{}, numbered())
		for _, request := range []Request{Post.JSON(""), Post.JSON("").Key("returned").With("X-Return", "1")} {
			Equal(r.T, "the answer is a failure", s.Do(request).Status >= 400, true)
			s.Event(core.Freed)
			if retry := retries.Do(request); r.router.Name != "fiber3" || retry.Status != 409 { // whose handler may still run
				retry.Fresh(201)
			}
		}
		ledger.Holds(0)
	}},
	{"a late answer is stored even if the handler replaced its context", func(r *rig) {
		s := r.serveApp(core.Config{}, App{Timeout: hasty, Layers: []Layer{{}}, Handler: func(c Call) {
			<-c.Context().Done()
			c.SetContext(context.Background())
			c.Reply(201, "late")
		}})
		s.Do(Post.JSON(""))
		s.Event(core.Ran)
		r.serve(core.Config{}, numbered()).Do(Post.JSON("")).Replayed(201).Says("late")
	}},
	{"a failure after an outer timeout does not hold the key", func(r *rig) {
		s := r.serveApp(core.Config{}, App{Timeout: hasty, Layers: []Layer{{}}, Handler: func(c Call) {
			<-c.Context().Done()
			if apart, ok := c.Native().(interface{ IsAbandoned() bool }); ok { // fiber v3's timeout has a goroutine of its own
				testdb.Eventually(r.T, "the timeout has answered", apart.IsAbandoned)
			}
			c.Fail(502)
		}})
		s.Do(Post.JSON(""))
		s.Event(core.Freed)
		r.serve(core.Config{}, numbered()).Do(Post.JSON("")).Fresh(201)
	}},
	{"a transaction that missed the request's deadline leaves no stored 500", func(r *rig) {
		config := core.Config{Atomic: true, Policy: core.Stripe()}
		s := r.serve(config, func(c Call) {
			<-c.Context().Done()
			for _, tx := range holdEveryTransaction(r) {
				defer tx.Rollback() //nolint:errcheck // It wrote nothing.
			}
			c.Reply(500, fmt.Sprint(Insert(c.Context())))
		}, Layer{Func: func(c Call, next func()) {
			ctx, cancel := context.WithTimeout(c.Context(), time.Millisecond)
			defer cancel()
			c.SetContext(ctx)
			next()
		}})
		s.Do(Post).Refused(503, core.CodeCommitFailed)
		r.serve(config, numbered()).Do(Post).Fresh(201)
	}},
	{"Tx waits no longer than its own context", func(r *rig) {
		claimed, writerHeld, waited := r.gate(), r.gate(), make(chan error, 1)
		s := r.serve(core.Config{Atomic: true}, claimed.before(func(c Call) {
			ctx, cancel := context.WithTimeout(c.Context(), time.Millisecond)
			defer cancel()
			_, err := core.Tx(ctx)
			waited <- err
			if writerHeld.pass(); Insert(c.Context()) == nil {
				c.Reply(201, "on the second try")
			}
		}))
		ledger, running := NewLedger(s, r.store), s.Go(Post)
		claimed.await()
		held := holdEveryTransaction(r)
		claimed.open()
		err := Receive(r.T, waited)
		Equal(r.T, "the error is the context's", errors.Is(err, context.DeadlineExceeded) && errors.Is(err, core.ErrBeginFailed), true)
		for _, tx := range held {
			must(r.T, tx.Rollback())
		}
		writerHeld.open()
		Receive(r.T, running).Fresh(201)
		ledger.Holds(1)
	}},
	{"the context ends with the handler where the router's would", func(r *rig) {
		kept := make(chan context.Context, 2)
		s := r.serve(core.Config{}, func(c Call) {
			if kept <- c.Context(); r.router.NetHTTP {
				_, _ = r.store.DB().BeginTx(c.Context(), nil) // and no rollback
			}
			c.Reply(201, "done")
		}, Layer{Func: func(c Call, next func()) {
			if !r.router.NetHTTP {
				c.SetContext(r.Context()) // one that could end, but is not the request's
			}
			next()
		}})
		for _, key := range []string{"first", "next"} {
			s.Replays(Post.Key(key), 201)
			Equal(r.T, "the context has ended", Receive(r.T, kept).Err() != nil, r.router.NetHTTP)
		}
	}},
	{"a policy that stores a 5xx runs nothing twice after a failure", func(r *rig) {
		config := core.Config{Policy: core.Stripe(), RefuseAbandoned: true, TxTimeout: hasty}
		s, ledger := r.serveAtomic(config, func(c Call) {
			if c.Header("X-Panic") != "" {
				panic("on purpose")
			}
			for Insert(c.Context()) == nil {
				time.Sleep(hasty / 4)
			}
			c.Reply(500, "too slow")
		})
		for status, request := range map[int]Request{500: Post.With("X-Panic", "1"), 503: Post.Key("slow")} {
			s.Do(request).Fresh(status)
			s.Do(request).Refused(409, core.CodeOutcomeUnknown)
		}
		s.Ran(2)
		ledger.Holds(0)
	}},
}

// holdEveryTransaction begins as many as the store allows at once.
func holdEveryTransaction(r *rig) []core.Transaction {
	held := []core.Transaction{testdb.Begin(r.T, r.store, time.Minute)}
	for range r.store.DB().Stats().MaxOpenConnections - 3 { // PostgreSQL keeps two connections back.
		held = append(held, testdb.Begin(r.T, r.store, time.Minute))
	}
	return held
}
