package pgstore

import (
	"errors"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/sqlstore"
)

// landsWithin is how long a claim that is not there may still be on its way, in
// the network or in its commit, once the database answers again.
const landsWithin = time.Minute

// takeBack undoes a claim that may have landed, or may yet, though its request was
// refused. Otherwise its key, which never ran, would be held for a lease and then
// abandoned. The owner token keeps it from touching any other claim.
func (s *Store) takeBack(c core.Claim) {
	if c.Lease == 0 { // It holds nothing. CopyTo claims so, and its next run has the same owner.
		return
	}
	undo, expires := s.Free, time.Now().Add(c.Lease+c.Retention)
	if c.Replaces != 0 { // It was abandoned before, and stays so, with its steps.
		undo, c.Lease = s.Renew, 0
	}
	s.working.Go(func() {
		failed := time.Now()
		for pause := 50 * time.Millisecond; sqlstore.Sleep(s.open, pause) == nil; pause = min(2*pause, time.Second) {
			err := undo(s.open, c)
			if !errors.Is(err, core.ErrClaimLost) {
				failed = time.Now()
			}
			if err == nil || time.Since(failed) > landsWithin || time.Now().After(expires) {
				return
			}
		}
	})
}
