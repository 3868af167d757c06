package adaptertest

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

var machineCases = []testCase{
	{"a burst of duplicates runs once", func(r *rig) {
		g := r.gate()
		s := r.serve(core.Config{}, g.before(numbered()))
		answers := make(chan Answer, 50)
		for range cap(answers) {
			go func() { answers <- s.Do(Post) }()
		}
		for range cap(answers) - 1 {
			Receive(r.T, answers).Refused(409, codeRunning)
		}
		g.open()
		Receive(r.T, answers).Fresh(201)
		s.Ran(1)
	}},
	{"an expired key is free", func(r *rig) {
		s := r.serve(core.Config{Policy: core.Policy{Retention: 20 * time.Millisecond}}, numbered())
		s.Do(Post).Fresh(201)
		s.retryWhile(Post.JSON("2"), codeReused).Fresh(201)
		s.Ran(2)
	}},
	{"a slow handler keeps its lease", func(r *rig) {
		renewed, g := make(chan struct{}, 1000), r.gate()
		store := hooked{Store: r.store, renew: func(*core.Claim, []byte) error {
			renewed <- struct{}{}
			return nil
		}}
		s := r.serve(core.Config{Store: store, Lease: 60 * time.Millisecond}, g.before(numbered()))
		running := s.Go(Post)
		for range 5 { // past the first lease
			Receive(r.T, renewed)
		}
		s.Do(Post).Refused(409, codeRunning)
		g.open()
		first := Receive(r.T, running).Fresh(201)
		s.Do(Post).Replays(first)
	}},
	{"a stalled owner cannot harm the new one", func(r *rig) {
		g := r.gate()
		old := r.serve(core.Config{Store: stalled(r.store)}, g.before(func(c Call) { c.Reply(201, "old") }))
		running := old.Go(Post)
		g.await()
		s := r.serve(core.Config{RerunAbandoned: true}, numbered())
		first := s.retryWhile(Post, codeRunning).Fresh(201)
		g.open()
		Receive(r.T, running).Fresh(201).Says("old")
		old.Event(core.SaveFailed)
		s.Do(Post).Replays(first)
	}},
	{"no byte goes out before the save", func(r *rig) {
		for i, limit := range []int64{0, 10} { // within the cap, and past it
			g := r.gate()
			store := hooked{Store: r.store, save: func(*core.Claim, []byte) error {
				g.pass()
				return nil
			}}
			body := strings.Repeat("x", 1<<16)
			s := r.serve(core.Config{Store: store, MaxResponseBytes: limit}, func(c Call) { c.Stream(201, strings.NewReader(body)) })
			conn := s.Dial(Head("/things", fmt.Sprint("Idempotency-Key: ", i), "Content-Length: 0"))
			g.await()
			must(r.T, conn.SetReadDeadline(time.Now().Add(20*time.Millisecond)))
			n, _ := conn.Read(make([]byte, 1))
			Equal(r.T, "bytes before the save", n, 0)
			must(r.T, conn.SetReadDeadline(time.Now().Add(patience)))
			g.open()
			s.Read(conn).Fresh(201).Says(body)
		}
	}},
	{"a hang-up cancels nothing", hangUp},
	{"a panic frees the key and reaches recovery", func(r *rig) {
		s := r.serve(core.Config{}, func(c Call) {
			c.AddHeader("Location", "/things/1")
			c.Reply(201, "half")
			if c.Header("X-Panic") != "" {
				panic("on purpose")
			}
		}, Layer{Func: func(c Call, next func()) {
			c.AddHeader("X-Outer", "kept")
			next()
		}})
		failed := s.Do(Post.With("X-Panic", "1")).Fresh(500).Has("Location").Has("X-Outer", "kept")
		Equal(r.T, "the handler's body leaked", strings.Contains(failed.Body, "half"), false)
		s.Event(core.Freed)
		s.Replays(Post, 201)
	}},
	{"Goexit frees the key", func(r *rig) {
		var exited atomic.Bool
		s := r.serve(core.Config{}, func(c Call) {
			if !exited.Swap(true) {
				runtime.Goexit()
			}
			c.Reply(201, "done")
		})
		s.Dial(Head("/things", "Idempotency-Key: k", "Content-Length: 0")) // no server answers after Goexit
		s.Event(core.Freed)
		s.Replays(Post, 201)
	}},
	{"a failed save holds the key until it lands", func(r *rig) {
		var down atomic.Bool
		down.Store(true)
		s := r.serve(core.Config{Store: hooked{Store: r.store, save: failWhile(&down)}}, numbered())
		first := s.Do(Post).Fresh(201)
		s.Event(core.SaveFailed)
		s.Do(Post).Refused(409, codeRunning)
		down.Store(false)
		s.retryWhile(Post, codeRunning).Replays(first)
		s.Ran(1)
	}},
	{"a waiting duplicate gets a replay", func(r *rig) {
		_, first, second := wait(r, Post, Post)
		second.Replays(first)
	}},
	{"a waiting duplicate is compared", func(r *rig) {
		_, _, second := wait(r, Post, Post.JSON("2"))
		second.Refused(422, codeReused)
	}},
	{"a waiting duplicate runs if the key is freed", func(r *rig) {
		s, _, second := wait(r, Post.With("X-Status", "500"), Post)
		second.Fresh(201)
		s.Ran(2)
	}},
	{"a wait ends at its limit or with its client", func(r *rig) {
		g := r.gate()
		s := r.serve(core.Config{Wait: 10 * time.Millisecond}, g.before(numbered()))
		running := s.Go(Post)
		g.await()
		s.Do(Post).Refused(409, codeRunning)

		if r.router.NetHTTP { // fiber never notices that a client has left
			store, claims := countClaims(r.store)
			patient := r.serve(core.Config{Store: store, Wait: time.Hour}, numbered())
			conn := patient.Dial(Head("/things", "Idempotency-Key: k", "Content-Length: 0"))
			Receive(r.T, claims)
			must(r.T, conn.Close())
			patient.Event(core.StillRunning)
		}
		g.open()
		Receive(r.T, running).Fresh(201)
	}},
}

