package sqlitestore

import (
	"context"
	"database/sql/driver"
	"iter"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/groupcommit"
	"github.com/idemkit/idemkit/internal/sqlstore"
)

const (
	insertJob = `INSERT OR REPLACE INTO idemkit_jobs (digest, job, started, deadline, retention, due, backoff, tries)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?)`
	updateJob = `UPDATE idemkit_jobs SET due = ?, backoff = ?, tries = ? WHERE digest = ?`
	deleteJob = `DELETE FROM idemkit_jobs WHERE digest = ?`

	// The record keeps its id, so the sweep finds it once the job is done.
	keepOwned  = `UPDATE idemkit_records SET expires = ?` + whileOwned
	keepIfOwed = `UPDATE idemkit_records SET expires = ? WHERE digest = (SELECT digest FROM idemkit_jobs WHERE digest = ?)`
)

// SaveJob implements [core.JobStore].
func (s *Store) SaveJob(_ context.Context, c core.Claim, seed []byte, schedule core.Schedule) error {
	return s.commit(groupcommit.NewJobWrite(groupcommit.SaveJob, c, seed, schedule)).Err
}

// DueJobs implements [core.JobStore].
func (s *Store) DueJobs(ctx context.Context, name string, limit int) ([]core.JobRecord, error) {
	if s.turns.closed.Load() {
		return nil, core.ErrClosed
	}
	return s.tables().DueJobs(ctx, name, limit)
}

// OwedJobs implements [core.JobStore].
func (s *Store) OwedJobs(ctx context.Context, name string) iter.Seq2[core.JobRecord, error] {
	return s.tables().OwedJobs(ctx, name)
}

// JobsOf implements [core.JobStore].
func (s *Store) JobsOf(ctx context.Context, id core.ID) ([]core.JobRecord, error) {
	return s.tables().JobsOf(ctx, id)
}

func (s *Store) tables() sqlstore.Admin { return s.Admin().(sqlstore.Admin) }

// applyToJob is [writer.apply] for a job's record. It keeps idemkit_jobs in step
// with it, which a trigger would make every other record pay for.
func (w *writer) applyToJob(write *groupcommit.Write, now int64) (result groupcommit.Result, err error) {
	switch write.Kind {
	case groupcommit.SaveJob:
		return w.saveJob(write, now)
	case groupcommit.QueueJob:
		if result, err = w.claim(write, now); err != nil {
			return result, err
		}
		return w.saveJob(write, now)
	}
	if result, err = w.applyToRecord(write, now); err != nil || result.Err != nil {
		return result, err
	}
	tookOver := result.Record.State == core.Claimed && write.Claim.Replaces != 0
	switch {
	case write.Kind == groupcommit.Save, write.Kind == groupcommit.Free:
		_, err = w.exec(deleteJob, write.Digest[:])
	case write.Kind == groupcommit.Renew, tookOver:
		_, err = w.exec(keepIfOwed, sqlstore.Never, write.Digest[:])
	}
	return result, err
}

func (w *writer) saveJob(write *groupcommit.Write, now int64) (groupcommit.Result, error) {
	c, digest, schedule := &write.Claim, write.Digest[:], write.Schedule
	if owned, err := w.exec(keepOwned, sqlstore.Never, digest, c.Owner); owned == 0 || err != nil {
		return groupcommit.Result{Err: core.ErrClaimLost}, err
	}
	var due driver.Value
	if !schedule.Parked {
		due = now + schedule.DueIn.Microseconds()
	}
	backoff, tries := schedule.Backoff.Microseconds(), int64(schedule.Attempts)
	if write.Response == nil {
		_, err := w.exec(updateJob, due, backoff, tries, digest)
		return groupcommit.Result{NeedsSync: true}, err
	}
	started, deadline := now-schedule.Age.Microseconds(), now+schedule.Left.Microseconds()
	if _, err := w.exec(insertJob, digest, []byte(c.ID.Job()), started, deadline, c.Retention.Microseconds(), due, backoff, tries); err != nil {
		return groupcommit.Result{}, err
	}
	return w.saveStep(write, now)
}
