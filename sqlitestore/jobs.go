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
	setSchedule = `UPDATE idemkit_records SET state = ?, due = ?, backoff = ?, tries = ?, crashes = ?, reason = ?`
	oweJob      = setSchedule + `, job = ?, first_seen = ?, deadline = ?, retention = ?, kept_until = NULL` + whileOwned
	reschedule  = setSchedule + whileOwned + ` AND job IS NOT NULL`
)

// SaveJob implements [core.JobStore].
func (s *Store) SaveJob(_ context.Context, c core.Claim, seed []byte, schedule core.Schedule) error {
	return s.commit(groupcommit.NewJobWrite(groupcommit.SaveJob, c, seed, schedule)).Err
}

// DueJobs implements [core.JobStore].
func (s *Store) DueJobs(ctx context.Context, name string, limit int) ([]core.JobRecord, error) {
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

// OverdueJobs implements [core.KeyStore].
func (s *Store) OverdueJobs(ctx context.Context, limit int) ([]core.JobRecord, error) {
	return s.tables().OverdueJobs(ctx, limit)
}

// saveJob is [writer.apply] for the kinds SaveJob and QueueJob.
func (w *writer) saveJob(write *groupcommit.Write, now int64) (result groupcommit.Result, err error) {
	if write.Kind == groupcommit.QueueJob {
		if result, err = w.claim(write, now); err != nil {
			return result, err
		}
	}
	c, digest, job, seed := &write.Claim, write.Digest[:], write.Job, write.Response
	state, due := sqlstore.Owed, driver.Value(now+job.DueIn.Microseconds())
	if job.Parked {
		state, due = sqlstore.Parked, nil
	}
	statement := reschedule
	args := []driver.Value{string(state), due, job.Backoff.Microseconds(), int64(job.Attempts), int64(job.Crashes), blobOrNull(job.Reason)}
	if seed != nil {
		statement = oweJob
		args = append(args, []byte(c.ID.Job()), now-job.Age.Microseconds(), now+job.Left.Microseconds(), c.Retention.Microseconds())
	}
	if owned, err := w.exec(statement, append(args, digest, c.Owner)...); owned == 0 || err != nil {
		return groupcommit.Result{Err: core.ErrClaimLost}, err
	}
	if job.ShortSeed != nil {
		_, err = w.exec(insertStep, []byte(sqlstore.ShortSeedName), now, job.ShortSeed, digest, c.Owner)
	}
	if seed == nil || err != nil {
		return groupcommit.Result{NeedsSync: true}, err
	}
	return w.saveStep(write, now)
}
