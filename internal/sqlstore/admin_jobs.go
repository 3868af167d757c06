package sqlstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/payload"
)

// Jobs implements [core.Admin].
func (a Admin) Jobs(ctx context.Context) iter.Seq2[core.JobEntry, error] {
	return func(yield func(core.JobEntry, error) bool) {
		err := a.owedPages(ctx, nil, func(v view, page []record) error {
			items, err := v.items(ctx, page)
			for _, item := range items {
				if !yield(item.Job, nil) {
					return errStopped
				}
			}
			return err
		})
		if err != nil && !errors.Is(err, errStopped) {
			yield(core.JobEntry{}, err)
		}
	}
}

// ShowJobs implements [core.Admin].
func (a Admin) ShowJobs(ctx context.Context, id core.ID) (jobs []core.JobEntry, err error) {
	v, records, err := a.within(ctx, id)
	if err != nil {
		return nil, err
	}
	records = slices.DeleteFunc(records, func(r record) bool { return r.id.Job() == "" })
	items, err := v.items(ctx, records)
	if err != nil {
		return nil, err
	}
	for i, item := range items {
		seed, err := a.loadSeed(ctx, records[i])
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, withInput(item.Job, seed))
	}
	slices.SortFunc(jobs, func(x, y core.JobEntry) int {
		return cmp.Or(x.Started.Compare(y.Started), cmp.Compare(x.ID.Key, y.ID.Key))
	})
	return jobs, nil
}

// jobEntry describes the job whose record e describes.
func (r record) jobEntry(e core.Entry) core.JobEntry {
	job := core.JobEntry{ID: r.id, State: r.jobState(), Started: e.FirstSeen, Reason: e.Reason, ReasonSealed: e.ReasonSealed, CutShort: e.CutShort}
	if r.isOwed() {
		job.Deadline, job.Attempts = timeOf(r.Deadline), int(r.tries)
	}
	if job.State == core.JobWaiting {
		job.Due = timeOf(r.due)
	}
	return job
}

func withInput(job core.JobEntry, seed []byte) core.JobEntry {
	if seed == nil {
		return job
	}
	opening, err := payload.DecodeOpening(seed, placeOf(job.ID))
	kind, content, _ := payload.Decode(opening.Input, opening.Seed.InputBinding())
	switch {
	case err == nil && kind == payload.Input:
		job.Input = string(content)
	case err == nil && kind == payload.Sealed:
		job.Sealed = true
	default:
		job.Damaged = true
	}
	return job
}

func (r record) jobState() core.JobState {
	switch {
	case r.State == Cancelled:
		return core.JobCancelled
	case r.State == Purged:
		return core.JobPurged
	case r.State == Done:
		return core.JobFinished
	case r.State == Parked:
		return core.JobParked
	case r.found == core.Running:
		return core.JobRunning
	case r.State == Open:
		return core.JobNotBegun
	}
	return core.JobWaiting
}

// retry returns a statement, up to its WHERE, that retries jobs and parked keys.
func (v view) retry(p *params, within time.Duration) string {
	return fmt.Sprintf(`UPDATE idemkit_records SET
		state      = CASE WHEN job IS NULL THEN 'open' ELSE 'owed' END,
		kept_until = CASE WHEN job IS NULL THEN retention + CAST(%s AS bigint) END,
		due        = CASE WHEN job IS NOT NULL THEN %[1]s END,
		deadline = %s, backoff = 0, crashes = 0, reason = NULL`, p.add(v.now), p.add(v.now+within.Microseconds()))
}

func checkTimeToRetry(within time.Duration) error {
	if within <= 0 {
		return fmt.Errorf("idemkit: a job needs time to be retried in, not %v", within)
	}
	return nil
}

// Retry implements [core.Admin].
func (a Admin) Retry(ctx context.Context, id core.ID, within time.Duration) error {
	if err := checkTimeToRetry(within); err != nil {
		return err
	}
	v, records, err := a.within(ctx, id)
	records = slices.DeleteFunc(records, func(r record) bool { return !r.isOwed() && !r.isParked() })
	if err != nil || len(records) == 0 {
		return cmp.Or(err, core.ErrNoJob)
	}
	return v.changeAbandoned(ctx, records, func(p *params) string { return v.retry(p, within) })
}

// RetryParked implements [core.Admin]. It also takes a job that a retry holds just now:
// an attempt that has found its job parked writes no schedule.
func (a Admin) RetryParked(ctx context.Context, job string, within time.Duration) (retried int64, err error) {
	if err := checkTimeToRetry(within); err != nil {
		return 0, err
	}
	err = a.pages(ctx, walk{state: Parked, only: named(job), pageSize: adminBatch}, func(v view, page []record) error {
		var p params
		// The concatenation keeps the search off the index of states.
		text := v.retry(&p, within) + ` WHERE state || '' = 'parked' AND ` + p.among(page)
		n, err := a.change(ctx, text, p...)
		retried += n
		return err
	})
	return retried, err
}

// end returns the assignments that end a record. One that had no expiry gets it now.
func (v view) end(p *params) string {
	return `lease_ends = NULL, due = NULL, reason = NULL, kept_until = coalesce(kept_until, retention + ` + p.add(v.now) + `)`
}

// Cancel implements [core.Admin].
func (a Admin) Cancel(ctx context.Context, id core.ID) error {
	v, records, err := a.within(ctx, id)
	switch {
	case err != nil || len(records) == 0:
		return cmp.Or(err, core.ErrNotFound)
	case !slices.ContainsFunc(records, record.isRunning) && hasFinished(records):
		return core.ErrFinished
	}
	records = slices.DeleteFunc(records, func(r record) bool { return r.found == core.Done })
	return v.changeAbandoned(ctx, records, func(p *params) string { return `UPDATE idemkit_records SET state = 'cancelled', ` + v.end(p) })
}

func (r record) isRunning() bool { return r.found == core.Running }

// hasFinished reports whether a key or one of its jobs is done, and nothing is owed, parked
// or cancelled. The key may be abandoned all the same, waiting to be told the job's
// result: a refund would then undo an order that exists.
func hasFinished(records []record) bool {
	finished := false
	for _, r := range records {
		if r.State == Cancelled || r.isOwed() || r.isParked() {
			return false
		}
		finished = finished || r.found == core.Done
	}
	return finished
}

// changeAbandoned applies update to all of these unfinished records or, with
// [core.ErrRunning], to none: if one is running, or has been written since it was read.
func (v view) changeAbandoned(ctx context.Context, records []record, update func(*params) string) error {
	if slices.ContainsFunc(records, record.isRunning) {
		return core.ErrRunning
	}
	slices.SortFunc(records, func(x, y record) int { return slices.Compare(x.digest[:], y.digest[:]) }) // the order of the locks
	return v.Transact(ctx, func(exec Exec) error {
		for _, r := range records {
			var p params
			text := update(&p) + ` WHERE digest = ` + p.add(r.digest[:]) + ` AND owner_token = ` + p.add(r.Owner) +
				` AND lease_ends = ` + p.add(r.LeaseEnds) + ` AND state = ` + p.add(string(r.State))
			if changed, err := exec(text, p...); changed == 0 {
				return cmp.Or(err, core.ErrRunning)
			}
		}
		return nil
	})
}
