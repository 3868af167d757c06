package sqlitestore

import (
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/ownertoken"
	"github.com/idemkit/idemkit/internal/sqlstore"
	"github.com/idemkit/idemkit/internal/testhook"
)

// A record's id is close to its expiry, so the expired ones are at the front of the table,
// and a key needs no index for the sweep. A record that may be kept for any time would
// stay at the front, and be read by every sweep. So jobs, keys that have been parked and
// the marks of released keys are set aside: their ids are negative, and they have an index.
const (
	aside     = 1 << 62
	moveAside = `UPDATE idemkit_records SET id = -1 - abs(random() % (1 << 60)) WHERE id >= 0 AND`
)

// The casts let a record with a damaged column be swept.
const (
	expiredColumns = `SELECT id, CASE WHEN lease_ends IS NULL THEN 0 ELSE CAST(owner_token AS INTEGER) END, scope, key,
		lease_ends IS NOT NULL AND EXISTS (SELECT 1 FROM idemkit_steps WHERE record = id AND length(name) = 0) FROM idemkit_records `
	selectExpired = expiredColumns + `INDEXED BY idemkit_records_aside WHERE id < 0 AND kept_until <= $1
		UNION ALL ` + expiredColumns + `WHERE id BETWEEN 0 AND $1 AND kept_until <= $1`
	deleteExpired = `DELETE FROM idemkit_records WHERE id = ? AND kept_until <= ?`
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
	rows, err := s.own.Query(selectExpired, now)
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
