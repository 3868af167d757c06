package sqlitestore

import (
	"time"
)

// TestDriver is the name of the driver that the tests run on.
var TestDriver string

// OpenWithClock opens a store on a wall clock that a test can step.
func OpenWithClock(path string, now func() time.Time) (*Store, error) {
	from, err := driverSource(TestDriver, path)
	if err != nil {
		return nil, err
	}
	return open(from, Options{}, func() int64 { return now().UnixMicro() })
}

// Waiting is the number of transactions that wait for their turn.
func (s *Store) Waiting() int { return len(s.turns.waiting) }

// SetPageLimit makes the disk seem full to the store's writer past that many pages.
func (s *Store) SetPageLimit(pages string) error {
	return s.writer.transact(false, func() error {
		return s.writer.conn.Run("PRAGMA max_page_count = " + pages)
	})
}

// BeforeSync calls hook ahead of each sync of the log, which fails with its error.
func (s *Store) BeforeSync(hook func() error) { s.wal.BeforeSync(hook) }

// DropProcessLock makes the store one on a system that has no such lock.
func (s *Store) DropProcessLock() { s.writer.process.ID = 0 }
