package adaptertest

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/idemkit/idemkit/core"
)

var afterCommitCases = []testCase{
	{"AfterCommit follows a success, before its response, and nothing else", func(r *rig) {
		var ran atomic.Int64
		var ledger Ledger
		rows := 0
		s := r.serve(core.Config{Atomic: true, MaxResponseBytes: 10}, func(c Call) {
			if c.Header("X-Write") != "" {
				must(r.T, Insert(c.Native()))
			}
			core.AfterCommit(c.Native(), func(context.Context) {
				ledger.Holds(rows)
				ran.Add(1)
			})
			switch c.Header("X-Then") {
			case "fail":
				c.Fail(422)
			case "panic":
				panic("on purpose")
			case "discard":
				core.Discard(c.Native())
			case "nothing":
			default:
				sized(c)
			}
		})
		ledger = NewLedger(s, r.store)
		for _, write := range []string{"", "1"} {
			for _, keyed := range []bool{true, false} {
				for i, c := range []struct {
					request Request
					runs    int64
				}{
					{Post, 1}, {asking(303), 1}, {Post.With("X-Then", "nothing"), 1}, {asking(404), 0}, {asking(500), 0},
					{Post.With("X-Then", "fail"), 0}, {Post.With("X-Then", "panic"), 0}, {Post.With("X-Then", "discard"), 0},
				} {
					request := c.request.With("X-Write", write).Key()
					if keyed {
						request = request.Key(fmt.Sprint("key", write, i))
					}
					if write != "" {
						rows += int(c.runs)
					}
					s.Do(request)
					Equal(r.T, fmt.Sprintf("runs in case %d (write %q, keyed %v)", i, write, keyed), ran.Swap(0), c.runs)
				}
			}
		}
		s.Do(Post.Key("key10")).Replayed(201)
		s.Do(Post.With("X-Write", "1").With("X-Size", "11")).Refused(500, core.CodeResponseTooLarge)
		Equal(r.T, "runs for a replay and a rollback", ran.Load(), 0)
	}},
	{"AfterCommit follows a response that has streamed", func(r *rig) {
		ran := make(chan struct{}, 1)
		s := r.serve(core.Config{Atomic: true, MaxResponseBytes: 10}, func(c Call) {
			core.AfterCommit(c.Native(), func(context.Context) { ran <- struct{}{} })
			sized(c)
		})
		for _, request := range []Request{Post, Post.Key(), Post.Key().With("X-Stream", "1")} {
			s.Do(request.With("X-Size", "100")).Fresh(201).Says(pattern(100))
			Receive(r.T, ran)
		}
	}},
}
