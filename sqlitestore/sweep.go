package sqlitestore

import (
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/ownertoken"
	"github.com/idemkit/idemkit/internal/sqlstore"
	"github.com/idemkit/idemkit/internal/testhook"
)

// A record's id is close to its expiry, so the expired ones are at the front.
// The casts let a record with a damaged column be swept.
const (
	selectExpired = `SELECT id, CASE WHEN lease_until IS NULL THEN 0 ELSE CAST(owner AS INTEGER) END, scope, key,
		lease_until IS NOT NULL AND EXISTS (SELECT 1 FROM idemkit_steps WHERE record = id AND length(name) = 0)
		FROM idemkit_records WHERE id <= ? AND expires <= ?`
	deleteExpired = `DELETE FROM idemkit_records WHERE id = ? AND expires <= ?`
)

// expiredRecord is one that the sweep is about to remove.
type expiredRecord struct {
	rowID    int64
	id       core.ID
	halfDone bool
}

// sweep is one step of the sweep. It takes the write lock only if it has work.
func (s *Store) sweep() (swept sqlstore.Swept, err error) {
	now := s.now()
	expired, err := s.findExpired(now)
	if err != nil || len(expired) == 0 {
		return swept, err
	}
	var start time.Time
	err = s.writer.transact(false, func() error {
		start = time.Now()
		for _, r := range expired {
			removed, err := s.writer.exec(deleteExpired, r.rowID, now)
			if err != nil {
				return err
			}
			if removed > 0 {
				swept.Add(r.id, r.halfDone)
			}
		}
		testhook.Reach(testhook.InSweep)
		return nil
	})
	swept.Held = time.Since(start)
	return swept, err
}

// findExpired leaves out a record that this process is still working on, whatever the clock has done.
func (s *Store) findExpired(now int64) (expired []expiredRecord, err error) {
	rows, err := s.own.Query(selectExpired, now, now)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for len(expired) < sqlstore.SweepBatch && rows.Next() {
		var (
			r     expiredRecord
			owner int64
			scope []byte
		)
		if err := rows.Scan(&r.rowID, &owner, &scope, &r.id.Key, &r.halfDone); err != nil {
			return nil, err
		}
		copy(r.id.Scope[:], scope)
		if !ownertoken.InUse(owner) {
			expired = append(expired, r)
		}
	}
	return expired, rows.Err()
}
