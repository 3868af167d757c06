package core_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemkit/idemkit/core"
)

// crowd is requests that stay in the middle of their comparison until leave.
type crowd struct {
	engine    *core.Engine
	comparing atomic.Int64
	leave     func()
}

// newCrowd sends n bodies of this size, and returns once none of them can go on.
func newCrowd(t *testing.T, n, size int) *crowd {
	c, released := new(crowd), make(chan struct{})
	c.engine = newEngine(t, core.Config{Policy: core.Policy{Normalize: func(compared *core.Compared) {
		if compared.Path == "/crowd" {
			c.comparing.Add(1)
			<-released
		}
	}}})
	var requests sync.WaitGroup
	body := strings.Repeat("x", size)
	for i := range n {
		request := withKey(fmt.Sprint("crowd-", i))
		request.target, request.body = "/crowd", body
		requests.Go(func() {
			if got := request.to(c.engine); got.Outcome != core.Ran {
				t.Errorf("a request that waited its turn got %d %s", got.Status, got.body)
			}
		})
	}
	synctest.Wait()
	c.leave = func() {
		close(released)
		requests.Wait()
	}
	return c
}

// timedExchange is a request whose context can end.
type timedExchange struct {
	exchange
	ctx context.Context
}

func (x *timedExchange) Context() context.Context { return x.ctx }

func sendWithin(patience time.Duration, engine *core.Engine, size int) answer {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	x := &timedExchange{exchange{sent: sent{body: strings.Repeat("x", size)}}, ctx}
	engine.Machine().Serve(x)
	x.answer.Event, _ = core.Result(x.attached)
	return x.answer
}

func TestABodyDoesNotWaitBehindMuchLargerOnes(t *testing.T) {
	for _, c := range []struct{ crowd, ofSize, atOnce, size int }{
		{crowd: 2, ofSize: 32 << 20, atOnce: 1, size: 100_000},
		{crowd: 3, ofSize: 12 << 20, atOnce: 2, size: 2 << 20},
		{crowd: 5, ofSize: 4 << 20, atOnce: 4, size: 100_000},
		{crowd: 9, ofSize: 1 << 20, atOnce: 8, size: 1000},
	} {
		t.Run(fmt.Sprint(c.size, " beside ", c.ofSize), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				crowd := newCrowd(t, c.crowd, c.ofSize)
				defer crowd.leave()
				if got := crowd.comparing.Load(); got != int64(c.atOnce) {
					t.Errorf("%d large bodies are in memory, want %d", got, c.atOnce)
				}
				sendWithin(time.Hour, crowd.engine, c.size).is(t, core.Ran)
			})
		})
	}
}

func TestTheWaitToCompareEndsWithTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		crowd := newCrowd(t, 8, 1<<20)
		got := sendWithin(time.Minute, crowd.engine, 1<<20)
		crowd.leave()
		if got.ran || got.Status != 503 || got.header.Get("Retry-After") == "" || !errors.Is(got.Err, context.DeadlineExceeded) {
			t.Errorf("got %d %s with the error %v, and ran %t", got.Status, got.body, got.Err, got.ran)
		}
		// The key is still free, and with room to compare not even an ended context matters.
		sendWithin(0, crowd.engine, 1<<20).is(t, core.Ran)
	})
}
