package core_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
	"github.com/idemkit/idemkit/core/steptest"
	"github.com/idemkit/idemkit/internal/ownertoken"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// step is work that is one step.
func step(name string, fn work) work {
	return func(ctx context.Context) (string, error) {
		return core.Step(ctx, name, func(ctx context.Context, _ string) (string, error) { return fn(ctx) })
	}
}

// then is work that does each part in turn, until one fails.
func then(parts ...work) work {
	return func(ctx context.Context) (result string, err error) {
		for _, part := range parts {
			if result, err = part(ctx); err != nil {
				break
			}
		}
		return result, err
	}
}

func (s setup) writing(ctx context.Context) (string, error) {
	s.write(ctx)
	return "written", nil
}

// downstreamKey returns the key of a step, and leaves the call abandoned.
func (s setup) downstreamKey(call core.Call, name string) (key string) {
	s.Helper()
	_, err := core.Do(s.Context(), s.engine, call, func(ctx context.Context) (int, error) {
		return core.Step(ctx, name, func(_ context.Context, k string) (int, error) {
			key = k
			return 0, errWork
		})
	})
	is(s, err, errWork)
	return key
}

// noted passes on each claim, so that a test can take it away.
type noted struct {
	core.StepStore
	last *core.Claim
}

func (n noted) Claim(ctx context.Context, c core.Claim) (core.Record, error) {
	*n.last = c
	return n.StepStore.Claim(ctx, c)
}

var uuid = regexp.MustCompile(`^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`)

