// Package sqlstore is what the SQLite and PostgreSQL stores have in common: their
// rows, migration, the sweep's pace, and the operator's view. Both name their
// columns alike.
package sqlstore

import (
	"bytes"
	"crypto/sha256"
	"slices"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/payload"
)

// Digest stands for an ID in the index. It is part of the format.
type Digest [16]byte

// DigestOf returns the digest of id. A client cannot aim at another caller's:
// that takes a second preimage of 128 bits.
//
// A job's digest begins as that of the request or Do that ran it, so that the
// index leads from a key to its jobs.
func DigestOf(id core.ID) Digest {
	digest := hash(id.Scope, id.Key)
	if id.Job() != "" {
		caller := hash(id.Scope, payload.CallerKey(id.Key))
		copy(digest[:sharedBytes], caller[:])
	}
	return digest
}

// sharedBytes is how much of its digest a key shares with its jobs.
const sharedBytes = 8

// digestsAround returns bounds between which lie the digests of id and of its jobs.
func digestsAround(id core.ID) (first, last []byte) {
	digest := DigestOf(id)
	first = digest[:sharedBytes]
	return first, slices.Concat(first, bytes.Repeat([]byte{0xff}, len(digest)-sharedBytes))
}

func hash(scope core.ScopeHash, key string) Digest {
	sum := sha256.Sum256(append(append(make([]byte, 0, 128), scope[:]...), key...))
	return Digest(sum[:16])
}

// Never is when the record of an owed job expires: the start of the year 9999. So
// no release sweeps it, though it knows nothing of jobs.
const Never int64 = 253370764800_000000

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
