// Package sqlstore is what the SQLite and PostgreSQL stores have in common: their
// rows, migration, the sweep's pace, and the operator's view. Both name their
// columns alike.
package sqlstore

import (
	"crypto/sha256"

	"github.com/idemkit/idemkit/core"
)

// Digest stands for an ID in the index. It is part of the format.
type Digest [16]byte

// DigestOf returns the digest of id. A client cannot aim at another caller's:
// that takes a second preimage of 128 bits.
func DigestOf(id core.ID) Digest {
	sum := sha256.Sum256(append(append(make([]byte, 0, 128), id.Scope[:]...), id.Key...))
	return Digest(sum[:16])
}

// Row is a stored record. Its times are in microseconds since 1970.
type Row struct {
	Fingerprint [32]byte
	Owner       int64
	// LeaseUntil is zero, and NULL in the table, once the record is done.
	LeaseUntil int64
	Expires    int64
	Response   []byte
}

// State returns where a row that has not expired stands at now.
func (r Row) State(now int64) core.State {
	switch {
	case r.LeaseUntil == 0:
		return core.Done
	case r.LeaseUntil > now:
		return core.Running
	}
	return core.Abandoned
}
