package sqlitestore

import (
	"database/sql/driver"
	"math/rand/v2"
	"os"
)

// holder is how other stores know that this one is open. A store picks a random
// id, writes it into its records, and locks that byte of the -wal file. The
// kernel drops the lock when the store closes or its process dies, and keeps it
// for a process that is only stopped.
//
// Every process on the database has the same -wal file, whatever its path or its
// container, and SQLite takes no lock on that file.
type holder struct {
	log *os.File
	id  int64 // zero where the system has no such lock, so that the lease decides
}

// maxHolder is the largest number that SQLite stores in six bytes.
const maxHolder = 1<<47 - 1

// newHolder locks log for as long as it stays open.
func newHolder(log *os.File) holder {
	id := 1 + rand.Int64N(maxHolder)
	if lockByte(log, id) != nil {
		id = 0
	}
	return holder{log, id}
}

// column returns what this store writes into idemkit_records.holder.
func (h holder) column() driver.Value {
	if h.id == 0 {
		return nil
	}
	return h.id
}

// is reports whether id is this store's.
func (h holder) is(id int64) bool { return id != 0 && id == h.id }

// gone reports whether the store with this id is known to be closed or dead.
func (h holder) gone(id int64) bool { return id > 0 && !h.is(id) && bytesAreFree(h.log, id, 1) }

// alone reports whether every other store is known to be gone.
func (h holder) alone() bool { return bytesAreFree(h.log, 1, maxHolder) }
