// Package sqlstore is what the SQLite and PostgreSQL stores have in common: their
// rows, migration, the sweep's pace, and the operator's view. Both name their
// columns alike.
package sqlstore

import (
	"bytes"
	"crypto/sha256"
	"slices"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/ownertoken"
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

// Around returns the least and the greatest digest that share d's first bytes. Those of
// a key and its jobs lie between them, and the least is that of the key's [Released] mark.
func (d Digest) Around() (first, last []byte) {
	rest := len(d) - sharedBytes
	return slices.Concat(d[:sharedBytes], make([]byte, rest)), slices.Concat(d[:sharedBytes], bytes.Repeat([]byte{0xff}, rest))
}

func hash(scope core.ScopeHash, key string) Digest {
	sum := sha256.Sum256(append(append(make([]byte, 0, 128), scope[:]...), key...))
	return Digest(sum[:16])
}

// State is the column state of idemkit_records.
type State string

// The states of a record that is unfinished, and so has a lease.
const (
	// Open is a claim, running or abandoned, that is neither owed nor parked.
	Open State = "open"
	// Owed is a job that Finish will try.
	Owed State = "owed"
	// Parked is a job that waits for a person, and ParkedKey any other record that does.
	Parked    State = "parked"
	ParkedKey State = "parked_key"
)

// The states of a row that has ended.
const (
	Done      State = "done"
	Cancelled State = "cancelled"
	Purged    State = "purged"
	// Released is no record, but the mark that [Admin.Release] leaves for a key. Its
	// Owner is the value of [core.Snapshot.Released].
	Released State = "released"
)

// Row is a row of idemkit_records. Its times are in microseconds since 1970, and
// zero where the table has NULL.
type Row struct {
	Key         []byte
	State       State
	Fingerprint [32]byte
	Owner       int64
	// LeaseEnds is zero once the record has ended.
	LeaseEnds int64
	// KeptUntil is when it expires. It is zero while the record is owed or parked.
	KeptUntil int64
	Response  []byte
	Recovery  core.Recovery
	// Deadline is a job's, or the one that [Admin.Retry] gave to a key.
	Deadline int64
	// Holder names the process that last wrote an unfinished record, on SQLite.
	// HolderGone says that this process is known to be gone.
	Holder     int64
	HolderGone bool
	// HasSteps says that idemkit_steps has a row of the record's.
	HasSteps bool
}

// IsAtWork reports whether this process is still working on r. Then r is running and
// has not expired, whatever the clock has done.
func (r *Row) IsAtWork() bool { return r.LeaseEnds != 0 && ownertoken.InUse(r.Owner) }

// HasExpired reports whether r no longer counts at now.
func (r *Row) HasExpired(now int64) bool {
	return r.KeptUntil != 0 && r.KeptUntil <= now && !r.IsAtWork()
}

// Record returns r as a claim would find it at now, if it has not expired.
func (r *Row) Record(now int64) core.Record {
	record := core.Record{State: core.Abandoned, Fingerprint: r.Fingerprint, Owner: r.Owner, Response: r.Response, Cancelled: r.State == Cancelled}
	switch {
	case r.LeaseEnds == 0:
		record.State = core.Done
	case r.LeaseEnds > now && !r.HolderGone, r.IsAtWork():
		record.State = core.Running
	}
	return record
}

func (r *Row) isOwed() bool   { return r.State == Owed || r.State == Parked }
func (r *Row) isParked() bool { return r.State == Parked || r.State == ParkedKey }

// Reading is the rows [Digest.Around] a key that have its scope or are its mark, as of one moment.
type Reading struct {
	Rows []Row
	Now  int64
}

// Snapshot returns the answer to [core.KeyStore.LookUp] of id.
func (reading *Reading) Snapshot(id core.ID, salt []byte) core.Snapshot {
	now := reading.Now
	snapshot := core.Snapshot{Now: time.UnixMicro(now), Salt: salt}
	for _, r := range reading.Rows {
		found := core.Found{
			ID: core.ID{Scope: id.Scope, Key: string(r.Key)}, Record: r.Record(now),
			Recovery: r.Recovery, HasSteps: r.HasSteps, Owed: r.isOwed(), Parked: r.isParked(),
		}
		if r.State == Open && r.Deadline != 0 {
			found.Extension = micros(r.Deadline - now)
		}
		switch {
		case r.HasExpired(now):
		case r.State == Released:
			snapshot.Released = r.Owner
		case found.ID.Within(id):
			snapshot.Records = append(snapshot.Records, found)
		}
	}
	return snapshot
}

func micros(n int64) time.Duration { return time.Duration(n) * time.Microsecond }

// timeOf returns the zero time for zero.
func timeOf(micros int64) time.Time {
	if micros == 0 {
		return time.Time{}
	}
	return time.UnixMicro(micros)
}
