package main_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/steptest"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// till runs a job of ana's whose charge fails on the first attempt.
type till struct {
	t        *testing.T
	engine   *core.Engine
	checkout *core.Job[map[string]string, string]
	// chargeKey is the downstream key of the latest charge.
	chargeKey string
}

func newTill(t *testing.T, config core.Config) *till {
	config.Logger = slog.New(slog.DiscardHandler)
	engine, err := core.New(config)
	testdb.Must(t, err)
	s := &till{t: t, engine: engine}
	s.checkout = core.NewJob(engine, "checkout", func(ctx context.Context, _ map[string]string) (string, error) {
		if _, err := core.Step(ctx, "reserve", func(context.Context, string) (string, error) { return "hold 7", nil }); err != nil {
			return "", err
		}
		return core.Step(ctx, "charge", func(ctx context.Context, key string) (string, error) {
			if s.chargeKey = key; !core.Rerun(ctx) {
				return "", errors.New("the provider timed out")
			}
			return "paid", nil
		})
	})
	return s
}

func (s *till) buy(key string) error {
	_, err := core.Do(s.t.Context(), s.engine, core.Call{Scope: ana, Key: key}, func(ctx context.Context) (string, error) {
		return s.checkout.Run(ctx, map[string]string{"item": "tea\u202e"})
	})
	return err
}

func TestAParkedJobIsListedShownAndRetried(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		shop, o := newTill(t, core.Config{Store: db.Open(t), RefuseAbandoned: true}), newOperator(t, db)
		o.sees(with("jobs", "--json"), "[]")
		testdb.Names(t, shop.buy("k"), "timed out")
		o.sees(with("stats"), "unfinished jobs 0 parked jobs 1")
		o.sees(with("jobs", "--parked"), "parked 20", fmt.Sprintf("1 checkout core.Do %x k", core.HashScope(ana)))
		o.sees(with("find", "k"), "job checkout")
		o.sees(with("show", "--scope", ana, "--do", "--step", "charge", "k"), "job checkout state parked", `input {"item":"tea\u202e"}`,
			`reserve returned "hold 7"`, "not finished "+shop.chargeKey+" charge")

		o.fails(with("retry", "--scope", ana, "k"), "--do")
		o.fails(with("retry", "--scope", ana, "--do", "--job", "chekout", "k"), "0 of that name")
		o.fails(with("retry", "--scope", ana, "--do", "--within", "0s", "k"), "needs time")
		o.sees(with("retry", "--scope", ana, "--do", "--job", "checkout", "k"), "retried 1")
		o.sees(with("jobs", "--parked", "--json"), "[]")
		o.sees(with("jobs"), "waiting 20")
		testdb.Must(t, steptest.Finish(t.Context(), shop.engine))

		o.fails(with("cancel", "--scope", ana, "--do", "k"), "has finished")
		shown := decode[struct {
			Jobs []struct {
				State string
				Input map[string]string
				Steps []struct{ Result json.RawMessage }
			}
		}](o, "show", "--scope", ana, "--do", "k")
		if got := fmt.Sprintf("%s", shown.Jobs); got != "[{finished map[item:tea\u202e] [{\"hold 7\"} {\"paid\"}]}]" {
			t.Errorf("show gives %s", got)
		}
	})
}

func TestACancelComesBeforeARefund(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		config, o := core.Config{Store: db.Open(t)}, newOperator(t, db)
		shop := newTill(t, config)
		testdb.Names(t, shop.buy("with a job"), "timed out")
		charge(t, config, "with none", true)
		o.sees(with("show", "--scope", ana, "--do", "with none"), "half done")
		for _, key := range []string{"with a job", "with none"} {
			o.sees(with("cancel", "--scope", ana, "--do", key), "cancelled 1")
			o.sees(with("show", "--scope", ana, "--do", key), "cancelled: a retry gets core.ErrCancelled", "serve")
			testdb.Names(t, shop.buy(key), "cancelled")
		}
		o.sees(with("stats"), "half done 0 unfinished jobs 0")
		o.fails(with("cancel", "--scope", ana, "unknown"), "no record")
		hold(t, config.Store, "running", time.Hour)
		o.fails(with("cancel", "--scope", ana, "running"), "nothing was changed")
	})
}

func TestAQueuedJobIsShownThoughItsKeyHasNoRecord(t *testing.T) {
	db := testdb.SQLite(t)
	shop := newTill(t, core.Config{Store: db.Open(t), Atomic: true, Secrets: [][]byte{bytes.Repeat([]byte{7}, 32)}})
	_, err := core.Do(t.Context(), shop.engine, core.Call{Scope: ana, Key: "k"}, func(ctx context.Context) (string, error) {
		return "", shop.checkout.Queue(ctx, map[string]string{"item": "tea"})
	})
	testdb.Must(t, err)
	o := newOperator(t, db)
	key := decode[[]entry](o, "jobs")[0].Key
	if shown := o.sees(with("show", "--scope", ana, key), "state waiting", "input sealed"); strings.Contains(shown, `"tea"`) {
		t.Errorf("show prints a sealed input:\n%s", shown)
	}
	o.sees(with("cancel", "--scope", ana, key), "cancelled 1")
	o.sees(with("jobs", "--json"), "[]")
}

func TestShowWarnsOfAStepNameThatMayBeMisspelt(t *testing.T) {
	db := testdb.SQLite(t)
	charge(t, core.Config{Store: db.Open(t)}, "k", false)
	o := newOperator(t, db)
	o.sees(with("show", "--scope", ana, "--do", "--step", "chrage", "k"), `no step named "chrage" has finished; those that have: "re\x1bserve", charge.`)
	o.sees(with("show", "--scope", ana, "--do", "--step", "chrage", "--json", "k"), `"warning": "no step named`)
	if shown := o.sees(with("show", "--scope", ana, "--do", "--step", "charge", "k")); strings.Contains(shown, "warning") {
		t.Errorf("show warns of a finished step:\n%s", shown)
	}
}
