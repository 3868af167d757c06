package core_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
	"github.com/idemkit/idemkit/core/steptest"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// deploy starts a process of another build, which has no job yet.
func (s shop) deploy(build string, edits ...func(*core.Config)) shop {
	s.setup = s.with(func(c *core.Config) {
		c.Build = build
		for _, edit := range edits {
			edit(c)
		}
	})
	s.checkout = nil
	return s
}

// withJob gives a new process the shop's job, with other code.
func (s shop) withJob(code work) shop {
	s.checkout = core.NewJob(s.engine, s.Name(), func(ctx context.Context, _ string) (string, error) { return code(ctx) })
	return s
}

// charging is a step that charges for tea, and then fails while the provider is declining.
func (s shop) charging(name string) work {
	return func(ctx context.Context) (string, error) {
		return core.Step(ctx, name, func(_ context.Context, key string) (string, error) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.charges[key] = "tea"
			if s.declining.Load() {
				return "", errProvider
			}
			return "paid", nil
		})
	}
}

// leaveHalfDone makes a checkout of plain steps that is charged and then fails.
func (s shop) leaveHalfDone(key string) {
	s.Helper()
	s.declining.Store(true)
	defer s.declining.Store(false)
	s.fails(errProvider, key, then(reserve, s.charging("charge")))
}

func ignoringErrors(fn work) work {
	return func(ctx context.Context) (string, error) {
		_, _ = fn(ctx)
		return "all is well", nil
	}
}

var reserve = step("reserve", returning("held"))

func (s shop) parkedBecause(parts ...string) {
	s.Helper()
	job := s.owes("tea")
	equal(s, "parked", job.Parked, true)
	for _, part := range parts {
		testdb.Names(s, errors.New(job.Reason), part)
	}
}

func TestAJobThatMeetsAnotherBuild(t *testing.T) {
	allSetups.run(t, map[string]func(setup){
		"is parked if a step was renamed": func(base setup) {
			s := base.shop()
			s.leaveOwed("k", "tea")
			s = s.deploy("2")
			s = s.withJob(then(reserve, s.charging("pay"), s.writing))
			is(s, s.finishNow(), core.ErrOutcomeUnknown)
			s.fails(core.ErrOutcomeUnknown, "k", s.buying("tea"))
			s.parkedBecause(`step "charge"`, `step "pay"`)
			s.charged("tea")
			s.holds(0)
			equal(s, "log lines", s.logged("level=ERROR", "a job is parked", "charge", "pay", "key=k"), 1)
		},
		"is parked if a new step comes before those that began": func(base setup) {
			s := base.shop()
			s.leaveOwed("k", "tea")
			s = s.deploy("2").withJob(then(reserve, step("fraud", s.never), s.never))
			s.fails(core.ErrOutcomeUnknown, "k", s.buying("tea"))
			s.parkedBecause(`step "charge"`, `step "fraud"`)
		},
		"is parked if it would end without one, and its writes roll back": func(base setup) {
			s := base.shop()
			s.leaveOwed("k", "tea")
			s = s.deploy("2").withJob(then(reserve, s.writing, returning("refused")))
			is(s, s.finishNow(), core.ErrOutcomeUnknown)
			s.parkedBecause(`step "charge"`, "its end")
			s.holds(0)
		},
		"is parked even if its code ignores the refusal": func(base setup) {
			s := base.shop()
			s.leaveOwed("k", "tea")
			s = s.deploy("2").withJob(ignoringErrors(then(reserve, step("pay", s.never))))
			is(s, s.finishNow(), core.ErrOutcomeUnknown)
			s.parkedBecause(`step "pay"`)
		},
		"goes on if a step was added at the end": func(base setup) {
			s := base.shop()
			s.leaveOwed("k", "tea")
			s = s.deploy("2")
			s = s.withJob(then(reserve, s.charging("charge"), step("mail", returning("sent"))))
			s.gives("sent", "k", s.buying("tea"))
			s.charged("tea")
		},
		"and within one build takes its steps in any order": func(base setup) {
			s := base.shop(func(c *core.Config) { c.Build = "1" })
			s.leaveOwed("k", "tea")
			s = s.deploy("1").withJob(then(step("first", returning("")), reserve))
			s.gives("held tea", "k", s.buying("tea"))
		},
		"knows of a step whose process died as its function was called": func(base setup) {
			s := base.shop()
			s.dieInCharge("k", "tea")
			s = s.deploy("2").withJob(then(reserve, step("pay", s.never)))
			is(s, s.finishNow(), core.ErrOutcomeUnknown)
			s.parkedBecause(`step "charge"`)
		},
		"is parked at its deadline, though no process has its name": func(base setup) {
			s := base.shop(finishWithin(50*time.Millisecond), finishAfter(time.Hour))
			s.leaveOwed("k", "tea")
			stop := s.deploy("0", finishAfter(time.Millisecond)).finishing()
			testdb.Eventually(s, "it is parked", func() bool { return s.owes("tea").Parked })
			stop()
			s.parkedBecause("FinishWithin")
			equal(s, "log lines", s.logged("level=ERROR", "a job is parked", "key=k", s.Name()), 1)
		},
	})
}

