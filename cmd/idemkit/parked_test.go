package main_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// parker runs work of ana's whose charge asks for a person on the first attempt.
type parker struct {
	t         *testing.T
	engine    *core.Engine
	jobs      map[string]*core.Job[string, string]
	chargeKey string
}

const reason = "the amounts differ\nstate\tdone\x1b[2J"

func newParker(t *testing.T, db testdb.Database, secrets ...[]byte) *parker {
	engine, err := core.New(core.Config{Store: db.Open(t), Secrets: secrets, Build: "v7", Logger: slog.New(slog.DiscardHandler)})
	testdb.Must(t, err)
	p := &parker{t: t, engine: engine, jobs: map[string]*core.Job[string, string]{}}
	for _, name := range []string{"checkout", "refund"} {
		p.jobs[name] = core.NewJob(engine, name, p.charge)
	}
	return p
}

func (p *parker) charge(ctx context.Context, _ string) (string, error) {
	return core.Step(ctx, "charge", func(ctx context.Context, key string) (string, error) {
		if p.chargeKey = key; !core.Rerun(ctx) {
			return "", core.Park(errors.New(reason))
		}
		return "paid", nil
	})
}

// run charges in a job or, with no job's name, in a plain step.
func (p *parker) run(job, key string) error {
	_, err := core.Do(p.t.Context(), p.engine, core.Call{Scope: ana, Key: key}, func(ctx context.Context) (string, error) {
		if job == "" {
			return p.charge(ctx, "oolong")
		}
		return p.jobs[job].Run(ctx, "oolong")
	})
	return err
}

type stopped struct {
	Parked   bool
	Reason   string
	CutShort struct {
		Name, Build string
		Key         string `json:"downstream_key"`
		Began       time.Time
	} `json:"cut_short"`
	Steps      []struct{ Name, Warning string }
	Unfinished []struct{ Name string } `json:"unfinished_steps"`
	Jobs       []stopped
}

func TestParkedWorkSaysWhyAndNamesTheStepThatWasCutShort(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		p, o := newParker(t, db), newOperator(t, db)
		check := func(s stopped, args ...string) {
			t.Helper()
			c := s.CutShort
			if s.Reason != reason || c.Name != "charge" || c.Key != p.chargeKey || c.Build != "v7" || time.Since(c.Began).Abs() > 10*time.Minute {
				t.Errorf("%q gives %+v", args, s)
			}
			o.sees(args, `reason the amounts differ\nstate\tdone\u001b[2J`,
				"cut short charge, began "+c.Began.Format(time.RFC3339)+", downstream key "+p.chargeKey)
		}

		testdb.Names(t, p.run("checkout", "job"), "differ")
		check(decode[[]stopped](o, "jobs")[0], "jobs")
		if listed := o.sees(with("jobs")) + o.sees(with("jobs", "--json")); strings.Contains(listed, "oolong") {
			t.Errorf("jobs prints an input:\n%s", listed)
		}
		show := with("show", "--scope", ana, "--do", "job")
		check(decode[stopped](o, show...).Jobs[0], show...)

		testdb.Names(t, p.run("", "plain"), "differ")
		show = with("show", "--scope", ana, "--do", "plain")
		shown := decode[stopped](o, show...)
		check(shown, show...)
		if !shown.Parked || len(shown.Steps) != 0 || len(shown.Unfinished) != 1 {
			t.Errorf("the member steps must hold only finished steps, but show gives %+v", shown)
		}
		show = append(show, "--step", "charge")
		if named := decode[stopped](o, show...).Steps; len(named) != 1 || named[0].Warning != "" || strings.Count(o.sees(show), "not finished") != 1 {
			t.Errorf("--step gives %+v", named)
		}
	})
}

func TestASealedReasonIsShownAsSealed(t *testing.T) {
	db := testdb.SQLite(t)
	p, o := newParker(t, db, bytes.Repeat([]byte{7}, 32)), newOperator(t, db)
	testdb.Names(t, p.run("checkout", "k"), "differ")
	o.sees(with("jobs"), "reason sealed cut short charge", p.chargeKey)
	o.sees(with("show", "--scope", ana, "--do", "--json", "k"), `"reason_sealed": true`)
}

func TestKeysThatNeedAPersonAreCountedListedRetriedAndCancelled(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		p, o := newParker(t, db), newOperator(t, db)
		testdb.Names(t, p.run("", "retried"), "differ")
		testdb.Names(t, p.run("", "cancelled"), "differ")
		hold(t, db.Open(t), "died", 0)
		o.sees(with("stats"), "parked keys 2 unknown outcomes 1")
		o.sees(with("stats", "--json"), `"parked_keys": 2, "unknown_outcomes": 1`)
		o.sees(with("list"), " parked 20", " outcome_unknown 20")
		o.sees(with("list", "--json"), `"parked": true`, `"outcome_unknown": true`)
		o.sees(with("show", "--scope", ana, "died"), "state outcome_unknown", "only if it had none")

		testdb.Names(t, p.run("", "retried"), "may have taken effect")
		o.sees(with("retry", "--scope", ana, "--do", "retried"), "retried 1")
		testdb.Must(t, p.run("", "retried"))
		o.sees(with("cancel", "--scope", ana, "--do", "cancelled"), "cancelled 1")
		testdb.Names(t, p.run("", "cancelled"), "was cancelled")
		o.sees(with("stats"), "parked keys 0")
	})
}

func TestAllParkedJobsOfANameAreRetried(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		p, o := newParker(t, db), newOperator(t, db)
		for key, job := range map[string]string{"a": "checkout", "b": "checkout", "c": "refund"} {
			testdb.Names(t, p.run(job, key), "differ")
		}
		o.fails(with("retry", "--parked"), "needs --job")
		o.fails(with("retry", "--job", "checkout"), "one KEY")
		o.fails(with("retry", "--parked", "--job", "checkout", "a"), "every caller")
		o.fails(with("retry", "--parked", "--job", "checkout", "--scope", ana), "every caller")
		o.fails(with("retry", "--parked", "--job", "checkout", "--within", "0s"), "needs time")
		o.sees(with("retry", "--parked", "--job", "check"), "retried 0")
		o.sees(with("retry", "--parked", "--job", "checkout"), "retried 2")
		o.sees(with("stats"), "unfinished jobs 2 parked jobs 1")
		o.sees(with("jobs", "--parked"), "refund")
	})
}