func TestSteps(t *testing.T) {
	allSetups.run(t, map[string]func(setup){
		"every attempt sees the decoded result, and one runs": func(s setup) {
			type charge struct {
				ID     string
				hidden int
			}
			runs := 0
			for range 2 {
				s.fails(errWork, "k", func(ctx context.Context) (string, error) {
					got, err := core.Step(ctx, "é\x00'", func(context.Context, string) (charge, error) {
						runs++
						return charge{"ch_é", 1}, nil
					})
					testdb.Must(s, err)
					equal(s, "the result", got, charge{ID: "ch_é"})
					return "", errWork
				})
			}
			equal(s, "runs", runs, 1)
		},
		"an error is returned as it is, and not stored": func(s setup) {
			_, err := s.do("k", step("a", failing))
			equal(s, "the error", err, errWork)
			s.gives("second", "k", step("a", returning("second")))
		},
		"the downstream key is the same on each attempt, and otherwise new": func(s setup) {
			first := s.downstreamKey(s.call("k"), "a")
			equal(s, "the next attempt's", s.downstreamKey(s.call("k"), "a"), first)
			keys := map[string]bool{first: true}
			brief := s.with(func(c *core.Config) { c.Policy.Retention = time.Millisecond })
			keys[s.downstreamKey(s.call("k"), "b")] = true
			keys[s.downstreamKey(s.call("other"), "a")] = true
			keys[s.downstreamKey(core.Call{Scope: s.Name() + "2", Key: "k"}, "a")] = true
			keys[brief.downstreamKey(s.call("expires"), "a")] = true
			time.Sleep(5 * time.Millisecond)
			keys[brief.downstreamKey(s.call("expires"), "a")] = true
			equal(s, "different keys", len(keys), 6)
			for key := range keys {
				equal(s, key+" is a UUID", uuid.MatchString(key), true)
			}
		},
		"a step's writes commit with it, whatever becomes of the attempt": func(s setup) {
			s.fails(errWork, "k", then(step("a", s.writing), step("b", then(s.writing, failing))))
			s.holds(1)
			panics(s, func() {
				_, _ = s.do("k", step("b", then(s.writing, func(context.Context) (string, error) { panic("on purpose") })))
			})
			s.holds(1)
			s.gives("written", "k", then(step("a", s.never), step("b", s.writing), s.writing))
			s.holds(3)
		},
		"a step with no transaction holds up nobody": func(s setup) {
			const many = 20 // more than PostgreSQL's pool
			var calls errgroup.Group
			inside, leave := make(chan struct{}), make(chan struct{})
			for i := range many {
				calls.Go(func() error {
					_, err := s.do(fmt.Sprint(i), then(step("reserve", s.writing), step("charge", func(context.Context) (string, error) {
						inside <- struct{}{}
						<-leave
						return "", nil
					})))
					return err
				})
			}
			for range many {
				<-inside
			}
			s.gives("written", "meanwhile", s.writing)
			close(leave)
			testdb.Must(s, calls.Wait())
			s.holds(many + 1)
		},
		"once a step has begun only the same call resumes": func(s setup) {
			s.downstreamKey(s.call("k"), "a")
			s.fails(errWork, "k", failing) // which begins none, and must not free the key
			_, err := core.Do(s.Context(), s.engine, core.Call{Scope: s.Name(), Key: "k", Input: []byte("other")}, s.never)
			is(s, err, core.ErrReused)
			s.with(func(c *core.Config) { c.RefuseAbandoned = true }).fails(core.ErrOutcomeUnknown, "k", s.never)
			s.gives("done", "k", returning("done"))
		},
		"steps run side by side": func(s setup) {
			all := func(fn work) work {
				return func(ctx context.Context) (string, error) {
					var steps errgroup.Group
					for i := range 10 {
						steps.Go(func() error {
							_, err := step(fmt.Sprint(i), fn)(ctx)
							return err
						})
					}
					return "all", steps.Wait()
				}
			}
			s.fails(errWork, "k", then(all(s.writing), failing))
			s.gives("all", "k", all(s.never))
			s.holds(10)
		},
		"an owner that lost its claim starts no step and stores none": func(s setup) {
			var claim core.Claim
			store := s.config.Store.(core.StepStore)
			old := s.with(func(c *core.Config) { c.Store, c.Atomic = noted{store, &claim}, false })
			lose := func(ctx context.Context) (string, error) {
				ownertoken.Retire(claim.Owner) // as the heir's process would see it
				lapsed, heir := claim, claim
				lapsed.Lease, heir.Lease, heir.Owner, heir.Replaces = 0, 0, 2, claim.Owner
				testdb.Must(s, store.Renew(ctx, lapsed))
				testdb.Expect(s, store, heir, core.Claimed)
				return "old", nil
			}
			old.fails(core.ErrClaimLost, "between", then(step("a", returning("a")), lose, step("b", s.never)))
			old.fails(core.ErrUnavailable, "before", then(lose, step("a", s.never)))
			old.fails(core.ErrClaimLost, "during", step("a", lose))
			s.gives("new", "during", step("a", returning("new")))
		},
		"a misuse names its fix, and runs nothing": func(s setup) {
			for says, misuse := range map[string]work{
				"a name of its own":   then(step("a", returning("")), step("a", s.never)),
				"inside another step": step("a", step("b", s.never)),
				"1 to 255":            step(strings.Repeat("é", 256), s.never),
				"name of 1 to":        step("", s.never),
			} {
				_, err := s.do(says, misuse)
				testdb.Names(s, err, says)
			}
			s.gives("fits", "longest", step(strings.Repeat("é", 255), returning("fits")))
			_, err := step("a", s.never)(s.Context())
			is(s, err, core.ErrNoRequest)
		},
		"a result that cannot be stored rolls its step back": func(s setup) {
			small := s.with(func(c *core.Config) { c.MaxResponseBytes = 10 })
			_, err := small.do("k", step("a", then(s.writing, returning("123456789"))))
			testdb.Names(s, err, "MaxResponseBytes")
			_, err = core.Do(s.Context(), s.engine, s.call("k"), func(ctx context.Context) (float64, error) {
				return core.Step(ctx, "a", func(ctx context.Context, _ string) (float64, error) {
					s.write(ctx)
					return math.NaN(), nil
				})
			})
			testdb.Names(s, err, "does not encode")
			s.holds(0)
			small.gives("12345678", "k", step("a", returning("12345678")))
		},
		"a stored result that no longer decodes does not run again": func(s setup) {
			s.fails(errWork, "k", then(step("a", returning("text")), failing))
			_, err := core.Do(s.Context(), s.engine, s.call("k"), func(ctx context.Context) (int, error) {
				return core.Step(ctx, "a", func(context.Context, string) (int, error) {
					s.Error("it ran")
					return 0, nil
				})
			})
			testdb.Names(s, err, "no longer decodes")
		},
		"steps expire with their key": func(s setup) {
			s.with(func(c *core.Config) { c.Policy.Retention = time.Millisecond }).fails(errWork, "k", then(step("a", returning("old")), failing))
			time.Sleep(5 * time.Millisecond)
			s.fails(errWork, "k", then(step("b", returning("")), failing))
			s.gives("new", "k", step("a", returning("new")))
		},
		"a test can stop an attempt after a step": func(s setup) {
			_, err := core.Do(steptest.StopAfter(s.Context(), "a"), s.engine, s.call("k"), func(ctx context.Context) (string, error) {
				for _, next := range []work{step("a", s.writing), step("b", s.never)} { // It even ignores the errors.
					_, err := next(ctx)
					is(s, err, steptest.ErrStopped)
				}
				return s.writing(ctx)
			})
			testdb.Must(s, err)
			s.holds(1)
			s.gives("resumed", "k", then(step("a", s.never), step("b", returning("resumed"))))
		},
	})
}

