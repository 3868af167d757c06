package pgstore

import (
	"context"
	"iter"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/groupcommit"
)

// SaveJob implements [core.JobStore].
func (s *Store) SaveJob(_ context.Context, c core.Claim, seed []byte, schedule core.Schedule) error {
	return s.do(lockWait, groupcommit.NewJobWrite(groupcommit.SaveJob, c, seed, schedule)).Err
}

// DueJobs implements [core.JobStore].
func (s *Store) DueJobs(ctx context.Context, name string, limit int) ([]core.JobRecord, error) {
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

// OverdueJobs implements [core.KeyStore].
func (s *Store) OverdueJobs(ctx context.Context, limit int) ([]core.JobRecord, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return s.tables().OverdueJobs(ctx, limit)
}