func TestAKeyKeepsItsJobInAnyBuild(t *testing.T) {
	renamed := func(s shop) work {
		job := core.NewJob(s.engine, s.Name()+" 2", func(ctx context.Context, _ string) (string, error) { return s.never(ctx) })
		return func(ctx context.Context) (string, error) { return job.Run(ctx, "tea") }
	}
	allSetups.run(t, map[string]func(setup){
		"while that is owed, and once it has finished": func(base setup) {
			s := base.shop()
			s.leaveOwed("k", "tea")
			other := renamed(s)
			for _, finish := range []bool{false, true} {
				if finish {
					testdb.Must(s, s.finishNow())
				}
				s.fails(core.ErrOutcomeUnknown, "k", other)
				s.fails(core.ErrOutcomeUnknown, "k", step("charge", s.never))
				s.fails(core.ErrOutcomeUnknown, "k", step(s.Name(), s.never))
				s.fails(core.ErrOutcomeUnknown, "k", ignoringErrors(other))
			}
			s.gives("order of tea", "k", s.buying("tea")) // Nothing has changed.
			s.charged("tea")
			s.holds(1)
			equal(s, "log lines", s.logged("level=ERROR", "other code", "key=k"), 8)
		},
		"and after the key itself has expired": func(base setup) {
			s := base.shop(retention(100 * time.Millisecond))
			s.leaveOwed("k", "tea")
			s.outlast()
			s.fails(core.ErrOutcomeUnknown, "k", renamed(s))
			s.fails(core.ErrOutcomeUnknown, "k", step("charge", s.never))
			s.gives("order of tea", "k", s.buying("tea"))
			s.charged("tea")
		},
		"and its plain steps": func(base setup) {
			s := base.shop()
			s.leaveHalfDone("k")
			s.fails(core.ErrOutcomeUnknown, "k", renamed(s))
			s.gives("paid", "k", then(reserve, s.charging("charge")))
			s.charged("tea")
		},
		"but may run another once it has come to the first": func(base setup) {
			s := base.shop()
			s.leaveOwed("k", "tea")
			s.gives("sent", "k", then(s.buying("tea"), step("mail", returning("sent"))))
		},
		"but not a job that failed before any step": func(base setup) {
			s := base.shop()
			var primaryIsUp bool
			primary := core.NewJob(s.engine, s.Name()+" primary", func(ctx context.Context, _ string) (string, error) {
				if primaryIsUp {
					return s.never(ctx)
				}
				return "", errWork
			})
			viaPrimary := func(ctx context.Context) (string, error) { return primary.Run(ctx, "") }
			s.fails(errWork, "moves on", then(reserve, viaPrimary))
			s.deploy("2").gives("sent", "moves on", then(reserve, step("mail", returning("sent"))))

			s.declining.Store(true)
			s.fails(errProvider, "falls back", then(ignoringErrors(viaPrimary), s.buying("tea")))
			primaryIsUp = true
			s.fails(core.ErrOutcomeUnknown, "falls back", viaPrimary)
		},
		"so another build stores no result without it": func(base setup) {
			s := base.shop()
			s.leaveOwed("k", "tea")
			s.deploy("2").fails(core.ErrOutcomeUnknown, "k", then(s.writing, returning("ordered")))
			s.holds(0)
		},
	})
}

