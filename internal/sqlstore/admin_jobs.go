package sqlstore

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/ownertoken"
	"github.com/idemkit/idemkit/internal/payload"
)

// countJobs fills in what [core.Stats] says of jobs.
func (v view) countJobs(ctx context.Context, s *core.Stats) error {
	if !v.hasJobs {
		return nil
	}
	var oldest int64
	err := v.DB.QueryRowContext(ctx, `SELECT count(due), count(*) - count(due), coalesce(min(started) FILTER (WHERE due IS NOT NULL), $1)
		FROM idemkit_jobs WHERE (SELECT lease_until FROM idemkit_records WHERE idemkit_records.digest = idemkit_jobs.digest) IS NOT NULL`,
		v.now).Scan(&s.UnfinishedJobs, &s.ParkedJobs, &oldest)
	s.OldestJob = micros(max(0, v.now-oldest))
	return err
}

// Jobs implements [core.Admin].
func (a Admin) Jobs(ctx context.Context) iter.Seq2[core.JobEntry, error] {
	return func(yield func(core.JobEntry, error) bool) {
		hasJobs, err := a.Schema.ForJobs.IsIn(ctx, a.DB)
		if hasJobs {
			err = a.eachOwed(ctx, "", func(v view, r jobRow) bool { return yield(v.jobEntry(r), nil) })
		}
		if err != nil {
			yield(core.JobEntry{}, err)
		}
	}
}

// ShowJobs implements [core.Admin].
func (a Admin) ShowJobs(ctx context.Context, id core.ID) (entries []core.JobEntry, err error) {
	v, err := a.view(ctx)
	if err != nil || !v.hasJobs {
		return nil, err
	}
	rows, err := v.within(ctx, id, true)
	for _, r := range rows {
		if r.ID.Job() != "" {
			entries = append(entries, v.jobEntry(r))
		}
	}
	slices.SortFunc(entries, func(x, y core.JobEntry) int {
		return cmp.Or(x.Started.Compare(y.Started), cmp.Compare(x.ID.Key, y.ID.Key))
	})
	return entries, err
}

func (v view) jobEntry(r jobRow) core.JobEntry {
	e := core.JobEntry{ID: r.ID, State: r.jobState(), Started: time.UnixMicro(r.firstSeen)}
	if s, now := r.Schedule, time.UnixMicro(v.now); s != nil {
		e.Started, e.Deadline, e.Attempts = now.Add(-s.Age), now.Add(s.Left), s.Attempts
		if e.State == core.JobWaiting {
			e.Due = now.Add(s.DueIn)
		}
	}
	if r.Seed == nil {
		return e
	}
	opening, err := payload.DecodeOpening(r.Seed, payload.Place{Scope: r.ID.Scope, Key: r.ID.Key})
	kind, content, _ := payload.Decode(opening.Input, opening.Seed.InputBinding())
	switch {
	case err == nil && kind == payload.Input:
		e.Input = string(content)
	case err == nil && kind == payload.Sealed:
		e.Sealed = true
	default:
		e.Damaged = true
	}
	return e
}

func (r jobRow) jobState() core.JobState {
	switch {
	case ownertoken.IsRevoked(r.Owner):
		return core.JobCancelled
	case r.state == core.Done && r.Fingerprint == [32]byte{}:
		return core.JobPurged
	case r.state == core.Done:
		return core.JobFinished
	case r.Schedule != nil && r.Schedule.Parked:
		return core.JobParked
	case r.state == core.Running:
		return core.JobRunning
	case r.Schedule == nil:
		return core.JobNotBegun
	}
	return core.JobWaiting
}

