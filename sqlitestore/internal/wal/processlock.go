package wal

import (
	"database/sql/driver"
	"math/rand/v2"
	"os"
)

// ProcessLock is how other stores know that this one is still open. A store picks
// a random id, writes it into the holder column of its records, and locks the
// byte of the -wal file at that offset. The kernel drops the lock when the store
// closes or its process dies, and keeps it for a process that is only stopped.
//
// Every process on the database has the same -wal file, whatever its path or its
// container, and SQLite takes no lock on that file.
type ProcessLock struct {
	log *os.File
	// ID is zero where the system has no such lock. A record's lease then decides.
	ID int64
}

// maxID is the largest number that SQLite stores in six bytes.
const maxID = 1<<47 - 1

// Lock takes a lock that lasts until [Log.Close].
func (l *Log) Lock() ProcessLock {
	id := 1 + rand.Int64N(maxID)
	if lockByte(l.file, id) != nil {
		id = 0
	}
	return ProcessLock{l.file, id}
}

// Column returns what this store writes into idemkit_records.holder.
func (p ProcessLock) Column() driver.Value {
	if p.ID == 0 {
		return nil
	}
	return p.ID
}

// Gone reports whether the store with this id is known to be closed or dead.
func (p ProcessLock) Gone(id int64) bool { return id > 0 && id != p.ID && bytesAreFree(p.log, id, 1) }

// Alone reports whether every other store is known to be gone.
func (p ProcessLock) Alone() bool { return bytesAreFree(p.log, 1, maxID) }
