package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/payload"
)

// This file is the reading side of [core.JobStore], for both databases.

func (v view) jobRecord(r record) core.JobRecord {
	job := core.JobRecord{ID: r.id, Fingerprint: r.Fingerprint, Owner: r.Owner, SeedBytes: r.seedBytes, Retention: micros(r.retention)}
	if r.isOwed() {
		job.Schedule = &core.Schedule{
			Age: micros(v.now - r.firstSeen), Left: micros(r.Deadline - v.now), Parked: r.State == Parked,
			Backoff: micros(r.backoff), Attempts: int(r.tries), Crashes: int(r.crashes), Reason: string(r.reason),
		}
	}
	if r.State == Owed {
		job.Schedule.DueIn = micros(r.due - v.now)
	}
	return job
}

// DueJobs implements [core.JobStore].
func (a Admin) DueJobs(ctx context.Context, name string, limit int) ([]core.JobRecord, error) {
	return a.abandonedPast(ctx, `due`, named(name), limit)
}

// OverdueJobs implements [core.KeyStore].
func (a Admin) OverdueJobs(ctx context.Context, limit int) ([]core.JobRecord, error) {
	return a.abandonedPast(ctx, `deadline`, func(*params) string { return `due IS NOT NULL` }, limit)
}

// abandonedPast returns up to limit abandoned jobs for which the time in column has come, the earliest first.
func (a Admin) abandonedPast(ctx context.Context, column string, only func(*params) string, limit int) (jobs []core.JobRecord, err error) {
	v, err := a.view(ctx)
	if err != nil || limit <= 0 {
		return nil, err
	}
	where := func(p *params) string {
		condition := only(p) + ` AND ` + column + ` <= ` + p.add(v.now)
		if a.Dead != nil {
			return condition + ` ORDER BY ` + column
		}
		// Only the lease says who is running, so the database can leave those out.
		return fmt.Sprint(condition, ` AND lease_ends <= `, p.add(v.now), ` ORDER BY `, column, ` LIMIT `, limit)
	}
	for r, err := range v.each(ctx, query{where: where}) {
		if err != nil {
			return nil, err
		}
		if r.found != core.Abandoned {
			continue
		}
		if jobs = append(jobs, v.jobRecord(r)); len(jobs) == limit {
			break
		}
	}
	return jobs, nil
}

// OwedJobs implements [core.JobStore]. It holds one seed at a time.
func (a Admin) OwedJobs(ctx context.Context, name string) iter.Seq2[core.JobRecord, error] {
	return func(yield func(core.JobRecord, error) bool) {
		err := a.owedPages(ctx, named(name), func(v view, page []record) error {
			for _, r := range page {
				job := v.jobRecord(r)
				var err error
				if job.Seed, err = a.loadSeed(ctx, r); err != nil {
					return err
				}
				if !yield(job, nil) {
					return errStopped
				}
			}
			return nil
		})
		if err != nil && !errors.Is(err, errStopped) {
			yield(core.JobRecord{}, err)
		}
	}
}

// owedPages is [Admin.pages] for the jobs that are owed, parked or not.
func (a Admin) owedPages(ctx context.Context, only func(*params) string, each func(view, []record) error) error {
	// A job that is parked or retried meanwhile changes its state but not its position,
	// so it may be met twice.
	met := map[Digest]bool{}
	for _, state := range []State{Owed, Parked} {
		err := a.pages(ctx, walk{state: state, only: only, pageSize: adminBatch}, func(v view, page []record) error {
			page = slices.DeleteFunc(page, func(r record) bool { return met[r.digest] })
			for _, r := range page {
				met[r.digest] = true
			}
			return each(v, page)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// JobsOf implements [core.JobStore].
func (a Admin) JobsOf(ctx context.Context, id core.ID) (jobs []core.JobRecord, err error) {
	v, records, err := a.within(ctx, id)
	for _, r := range records {
		if r.id.Job() != "" {
			jobs = append(jobs, v.jobRecord(r))
		}
	}
	return jobs, err
}

// ShortSeedName is the name of a row among a job's steps that repeats its seed
// without the input. Lists read that, so a large input costs them nothing.
const ShortSeedName = payload.EntryPrefix + "seed"

// ShortSeed returns what to save under [ShortSeedName], or nil if seed is short enough itself.
func ShortSeed(id core.ID, seed []byte) []byte {
	const shortEnough = 1 << 10
	if len(seed) <= shortEnough {
		return nil
	}
	opening, err := payload.DecodeOpening(seed, placeOf(id))
	if err != nil {
		return nil
	}
	opening.Input = nil
	return opening.Encode(placeOf(id))
}

func placeOf(id core.ID) payload.Place { return payload.Place{Scope: id.Scope, Key: id.Key} }
