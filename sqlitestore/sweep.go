package sqlitestore

import (
	"time"

	"github.com/idemkit/idemkit/internal/crashpoint"
	"github.com/idemkit/idemkit/internal/sqlstore"
)

// A record's id is close to its expiry, so the expired ones are at the front.
const expired = ` FROM idemkit_records WHERE id <= ?1 AND expires <= ?1`

// sweep is one step of the sweep. It takes the write lock only if it has work.
func (s *Store) sweep() (removed int64, held time.Duration, err error) {
	var due bool
	if err := s.own.QueryRow(`SELECT EXISTS (SELECT 1`+expired+`)`, s.now()).Scan(&due); err != nil || !due {
		return 0, 0, err
	}
	var start time.Time
	err = s.writer.transact(false, func() error {
		start = time.Now()
		removed, err = s.writer.exec(`DELETE FROM idemkit_records WHERE id IN (SELECT id`+expired+`
			AND (lease_until IS NULL OR NOT idemkit_alive(owner)) LIMIT ?2)`, s.now(), int64(sqlstore.SweepBatch))
		crashpoint.Reach(crashpoint.InSweep)
		return err
	})
	return removed, time.Since(start), err
}