func hangUp(r *rig) {
	g, outer := r.gate(), make(chan context.Context, 2)
	s := r.serve(core.Config{}, func(c Call) {
		g.pass()
		c.Reply(201, fmt.Sprint(c.Context().Err()))
	}, Layer{Func: func(c Call, next func()) {
		outer <- c.Context()
		next()
	}})
	ctx, leave := context.WithCancel(r.Context())
	defer leave()
	left := make(chan Answer, 1)
	go func() { left <- s.send(ctx, Post, strings.NewReader(Post.body)) }()
	g.await()
	leave()
	Receive(r.T, left)
	if r.router.NetHTTP { // fiber never notices
		Receive(r.T, Receive(r.T, outer).Done())
	}
	g.open()
	s.Event(core.Ran)
	s.Do(Post).Replayed(201).Says("<nil>")
	s.Ran(1)
}

func countClaims(store testdb.Store) (hooked, <-chan struct{}) {
	claims := make(chan struct{}, 1000)
	return hooked{Store: store, claim: func(*core.Claim, []byte) error {
		claims <- struct{}{}
		return nil
	}}, claims
}

// wait lets a end only once b is waiting for it.
func wait(r *rig, a, b Request) (s *Site, first, second Answer) {
	g := r.gate()
	store, claims := countClaims(r.store)
	s = r.serve(core.Config{Store: store, Wait: patience}, g.before(numbered()))
	running := s.Go(a)
	g.await()
	waiting := s.Go(b)
	for range 3 { // a's claim, b's, and b's second
		Receive(r.T, claims)
	}
	g.open()
	return s, Receive(r.T, running), Receive(r.T, waiting)
}