func TestAKeyOfPlainStepsIsParked(t *testing.T) {
	allSetups.run(t, map[string]func(setup){
		"if a step was renamed, and then resumes in no build": func(base setup) {
			s := base.shop(retention(300 * time.Millisecond))
			s.declining.Store(true)
			s.with(retention(time.Hour)).fails(errProvider, "k", s.charging("charge"))
			s.deploy("2").fails(core.ErrOutcomeUnknown, "k", step("pay", s.never))
			s.outlast()
			s.fails(core.ErrOutcomeUnknown, "k", s.never)
			equal(s, "log lines", s.logged("level=ERROR", "a key is parked", "charge", "pay", "key=k"), 1)
			equal(s, "it was observed", s.outcomes(false)[:len("freed parked")], "freed parked")
		},
		"and stores no response, whatever the handler answers": func(base setup) {
			s := base.shop()
			s.declining.Store(true)
			renamed := step("pay", s.never)
			for key, retry := range map[string]struct {
				code           work
				onError, first int
			}{
				"a 4xx":            {renamed, 402, 402},
				"a 2xx":            {ignoringErrors(renamed), 0, 201},
				"a 2xx at the end": {returning("ordered"), 0, 409},
			} {
				s.answers(s.send(key, s.charging("charge"), 503), 503, "")
				s.answers(s.deploy("2").send(key, retry.code, retry.onError), retry.first, "")
				s.answers(s.send(key, s.never, 0), 409, core.CodeOutcomeUnknown)
			}
			if s.config.Atomic {
				s.answers(s.send("writes", s.charging("charge"), 503), 503, "")
				s.answers(s.deploy("2").send("writes", then(ignoringErrors(renamed), s.writing), 0), 409, core.CodeOutcomeUnknown)
				s.holds(0)
			}
		},
		"if a step was cut short longer ago than FinishWithin": func(base setup) {
			s := base.shop(finishWithin(time.Nanosecond))
			s.leaveHalfDone("k")
			s.fails(core.ErrOutcomeUnknown, "k", then(reserve, ignoringErrors(step("charge", s.never)), step("charge elsewhere", s.never)))
			s.fails(core.ErrOutcomeUnknown, "k", s.never)
			equal(s, "log lines", s.logged("a key is parked", "charge", "FinishWithin"), 1)
		},
		"but not if that step finished": func(base setup) {
			s := base.shop(finishWithin(time.Nanosecond))
			s.fails(errWork, "k", then(reserve, failing))
			s.gives("paid", "k", then(reserve, s.charging("charge")))
		},
		"if a step asks for it": func(base setup) {
			s := base.shop()
			s.fails(errProvider, "k", step("charge", func(context.Context) (string, error) { return "", core.Park(errProvider) }))
			s.fails(core.ErrOutcomeUnknown, "k", s.never)
		},
	})
}

func TestAStoreThatCannotParkAKeyRefusesItEachTime(t *testing.T) {
	allSetups.run(t, map[string]func(setup){
		"until the old code is back": func(base setup) {
			s := base.shop(func(c *core.Config) { c.Store, c.Atomic = struct{ core.StepStore }{c.Store.(core.StepStore)}, false })
			s.leaveHalfDone("k")
			for range 2 {
				s.deploy("2").fails(core.ErrOutcomeUnknown, "k", then(reserve, step("pay", s.never)))
			}
			s.gives("paid", "k", then(reserve, s.charging("charge")))
			s.charged("tea")
		},
	})
}