// Retry implements [core.Admin].
func (a Admin) Retry(ctx context.Context, id core.ID, within time.Duration) error {
	if within <= 0 {
		return fmt.Errorf("idemkit: a job needs time to be retried in, not %v", within)
	}
	v, err := a.view(ctx)
	if err != nil {
		return err
	}
	records, err := v.recordsWithin(ctx, id)
	if err != nil {
		return err
	}
	owed, err := idle(slices.DeleteFunc(records, func(f found) bool { return f.state == core.Done || f.Expires != Never }))
	switch {
	case err != nil:
		return err
	case len(owed.digests) == 0:
		return core.ErrNoJob
	}
	among, args := withDigests(owed.digests)
	changed, err := a.Change(ctx, fmt.Sprintf(`UPDATE idemkit_jobs SET due = %d, deadline = %d, backoff = 0
		WHERE digest IN (SELECT digest FROM idemkit_records WHERE %s)`,
		v.now, v.now+within.Microseconds(), v.allOrNone(among+` AND `+v.stillIdle(owed), len(owed.digests))), args...)
	if err == nil && changed == 0 {
		return core.ErrRunning
	}
	return err
}

// Cancel implements [core.Admin]. A key and its jobs end in one statement, which
// does nothing if any of them has been claimed since it was read.
func (a Admin) Cancel(ctx context.Context, id core.ID) error {
	v, err := a.view(ctx)
	if err != nil {
		return err
	}
	records, err := v.recordsWithin(ctx, id)
	if err != nil {
		return err
	}
	unfinished, err := idle(records)
	switch {
	case err != nil:
		return err
	case len(records) == 0:
		return core.ErrNotFound
	case hasFinished(records):
		return core.ErrFinished
	}
	if len(unfinished.digests) > 0 {
		among, args := withDigests(unfinished.digests)
		changed, err := a.Change(ctx, `UPDATE idemkit_records SET lease_until = NULL, owner = -abs(owner) WHERE `+
			v.allOrNone(among+` AND `+v.stillIdle(unfinished), len(unfinished.digests)), args...)
		if err != nil {
			return err
		}
		if changed == 0 {
			return core.ErrRunning
		}
	}
	var all []Digest
	for _, f := range records {
		all = append(all, DigestOf(f.id))
	}
	return v.settle(ctx, all)
}

// hasFinished reports whether a key or one of its jobs is done, and no job is owed
// or cancelled. The key may be abandoned all the same, waiting to be told the job's
// result: a refund would then undo an order that exists.
func hasFinished(records []found) bool {
	finished := false
	for _, f := range records {
		if ownertoken.IsRevoked(f.Owner) || f.state != core.Done && f.Expires == Never {
			return false
		}
		finished = finished || f.state == core.Done
	}
	return finished
}

// recordsWithin returns the records that are [core.ID.Within] id. Unlike within,
// it needs none of the schema's additions.
func (v view) recordsWithin(ctx context.Context, id core.ID) (records []found, err error) {
	first, last := digestsAround(id)
	for f, err := range v.find(ctx, `AND digest BETWEEN $2 AND $3`, first, last) {
		if err != nil {
			return nil, err
		}
		if f.id.Within(id) {
			records = append(records, f)
		}
	}
	return records, nil
}

// idleRecords are abandoned ones, as they were read.
type idleRecords struct {
	digests []Digest
	owners  []string
	// dead are those of their holders that are gone, though a lease may not have run out.
	dead []int64
}

// idle returns the abandoned ones among records, or [core.ErrRunning] if one is running.
func idle(records []found) (r idleRecords, err error) {
	for _, f := range records {
		if f.state == core.Done {
			continue
		}
		if f.state == core.Running || ownertoken.InUse(f.Owner) {
			return r, core.ErrRunning
		}
		r.digests, r.owners = append(r.digests, DigestOf(f.id)), append(r.owners, fmt.Sprint(f.Owner))
		if f.holderGone {
			r.dead = append(r.dead, f.holder)
		}
	}
	return r, nil
}

// stillIdle returns a condition on one of these records: that nobody has claimed, renewed or saved it.
func (v view) stillIdle(r idleRecords) string {
	return `owner IN (` + strings.Join(r.owners, ",") + `) AND lease_until IS NOT NULL AND ` + v.notRunning(r.dead)
}
