package sqltx

import (
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/groupcommit"
)

// QueueJob implements [core.JobTransaction]. The write travels with the commit, so
// neither a savepoint nor a role or search path of the handler's can touch it.
func (s *Session) QueueJob(c core.Claim, seed []byte, schedule core.Schedule) error {
	return s.Add(groupcommit.NewJobWrite(groupcommit.QueueJob, c, seed, schedule))
}
