package storetest_test

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
)

// careless is a store with one fault in how it keeps jobs.
type careless struct {
	*memstore.Store
	fault string
	// ever has each job that was ever owed.
	ever *sync.Map
}

func carelessly(fault string) func(*testing.T) core.Store {
	return func(*testing.T) core.Store { return careless{memstore.New(), fault, new(sync.Map)} }
}

func (s careless) SaveJob(ctx context.Context, c core.Claim, seed []byte, schedule core.Schedule) error {
	s.ever.Store(c.ID, core.JobRecord{ID: c.ID, Schedule: &schedule})
	switch s.fault {
	case "no backoff":
		schedule.Backoff = 0
	case "new deadline":
		seed = []byte("taken, so not saved")
		if stored, _ := s.LoadStep(ctx, c, ""); stored == nil {
			seed = []byte("a seed and an input")
		}
	case "any owner":
		_ = s.Store.SaveJob(ctx, c, seed, schedule)
		return nil
	case "never parks":
		schedule.Parked = false
	}
	return s.Store.SaveJob(ctx, c, seed, schedule)
}

func (s careless) Renew(ctx context.Context, c core.Claim) error {
	if s.fault == "expires" && c.Retention < time.Second {
		time.AfterFunc(c.Retention, func() { _ = s.Free(ctx, c) })
	}
	return s.Store.Renew(ctx, c)
}

func (s careless) DueJobs(ctx context.Context, name string, limit int) ([]core.JobRecord, error) {
	due, err := s.Store.DueJobs(ctx, name, limit)
	if s.fault == "newest first" {
		slices.Reverse(due)
	}
	return due, err
}

func (s careless) OwedJobs(ctx context.Context, name string) iter.Seq2[core.JobRecord, error] {
	return func(yield func(core.JobRecord, error) bool) {
		if s.fault == "still owed" {
			s.ever.Range(func(_, record any) bool { return yield(record.(core.JobRecord), nil) })
			return
		}
		yielded := 0
		for record, err := range s.Store.OwedJobs(ctx, name) {
			if yielded++; s.fault == "one page" && yielded > 100 || !yield(record, err) {
				return
			}
		}
	}
}

func (s careless) JobsOf(ctx context.Context, id core.ID) ([]core.JobRecord, error) {
	jobs, err := s.Store.JobsOf(ctx, id)
	return slices.DeleteFunc(jobs, func(r core.JobRecord) bool { return s.fault == "only owed" && r.Schedule == nil }), err
}

func (tx looseTx) QueueJob(c core.Claim, seed []byte, schedule core.Schedule) error {
	switch tx.store.fault {
	case "no save":
		return nil
	case "rollback":
		return tx.StepTransaction.(core.JobTransaction).QueueJob(c, seed, schedule)
	}
	return errors.ErrUnsupported
}

var jobFaults = map[string]brokenStore{
	"forgets a job's backoff":          {"a job comes back with its seed and its schedule", carelessly("no backoff")},
	"moves a job's deadline":           {"a later schedule keeps the job's start and deadline", carelessly("new deadline")},
	"takes jobs from anyone":           {"only the owner of an unfinished record saves a job", carelessly("any owner")},
	"lets an owed job expire":          {"an owed job never expires", carelessly("expires")},
	"owes a job that is done":          {"a job that is saved or freed is no longer owed", carelessly("still owed")},
	"runs parked jobs":                 {"only abandoned jobs of a name are due, once their time has come", carelessly("never parks")},
	"starves old jobs":                 {"the jobs that have been due longest come first", carelessly("newest first")},
	"lists one page of jobs":           {"a long list of jobs is whole", carelessly("one page")},
	"hides a key's finished jobs":      {"a key leads to its jobs", carelessly("only owed")},
	"commits without the queued job":   {"a queued job commits with its transaction", loosely("no save")},
	"keeps a job that was rolled back": {"a queued job is lost with its transaction", loosely("rollback")},
}