func TestAnOperatorDecidesAfterADeploy(t *testing.T) {
	retry := func(s shop, id core.ID) { testdb.Must(s, s.sql.Admin().Retry(s.Context(), id, time.Hour)) }
	sqlSetups.run(t, map[string]func(setup){
		"a retry lets a job go on as the new code has it": func(base setup) {
			s := base.shop()
			s.leaveOwed("k", "tea")
			code := then(step("fraud", returning("")), reserve, s.charging("charge"))
			is(s, s.deploy("2").withJob(code).finishNow(), core.ErrOutcomeUnknown)
			retry(s, s.owes("tea").ID)
			s = s.deploy("3").withJob(code)
			s.gives("paid", "k", s.buying("tea"))
			s.charged("tea")
		},
		"but a step that is used again is guarded again": func(base setup) {
			s := base.shop()
			s.leaveOwed("k", "tea")
			renamed := then(reserve, step("pay", s.never))
			is(s, s.deploy("2").withJob(renamed).finishNow(), core.ErrOutcomeUnknown)
			retry(s, s.owes("tea").ID)
			s.leaveOwed("k", "tea") // after a rollback
			is(s, s.deploy("3").withJob(renamed).finishNow(), core.ErrOutcomeUnknown)
			s.parkedBecause(`step "charge"`)
		},
		"but not a retry that was for another reason": func(base setup) {
			s := base.shop(finishWithin(time.Nanosecond))
			s.leaveOwed("k", "tea")
			s = s.deploy("2").withJob(then(reserve, step("pay", s.never)))
			is(s, s.finishNow(), core.ErrOutcomeUnknown)
			s.parkedBecause("FinishWithin")
			retry(s, s.owes("tea").ID)
			is(s, s.finishNow(), core.ErrOutcomeUnknown)
			s.parkedBecause(`step "pay"`)
		},
		"a retry lets a key go on, also past FinishWithin": func(base setup) {
			s := base.shop(finishWithin(time.Nanosecond))
			for key, code := range map[string]work{"changed": step("pay", returning("paid")), "late": s.charging("charge")} {
				s.leaveHalfDone(key)
				s.deploy("2").fails(core.ErrOutcomeUnknown, key, then(reserve, code))
				retry(s, s.call(key).ID())
				s.deploy("2").gives("paid", key, then(reserve, code))
			}
			s.charged("tea", "tea")
		},
		"a cancel ends a parked key": func(base setup) {
			s := base.shop()
			s.leaveHalfDone("k")
			s.deploy("2").fails(core.ErrOutcomeUnknown, "k", returning(""))
			testdb.Must(s, s.sql.Admin().Cancel(s.Context(), s.call("k").ID()))
			s.fails(core.ErrCancelled, "k", s.never)
		},
	})
}

// The types of TestWhatIsStoredMustDecodeWhole.
type (
	cents struct{ Cents int }
	// aliased decodes itself, where a strict decoder cannot see.
	aliased struct{ Amount int }
	// migrating reads the old name into the new field.
	migrating struct{ Amount int }
	// counted is migrating, and counts its decodings.
	counted struct{ migrating }
	// labelled writes members that it does not read, one of them only for its first caller.
	labelled struct {
		Cents int
		note  string
	}
)

func (a *aliased) UnmarshalJSON(text []byte) error {
	type plain aliased
	return json.Unmarshal(text, (*plain)(a))
}

func (m *migrating) UnmarshalJSON(text []byte) error {
	var both struct{ Cents, Amount int }
	err := json.Unmarshal(text, &both)
	m.Amount = both.Cents + both.Amount
	return err
}

var decodings atomic.Int64

func (c *counted) UnmarshalJSON(text []byte) error {
	decodings.Add(1)
	return c.migrating.UnmarshalJSON(text)
}

func (l labelled) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Cents int
		Label string
		Note  string `json:",omitempty"`
	}{l.Cents, fmt.Sprint(l.Cents, " cents"), l.note})
}

// reread stores a step's result as one type, and returns it as another.
func reread[Now, Then any](s setup, stored Then) (now Now, err error) {
	key := fmt.Sprintf("%.200s", fmt.Sprintf("%T %T %v", now, stored, stored))
	s.fails(errWork, key, func(ctx context.Context) (string, error) {
		_, err := core.Step(ctx, "a", func(context.Context, string) (Then, error) { return stored, nil })
		return "", errors.Join(err, errWork)
	})
	_, err = s.do(key, ignoringErrors(func(ctx context.Context) (string, error) {
		now, _ = core.Step(ctx, "a", func(context.Context, string) (zero Now, _ error) { return zero, errors.New("it ran") })
		return "", nil
	}))
	return now, err
}

