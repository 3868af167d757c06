package storetest_test

import (
	"context"
	"crypto/rand"
	"slices"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
	"github.com/idemkit/idemkit/core/storetest"
)

// slack is a store with one fault as a [core.KeyStore].
type slack struct {
	*memstore.Store
	fault string
}

func slackly(fault string) func(*testing.T) core.Store {
	return func(*testing.T) core.Store { return slack{memstore.New(), fault} }
}

func TestAJobStoreNeedNotKeepWhatOnlyAKeyStoreMust(t *testing.T) {
	storetest.Run(t, func(*testing.T) core.Store { return struct{ core.JobStore }{slack{memstore.New(), "no reason"}} })
}

func (s slack) LookUp(ctx context.Context, id core.ID) (core.Snapshot, error) {
	snapshot, err := s.Store.LookUp(ctx, id)
	switch s.fault {
	case "no jobs":
		snapshot.Records = slices.DeleteFunc(snapshot.Records, func(r core.Found) bool { return r.ID != id })
	case "new salt":
		snapshot.Salt = []byte(rand.Text())
	}
	for i := range snapshot.Records {
		switch r := &snapshot.Records[i]; s.fault {
		case "no response":
			r.Response = nil
		case "stays parked":
			r.Parked = true
		}
	}
	return snapshot, err
}

func (s slack) Renew(ctx context.Context, c core.Claim) error {
	if s.fault == "no recovery" {
		c.Recovery = ""
	}
	return s.Store.Renew(ctx, c)
}

func (s slack) Withdraw(ctx context.Context, c core.Claim) error {
	switch s.fault {
	case "only done":
		_, _ = s.Claim(ctx, c)
		return s.Save(ctx, c, nil)
	case "frees first":
		_ = s.Free(ctx, core.Claim{ID: c.ID, Owner: c.Replaces})
	case "claims success":
		return nil
	}
	return s.Store.Withdraw(ctx, c)
}

func (s slack) ParkKey(ctx context.Context, c core.Claim, reason string) error {
	if s.fault == "never parks" {
		return nil
	}
	return s.Store.ParkKey(ctx, c, reason)
}

func (s slack) SaveJob(ctx context.Context, c core.Claim, seed []byte, schedule core.Schedule) error {
	if s.fault == "no reason" {
		schedule.Crashes, schedule.Reason = 0, ""
	}
	return s.Store.SaveJob(ctx, c, seed, schedule)
}

func (s slack) OverdueJobs(ctx context.Context, limit int) ([]core.JobRecord, error) {
	if s.fault == "due, not overdue" {
		return s.DueJobs(ctx, "a", limit)
	}
	return s.Store.OverdueJobs(ctx, limit)
}

func (l loose) LookUp(ctx context.Context, id core.ID) (core.Snapshot, error) {
	if l.fault == "lookup waits" {
		tx, err := l.Store.Begin(ctx, time.Minute)
		if err != nil {
			return core.Snapshot{}, err
		}
		_ = tx.Rollback()
	}
	return l.Store.LookUp(ctx, id)
}

var keyFaults = map[string]brokenStore{
	"looks up no response":         {"a lookup finds a key as a claim would, and writes nothing", slackly("no response")},
	"looks up no jobs":             {"a lookup finds a key's jobs, and no others", slackly("no jobs")},
	"changes its salt":             {"a lookup has the store's time, and a salt that stays", slackly("new salt")},
	"loses a renewal's recovery":   {"a record has the recovery of its latest claim or renewal", slackly("no recovery")},
	"withdraws without cancelling": {"a withdrawn key is cancelled for its retention", slackly("only done")},
	"withdraws a running key":      {"a key that may have had an effect is not withdrawn", slackly("frees first")},
	"withdraws beside a step":      {"of a withdrawal and a step, only one is stored", slackly("claims success")},
	"lets a parked key expire":     {"a parked key never expires, and keeps its steps", slackly("never parks")},
	"parks a key's next record":    {"a key that is saved or freed is no longer parked", slackly("stays parked")},
	"parks for anyone":             {"only the owner of an unfinished record parks it", slackly("never parks")},
	"forgets why a job is parked":  {"a job keeps its crashes, its reason and its first retention", slackly("no reason")},
	"takes due for overdue":        {"only abandoned jobs past their deadline are overdue, whatever their name", slackly("due, not overdue")},
	"looks up in a transaction":    {"a lookup does not wait for a transaction", loosely("lookup waits")},
}
