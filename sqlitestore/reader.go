package sqlitestore

import (
	"errors"
	"sync/atomic"

	"github.com/idemkit/idemkit/internal/groupcommit"
)

// reader looks records and steps up without the write lock. Lookups that wait
// together share one read transaction.
type reader struct {
	preparedConn
	// synced is a value of this connection's PRAGMA data_version at which all
	// that it could see was on disk. Any commit changes that pragma.
	synced atomic.Int64
}

func newReader(c connector) (*reader, error) {
	raw, err := c.open()
	if err != nil {
		return nil, err
	}
	r := &reader{preparedConn: prepareOn(raw)}
	r.synced.Store(-1)
	return r, nil
}

// readClaim answers a claim from the record that stands in its way, if one does.
// It leaves a fault to the writer, which will meet it too.
func (s *Store) readClaim(write groupcommit.Write) (result groupcommit.Result, stands bool) {
	result = s.lookups.Do(write)
	return result, result.Record.State != "" && result.Err == nil
}

// readQueued is the goroutine that answers the lookups, a batch at a time.
func (s *Store) readQueued() {
	for s.lookups.Wait() {
		batch := s.lookups.Take()
		version, err := s.readAll(batch)
		if err = errors.Join(err, s.wal.Err()); err != nil {
			groupcommit.Fail(batch, err)
		}
		switch unsynced := s.lookups.FinishSynced(); {
		case len(unsynced) == 0:
		case s.reader.synced.Load() == version:
			groupcommit.Answer(unsynced)
		default:
			s.working.Go(func() {
				if s.syncFor(unsynced) {
					s.reader.synced.Store(version)
				}
				groupcommit.Answer(unsynced)
			})
		}
	}
}

// readAll fills in the results of batch, and returns the data_version that they are of.
func (s *Store) readAll(batch []*groupcommit.Op) (version int64, err error) {
	r, now := s.reader, s.now() // before the read, or a lease renewed in between would seem over
	if _, err := r.exec("BEGIN"); err != nil {
		return 0, err
	}
	for _, op := range batch {
		switch op.Kind {
		case groupcommit.LoadStep:
			op.Result = r.loadStep(&op.Write)
		case groupcommit.LookUp:
			op.Result = r.lookUp(&op.Write, s.writer.process, now)
		default:
			// A process that is gone now may have saved since the read began: only the writer can tell.
			if row, found, _ := r.find(op.Digest[:], s.writer.process); found && !row.HolderGone {
				op.Result, _ = inTheWay(row, &op.Write, now)
			}
		}
	}
	version, err = r.pragma("PRAGMA data_version")
	_, ending := r.exec("ROLLBACK")
	return version, errors.Join(err, ending)
}