func TestStepsAndTheRequestsOwnTransactionExcludeEachOther(t *testing.T) {
	atomicSetups.run(t, map[string]func(setup){
		"no step starts once it is open": func(s setup) {
			_, err := s.do("k", then(s.writing, step("a", s.never)))
			testdb.Names(s, err, "before core.Tx")
		},
		"it does not begin in a step": func(s setup) {
			_, err := s.do("k", func(outer context.Context) (string, error) {
				return step("a", func(context.Context) (string, error) {
					_, err := core.Tx(outer)
					return "", err
				})(outer)
			})
			testdb.Names(s, err, "the context that the step was given")
		},
	})
}

func TestAnOperatorsChangesTakeTheStepsAlong(t *testing.T) {
	sqlSetups.run(t, map[string]func(setup){
		"a release starts afresh": func(s setup) {
			s.fails(errWork, "k", then(step("a", returning("old")), failing))
			first := s.downstreamKey(s.call("k"), "b")
			shown, err := s.sql.Admin().StepKey(s.Context(), s.call("k").ID(), "b")
			testdb.Must(s, err)
			equal(s, "the operator's key", shown, first)
			testdb.Must(s, s.sql.Admin().Release(s.Context(), s.call("k").ID(), false))
			equal(s, "the key is the old one", s.downstreamKey(s.call("k"), "b") == first, false)
			s.gives("new", "k", step("a", returning("new")))
		},
		"after a purge nothing resumes, whatever the input": func(s setup) {
			s.fails(errWork, "abandoned", then(step("a", returning("")), failing))
			s.gives("result", "done", returning("result"))
			_, err := s.sql.Admin().Purge(s.Context(), core.HashScope(s.Name()))
			testdb.Must(s, err)
			s.fails(core.ErrResultGone, "abandoned", s.never)
			_, err = core.Do(s.Context(), s.engine, core.Call{Scope: s.Name(), Key: "done", Input: []byte("other")}, s.never)
			is(s, err, core.ErrResultGone)
		},
	})
}

func TestAnAttemptHasAThousandSteps(t *testing.T) {
	s := setup{T: t}.with(func(*core.Config) {})
	var steps []work
	for i := range 1000 {
		steps = append(steps, step(fmt.Sprint(i), returning("last")))
	}
	_, err := s.do("k", then(then(steps...), step("one more", s.never)))
	testdb.Names(t, err, "at most 1000 steps")
	s.gives("last", "k", then(steps...))
}

func TestAStoreWithoutStepsIsToldWhatItLacks(t *testing.T) {
	s := setup{T: t}.with(func(c *core.Config) { c.Store = struct{ core.Store }{memstore.New()} })
	_, err := s.do("k", step("a", s.never))
	testdb.Names(t, err, "core.StepStore")
	s.gives("free", "k", func(ctx context.Context) (string, error) {
		if core.Rerun(ctx) {
			return "", errors.New("the key was left abandoned")
		}
		return "free", nil
	})
}
