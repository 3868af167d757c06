package sqlitestore

import (
	"context"
	"errors"
	"fmt"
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

const (
	checkpointEvery = 250 * time.Millisecond
	// A log of fewer pages is left to grow.
	checkpointPages = 1000
	// If the checkpointer falls behind, a commit does its work at 128 MiB.
	checkpointPragmas = "PRAGMA wal_autocheckpoint = 32768; PRAGMA journal_size_limit = 134217728"
)

// checkpointUntil copies the log into the database, off the commit path. Its
// errors need no report: the commits that they would affect meet them too.
func (s *Store) checkpointUntil(ctx context.Context) {
	for sqlstore.Sleep(ctx, checkpointEvery) == nil {
		if left, err := s.checkpoint("NOOP"); err != nil || left < checkpointPages {
			continue
		}
		// The log is reused only once all of it is copied. Each pass leaves
		// what was written during it, and writers pause for the last alone.
		_, _ = s.checkpoint("PASSIVE")
		_, _ = s.checkpoint("PASSIVE")
		if s.gate.enter() == nil {
			_, _ = s.checkpoint("PASSIVE")
			s.gate.leave()
		}
	}
}

// checkpoint returns how many pages of the log are still to be copied.
func (s *Store) checkpoint(mode string) (left int, err error) {
	var busy, logged, copied int
	if err := s.checkpointer.QueryRow("PRAGMA wal_checkpoint("+mode+")").Scan(&busy, &logged, &copied); err != nil {
		return 0, err
	}
	if busy != 0 {
		return 0, errors.New("another connection is using the log")
	}
	return logged - copied, nil
}

// settle follows an operator's change: it outwaits every server's cache.
func (s *Store) settle(ctx context.Context, erased bool) error {
	seen := time.Now().Add(cacheFor)
	if erased {
		if err := s.emptyLog(ctx); err != nil {
			return fmt.Errorf("sqlitestore: the responses are erased, but the -wal file still has copies; purge again: %w", err)
		}
	}
	return sqlstore.Sleep(ctx, time.Until(seen))
}

// emptyLog tries briefly and often, because each try holds up the writers.
func (s *Store) emptyLog(ctx context.Context) error {
	for start := time.Now(); ; {
		_, err := s.checkpoint("TRUNCATE")
		if err == nil || time.Since(start) > lockWait || sqlstore.Sleep(ctx, 10*time.Millisecond) != nil {
			return err
		}
	}
}
