package pgstore

import (
	"context"
	"fmt"
	"iter"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/groupcommit"
)

// useIndexes leaves the planner only plans whose cost follows the rows that are returned.
const useIndexes = `SET LOCAL enable_seqscan = off; SET LOCAL enable_sort = off;
	SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off`

// SaveJob implements [core.JobStore].
func (s *Store) SaveJob(_ context.Context, c core.Claim, seed []byte, schedule core.Schedule) error {
	return s.do(lockWait, groupcommit.NewJobWrite(groupcommit.SaveJob, c, seed, schedule)).Err
}

// DueJobs implements [core.JobStore].
func (s *Store) DueJobs(ctx context.Context, name string, limit int) ([]core.JobRecord, error) {
	if s.open.Err() != nil {
		return nil, core.ErrClosed
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return s.tables().DueJobs(ctx, name, limit)
}

// OwedJobs implements [core.JobStore].
func (s *Store) OwedJobs(ctx context.Context, name string) iter.Seq2[core.JobRecord, error] {
	return s.tables().OwedJobs(ctx, name)
}

// JobsOf implements [core.JobStore].
func (s *Store) JobsOf(ctx context.Context, id core.ID) ([]core.JobRecord, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return s.tables().JobsOf(ctx, id)
}

// recordKind returns what idemkit_apply2, which knows no jobs, is to do for a
// write of this kind. idemkit_apply_jobs does the rest.
func recordKind(kind groupcommit.Kind) groupcommit.Kind {
	switch kind {
	case groupcommit.SaveJob: // checks the owner, locks the record, and saves the seed unless it is there
		return groupcommit.SaveStep
	case groupcommit.QueueJob: // changes nothing
		return loadStep
	}
	return kind
}

// appendJob adds to a write's JSON object what idemkit_apply_jobs needs to know.
func appendJob(object []byte, w *groupcommit.Write, name string) []byte {
	object = fmt.Appendf(object, `,"job_kind":%q,"name_size":%d`, w.Kind, len(name))
	if s := w.Schedule; s != nil {
		object = fmt.Appendf(object, `,"age":%d,"time_left":%d,"backoff":%d,"tries":%d`,
			s.Age.Microseconds(), s.Left.Microseconds(), s.Backoff.Microseconds(), s.Attempts)
		if !s.Parked {
			object = fmt.Appendf(object, `,"due_in":%d`, s.DueIn.Microseconds())
		}
	}
	return object
}
