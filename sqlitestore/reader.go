package sqlitestore

import (
	"errors"
	"runtime"
	"sync/atomic"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/sqlstore"
)

// reader looks records and steps up without the write lock.
type reader struct {
	preparedConn
	// synced is a value of this connection's PRAGMA data_version at which all
	// that it could see was on disk. Any commit changes that pragma.
	synced atomic.Int64
}

// readers holds the readers that are idle. It is closed with the store.
type readers chan *reader

func openReaders(c connector) (readers, error) {
	idle := make(readers, min(runtime.GOMAXPROCS(0), 4))
	for range cap(idle) {
		raw, err := c.forStore().open()
		if err != nil {
			return nil, errors.Join(err, idle.close(len(idle)))
		}
		r := &reader{preparedConn: prepareOn(raw)}
		r.synced.Store(-1)
		idle <- r
	}
	return idle, nil
}

// close waits for the readers in use. There are count in all.
func (idle readers) close(count int) (err error) {
	for range count {
		err = errors.Join(err, (<-idle).close())
	}
	close(idle)
	return err
}

// read runs look on a reader. If look saw something that may not be on disk yet,
// read returns once it is.
func (s *Store) read(look func(*reader) (needsSync bool, err error)) error {
	r, open := <-s.readers
	if !open {
		return core.ErrClosed
	}
	var version int64
	needsSync, err := look(r)
	if needsSync && err == nil {
		version, err = r.pragma("PRAGMA data_version")
	}
	s.readers <- r
	switch {
	case err != nil:
		return err
	case !needsSync || r.synced.Load() == version:
		return s.wal.err()
	}
	if err = s.wal.sync(); err == nil {
		r.synced.Store(version)
	}
	return err
}

// readClaim answers a claim from the record that stands in its way, if one does.
// It leaves a fault to the writer, which will meet it too.
func (s *Store) readClaim(write sqlstore.Write) (result sqlstore.Result, stands bool) {
	now := s.now() // before the read, or a lease renewed in between would seem over
	err := s.read(func(r *reader) (bool, error) {
		row, found, err := r.find(write.Digest[:], s.writer.holder)
		// A holder that is gone now may have saved since the read: only the writer can tell.
		if found && !row.holderGone {
			result, stands = s.writer.inTheWay(row, &write, now)
		}
		return result.NeedsSync, err
	})
	result.NeedsSync = false
	return result, stands && err == nil
}
