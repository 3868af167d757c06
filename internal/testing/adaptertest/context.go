package adaptertest

import (
	"context"
	"fmt"

	"github.com/idemkit/idemkit/core"
)

type contextKey string

var contextCases = []testCase{
	{"the handler has its key and outer values", func(r *rig) {
		s := r.serve(core.Config{}, func(c Call) {
			c.Reply(201, fmt.Sprintf("%s,%s,%v", core.Key(c.Context()), core.Key(c.Native()), c.Context().Value(contextKey("outer"))))
		}, Layer{Func: func(c Call, next func()) {
			c.SetContext(context.WithValue(c.Context(), contextKey("outer"), "kept"))
			next()
		}})
		s.Do(Post.Key(`"a b"`)).Says("a b,a b,kept")
		s.Do(Post.Key()).Says(",,kept") // on the same connection, so on the same pooled context
	}},
	{"outer middleware and Observe learn the outcome", func(r *rig) {
		results := make(chan core.Event, 1)
		s := r.serve(core.Config{}, func(c Call) { c.Fail(Failure(askedStatus(c))) }, Layer{Func: func(c Call, next func()) {
			if c.Header("X-Watch") != "" || r.router.Name == "http" {
				c.SetContext(core.Watch(c.Context()))
			}
			next()
			event, _ := core.Result(c.Native())
			results <- event
		}})
		for _, step := range []struct {
			request Request
			want    core.Event
		}{
			{asking(422), core.Event{Outcome: core.Ran, Key: "k422", Status: 422, HandlerErr: Failure(422)}},
			{asking(422).With("X-Watch", "1"), core.Event{Outcome: core.Replayed, Key: "k422", Status: 422}},
			{asking(422).JSON("2"), core.Event{Outcome: core.Reused, Key: "k422", Status: 422, Code: codeReused}},
			{asking(500), core.Event{Outcome: core.Freed, Key: "k500", Status: 500, HandlerErr: Failure(500)}},
			{Post.Key(""), core.Event{Outcome: core.Refused, Status: 400, Code: "invalid_parameter"}},
		} {
			s.Do(step.request)
			got := Receive(r.T, results)
			Equal(r.T, "the observed event", s.Event(step.want.Outcome), got)
			Equal(r.T, "store time was spent", got.StoreTime > 0, got.Key != "")
			if got.StoreTime = 0; r.router.Name == "http" { // whose handlers return no error
				step.want.HandlerErr = nil
			}
			if step.want.Key != "" {
				step.want.Scope = core.HashScope("Bearer alice")
			}
			Equal(r.T, "the result", got, step.want)
		}
		s.Do(asking(422).Key())
		Equal(r.T, "the result with no key", Receive(r.T, results), core.Event{})
		Equal(r.T, "events with no key", len(s.events), 0)
	}},
	{"Result is false for a request that an atomic engine let pass", func(r *rig) {
		reported := make(chan bool, 1)
		s := r.serve(core.Config{Atomic: true}, numbered(), Layer{Func: func(c Call, next func()) {
			c.SetContext(core.Watch(c.Context()))
			next()
			_, ok := core.Result(c.Context())
			reported <- ok
		}})
		s.Do(Post.Method("GET").Key()).Fresh(201)
		Equal(r.T, "Result", Receive(r.T, reported), false)
	}},
	{"outer middleware keeps its cancellation and sees inner values", func(r *rig) {
		if r.router.Name == "http" {
			r.Skip("on plain net/http a context travels inwards alone")
		}
		seen := make(chan string, 1)
		s := r.serve(core.Config{}, func(c Call) {
			c.SetContext(context.WithValue(c.Context(), contextKey("inner"), "kept"))
			c.Reply(201, "done")
		}, Layer{Func: func(c Call, next func()) {
			ctx, cancel := context.WithCancel(c.Context())
			c.SetContext(ctx)
			next()
			before := c.Context().Err()
			cancel()
			seen <- fmt.Sprintf("%v,%v,%v", before, c.Context().Err(), c.Context().Value(contextKey("inner")))
		}})
		s.Do(Post).Fresh(201)
		Equal(r.T, "the outer context", Receive(r.T, seen), "<nil>,context canceled,kept")
	}},
}
