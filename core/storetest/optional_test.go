package storetest_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
	"github.com/idemkit/idemkit/core/storetest"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/sqlitestore"
)

func TestAStoreWithOnlyTheFourMethodsPasses(t *testing.T) {
	storetest.Run(t, func(*testing.T) core.Store { return struct{ core.Store }{memstore.New()} })
}

// apart keeps steps beside a sound store, with no regard for their records.
type apart struct {
	core.Store
	steps sync.Map
	// key names a step's place in steps.
	key func(c core.Claim, name string) place
}

type place struct {
	id    core.ID
	owner int64
	name  string
}

func (a *apart) SaveStep(_ context.Context, c core.Claim, name string, payload []byte) error {
	a.steps.Store(a.key(c, name), payload)
	return nil
}

func (a *apart) LoadStep(_ context.Context, c core.Claim, name string) ([]byte, error) {
	found, _ := a.steps.Load(a.key(c, name))
	payload, _ := found.([]byte)
	return payload, nil
}

func stepsBy(key func(core.Claim, string) place) func(*testing.T) core.Store {
	return func(*testing.T) core.Store { return &apart{Store: memstore.New(), key: key} }
}

var (
	byKey    = stepsBy(func(c core.Claim, name string) place { return place{id: c.ID, name: name} })
	byOwner  = stepsBy(func(c core.Claim, name string) place { return place{owner: c.Owner, name: name} })
	foldCase = stepsBy(func(c core.Claim, name string) place { return place{id: c.ID, name: strings.ToLower(name)} })
)

// loose is a SQLite store with one fault in its transactions.
type loose struct {
	*sqlitestore.Store
	fault string
}

func loosely(fault string) func(*testing.T) core.Store {
	return func(t *testing.T) core.Store { return loose{testdb.SQLite(t).Open(t).(*sqlitestore.Store), fault} }
}

func (l loose) Begin(ctx context.Context, timeout time.Duration) (core.Transaction, error) {
	if l.fault == "timeout" {
		timeout = time.Hour
	}
	tx, err := l.Store.Begin(ctx, timeout)
	if err != nil {
		return nil, err
	}
	return looseTx{tx.(core.StepTransaction), l, ctx}, nil
}

type looseTx struct {
	core.StepTransaction
	store loose
	ctx   context.Context
}

func (tx looseTx) Rollback() error {
	if tx.store.fault == "rollback" {
		return tx.Commit(nil, nil)
	}
	return tx.StepTransaction.Rollback()
}

func (tx looseTx) Commit(c *core.Claim, response []byte) error {
	switch {
	case tx.store.fault == "context" && tx.ctx.Err() != nil:
		return errors.Join(tx.ctx.Err(), tx.Rollback())
	case tx.store.fault == "no save":
		c = nil
	case tx.store.fault == "two commits" && c != nil:
		return errors.Join(tx.Commit(nil, nil), tx.store.Save(tx.ctx, *c, response))
	}
	return tx.StepTransaction.Commit(c, response)
}

func (tx looseTx) CommitStep(c core.Claim, name string, payload []byte) error {
	switch tx.store.fault {
	case "no save":
		return tx.Commit(nil, nil)
	case "two commits":
		return errors.Join(tx.Commit(nil, nil), tx.store.SaveStep(tx.ctx, c, name, payload))
	}
	return tx.StepTransaction.CommitStep(c, name, payload)
}

var optionalFaults = map[string]brokenStore{
	"folds the case of step names":   {"a step is found under its own name and record", foldCase},
	"overwrites a step":              {"a repeated step changes nothing", byKey},
	"loses steps at a takeover":      {"steps outlast renewals and takeovers", byOwner},
	"takes steps from anyone":        {"only the owner of an unfinished record reaches its steps", byKey},
	"keeps the steps of a freed key": {"steps leave with a freed record", byKey},
	"keeps steps past expiry":        {"steps leave with an expired record", byKey},
	"commits without the response":   {"a commit keeps the writes and saves the response", loosely("no save")},
	"commits on a rollback":          {"a rollback undoes the writes", loosely("rollback")},
	"commits, then saves":            {"nothing commits under a lost claim", loosely("two commits")},
	"heeds the context of Begin":     {"a transaction outlives the context of its Begin", loosely("context")},
	"ignores the timeout":            {"a transaction past its timeout is rolled back", loosely("timeout")},
	"commits without the step":       {"a step commits with its writes", loosely("no save")},
	"commits a step twice":           {"nothing commits with a step whose name is taken", loosely("two commits")},
	"commits, then saves the step":   {"nothing commits with a step of a lost claim", loosely("two commits")},
}
