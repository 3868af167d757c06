package core

import (
	"context"
	"time"
)

// KeyStore is a [JobStore] that can also read a key without claiming it, cancel
// one that has not run, and park one. [Engine.Lookup] and [Engine.Withdraw] need it.
// Without it, downstream keys are random, only a job can be parked, and
// [Engine.Finish] sees only the jobs whose names it has.
type KeyStore interface {
	JobStore
	// LookUp returns what is kept for id and for its jobs, as of one moment. It writes
	// nothing, never waits for a transaction, and what it says is done is durable.
	LookUp(ctx context.Context, id ID) (Snapshot, error)

	// Withdraw makes c's key done and cancelled for c.Retention, with no fingerprint,
	// if it has no record, an expired one, or an abandoned one whose owner is
	// c.Replaces and which has no steps. Every later write of that owner gets
	// [ErrClaimLost]. It returns only once that is durable. For any other record it
	// changes nothing, and returns [ErrClaimLost].
	Withdraw(ctx context.Context, c Claim) error

	// ParkKey parks c's record, which is not a job's, with a reason as in
	// [Schedule.Reason]. The record then never expires, whatever a claim or a renewal
	// says, until Save, Free or an operator ends that. It returns only once that is
	// durable. It returns [ErrClaimLost] unless the record is c.Owner's and not done.
	ParkKey(ctx context.Context, c Claim, reason string) error

	// OverdueJobs returns up to limit owed jobs, of any name, that are abandoned, past
	// their deadline and not parked. Its cost must not grow with the number of other records.
	OverdueJobs(ctx context.Context, limit int) ([]JobRecord, error)
}

// Snapshot is what [KeyStore.LookUp] found.
type Snapshot struct {
	// Records are the unexpired ones that are [ID.Within] the ID that was asked for.
	Records []Found
	// Now is the time by the store's clock.
	Now time.Time
	// Salt is random, made once with the database, and part of its backups. It is
	// empty in a store that cannot be restored.
	Salt []byte
	// Released changes each time that an operator releases the key or one of its jobs.
	// It is zero if that has not happened within the released record's retention.
	Released int64
}

// Found is one record of a [Snapshot].
type Found struct {
	ID ID
	// Record has all its fields, in every state.
	Record
	// Recovery is that of the record's latest claim or renewal.
	Recovery Recovery
	// HasSteps says that [StepStore.SaveStep] or [JobStore.SaveJob] has saved something for it.
	HasSteps bool
	// Owed says that it is a job with a [Schedule], parked or not.
	Owed bool
	// Parked says that it is a job or a key that waits for a person.
	Parked bool
	// Extension is how much is left of the time that [Admin.Retry] gave to a key
	// that is not a job's. It is zero or negative if there is none.
	Extension time.Duration
}

// Recovery says what may follow if a claim is abandoned before any step or job has
// begun. A store that is no [KeyStore] can ignore it. With the zero value, the
// engine that meets the record decides by its own [Config].
type Recovery string

const (
	// RecoverAtomic is for atomic mode: the attempt's writes rolled back, so the key can run again.
	RecoverAtomic Recovery = "atomic"
	// RecoverByRerun is for an attempt that may have had an effect, and whose key runs again all the same.
	RecoverByRerun Recovery = "rerun"
	// RecoverByHand is for an attempt whose outcome is unknown: its key does not run again.
	RecoverByHand Recovery = "by_hand"
)
