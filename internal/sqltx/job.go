package sqltx

import (
	"context"
	"fmt"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/groupcommit"
)

// The store writes a transaction's jobs after the handler has returned, when
// TxTimeout no longer bounds it, and on SQLite every other write waits meanwhile.
const (
	maxJobs     = 10_000
	maxJobBytes = 64 << 20
)

var errTooManyJobs = fmt.Errorf("one transaction can queue %d jobs, with %d MiB of input in all: "+
	"queue them from several steps or calls of core.Do, or queue one job for each batch", maxJobs, maxJobBytes>>20)

// QueueJob implements [core.JobTransaction]. The write travels with the commit, so
// no role or search path of the handler's can touch it.
//
// An inner transaction or savepoint that is open now may be the one that the job
// belongs to, or another goroutine's. If it rolls back, neither keeping nor dropping
// the job is sure to be right, so the request fails; see beside.go.
func (s *Session) QueueJob(c core.Claim, seed []byte, schedule core.Schedule) error {
	if err := s.lock(context.Background()); err != nil {
		return err
	}
	defer s.unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return ErrEnded
	} else if s.inner.jobs == maxJobs || s.inner.jobs > 0 && s.inner.jobBytes+len(seed) > maxJobBytes {
		return errTooManyJobs
	}
	s.inner.jobs++
	s.inner.jobBytes += len(seed)
	s.inner.noteWrite(nil)
	s.writes = append(s.writes, groupcommit.NewJobWrite(groupcommit.QueueJob, c, seed, schedule))
	return nil
}