func TestWhatIsStoredMustDecodeWhole(t *testing.T) {
	type amount struct{ Amount int }
	allSetups.run(t, map[string]func(setup){
		"a job whose input has a renamed field stays owed, for a build that can read it": func(base setup) {
			s := base.shop()
			var refunds []int
			refund := func(ctx context.Context, cents int) (string, error) {
				return then(reserve, func(context.Context) (string, error) { refunds = append(refunds, cents); return "", errProvider })(ctx)
			}
			old := core.NewJob(s.engine, "refund "+s.Name(), func(ctx context.Context, in cents) (string, error) { return refund(ctx, in.Cents) })
			s.answers(s.send("k", func(ctx context.Context) (string, error) { return old.Run(ctx, cents{450}) }, 503), 503, "")
			next := s.deploy("2")
			renamed := core.NewJob(next.engine, "refund "+s.Name(), func(ctx context.Context, in amount) (string, error) { return refund(ctx, in.Amount) })
			testdb.Names(s, steptest.Finish(s.Context(), next.engine), `"Cents"`)
			next.answers(next.send("k", ignoringErrors(func(ctx context.Context) (string, error) { return renamed.Run(ctx, amount{450}) }), 0), 201, "")
			s.answers(s.send("k", func(ctx context.Context) (string, error) { return old.Run(ctx, cents{450}) }, 503), 503, errProvider.Error())
			equal(s, "the refunds", fmt.Sprint(refunds), "[450 450]")
		},
		"a lost member is found at any depth": func(s setup) {
			for path, err := range map[string]error{
				`"Cents"`:     second(reread[amount](s, cents{450})),
				`"a.Cents"`:   second(reread[map[string][]amount](s, map[string][]cents{"a": {{0}, {450}}})),
				`"0.Cents"`:   second(reread[map[int]*aliased](s, map[int]cents{0: {450}})),
				`member "Cen`: second(reread[amount](s, cents{0})),
			} {
				testdb.Names(s, err, path)
			}
		},
		"a member that is read is not lost": func(s setup) {
			type respelt struct {
				Cents int `json:"cents,omitempty"`
				New   string
			}
			gives := func(got any, err error) string { return fmt.Sprint(got, err) }
			equal(s, "in other letters", gives(reread[respelt](s, cents{450})), "{450 } <nil>")
			equal(s, "now omitted", gives(reread[respelt](s, cents{0})), "{0 } <nil>")
			equal(s, "moved", gives(reread[migrating](s, cents{450})), "{450} <nil>")
			equal(s, "only written", gives(reread[labelled](s, labelled{450, "first"})), "{450 } <nil>")
		},
		"a Do's result that would lose a member is gone": func(s setup) {
			_, err := core.Do(s.Context(), s.engine, s.call("k"), func(context.Context) (cents, error) { return cents{450}, nil })
			testdb.Must(s, err)
			_, err = core.Do(s.Context(), s.engine, s.call("k"), func(context.Context) (amount, error) { return amount{}, errWork })
			is(s, err, core.ErrResultGone)
		},
	})
}

func TestTheSearchForLostMembersGrowsWithTheSizeAlone(t *testing.T) {
	const entries = 500
	stored := map[int]cents{}
	for i := range entries {
		stored[i] = cents{450}
	}
	s := setup{T: t, config: core.Config{Store: memstore.New()}}.with(func(*core.Config) {})
	before := decodings.Load()
	read, err := reread[map[int]counted](s, stored)
	testdb.Must(t, err)
	equal(t, "an amount", read[7].Amount, 450)
	equal(t, "decodings of each entry", (decodings.Load()-before)/entries, 3)
	testdb.Names(t, second(reread[map[int]aliased](s, stored)), ".Cents")
}
