package core_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

func TestAHalfDoneKey(t *testing.T) {
	allSetups.run(t, map[string]func(setup){
		"stores no 4xx of a retry that reaches no step": func(base setup) {
			s := shop{setup: base, world: &world{}}
			s.setup = s.with(s.listen)
			charge := step("charge", returning("paid"))
			s.answers(s.send("k", then(charge, failing), 503), 503, "")
			s.answers(s.send("k", failing, 422), 422, "")
			equal(s, "log lines", s.logged("level=ERROR", "before it reached", "key=k", "status=422"), 1)
			s.answers(s.send("k", step("charge", s.never), 0), 201, "paid")
			var halfDone []bool
			for _, e := range s.events {
				halfDone = append(halfDone, e.HalfDone)
			}
			equal(s, "outcomes", s.outcomes(false)+fmt.Sprint(halfDone), "freed freed taken_over[true true false]")
		},
		"stores the 4xx of a retry that reaches one": func(base setup) {
			s := base.shop()
			declined := then(step("charge", returning("declined")), failing)
			s.answers(s.send("k", declined, 503), 503, "")
			s.answers(s.send("k", declined, 402), 402, "")
			s.answers(s.send("k", s.never, 0), 402, "")
		},
	})
}

func TestAStepThatFailedRunsAgainWithItsKey(t *testing.T) {
	allSetups.run(t, map[string]func(setup){
		"in a loop, with or without a key": func(base setup) {
			s := base.shop()
			for _, key := range []string{"k", ""} {
				keys := map[string]int{}
				s.answers(s.send(key, func(ctx context.Context) (result string, err error) {
					for try := range 3 {
						result, err = core.Step(ctx, "charge", func(ctx context.Context, key string) (string, error) {
							keys[key]++
							s.write(ctx)
							if try < 2 {
								return "", errProvider
							}
							return "paid", nil
						})
					}
					testdb.Names(s, second(step("charge", s.never)(ctx)), "used the name already")
					return result, err
				}, 503), 201, "paid")
				equal(s, "downstream keys", len(keys), 1)
			}
			s.holds(2)
		},
	})
}

// exact decodes itself, with numbers of its own choosing.
type exact struct{ Value any }

func (e *exact) UnmarshalJSON([]byte) error { e.Value = json.Number("1"); return nil }

func TestAnIntegerInAnInterfaceKeepsItsDigits(t *testing.T) {
	const big = int64(1234567890123456789)
	type embedded struct{ Promoted any }
	type result struct {
		embedded
		Map     map[string]any
		Structs map[string]struct{ Any any }
		Pointer *[1]any
		Number  json.Number
		Exact   exact
	}
	value := result{
		embedded: embedded{1},
		Map:      map[string]any{"id": big, "small": 7, "float": 0.1234567890123456, "round": 1e18, "deep": []any{-big, 2, nil, "s"}},
		Structs:  map[string]struct{ Any any }{"a": {3}},
		Pointer:  &[1]any{4}, Number: "5",
	}
	check := func(t testing.TB, got result, err error) {
		testdb.Must(t, err)
		deep := got.Map["deep"].([]any)
		equal(t, "the numbers", [...]any{
			got.Map["id"], deep[0], got.Number, got.Exact.Value,
			got.Map["small"], got.Map["float"], got.Map["round"], deep[1], deep[2], got.Promoted, got.Structs["a"].Any, got.Pointer[0],
		}, [...]any{
			json.Number("1234567890123456789"), json.Number("-1234567890123456789"), json.Number("5"), json.Number("1"),
			7.0, 0.1234567890123456, 1e18, 2.0, nil, 1.0, 3.0, 4.0,
		})
	}
	allSetups.run(t, map[string]func(setup){
		"through a job's input, a step and a Do, first and replayed": func(s setup) {
			job := core.NewJob(s.engine, s.Name(), func(ctx context.Context, input result) (result, error) {
				return core.Step(ctx, "a", func(context.Context, string) (result, error) { return input, nil })
			})
			for range 2 {
				got, err := core.Do(s.Context(), s.engine, s.call("k"), func(ctx context.Context) (result, error) { return job.Run(ctx, value) })
				check(s, got, err)
			}
		},
	})
}
