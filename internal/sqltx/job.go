package sqltx

import (
	"context"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/groupcommit"
)

// QueueJob implements [core.JobTransaction]. The write travels with the commit, so
// no role or search path of the handler's can touch it.
//
// An inner transaction that is open now may be the one that the job belongs to, or
// another goroutine's. If it rolls back, neither keeping nor dropping the job is
// sure to be right, so it counts as a write beside it that cannot be repeated.
func (s *Session) QueueJob(c core.Claim, seed []byte, schedule core.Schedule) error {
	if err := s.lock(context.Background()); err != nil {
		return err
	}
	defer s.unlock()
	s.inner.noteBeside(nil, &besideWrite{observed: true})
	return s.Add(groupcommit.NewJobWrite(groupcommit.QueueJob, c, seed, schedule))
}
