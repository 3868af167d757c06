package core

import (
	"context"
	"iter"
	"time"
)

// JobStore is a [StepStore] that also keeps jobs, as [Job] needs.
//
// A job has a record like any other, whose [ID.Job] is its name. Once it has a
// [Schedule] it is owed: the record then never expires, whatever a claim or a
// renewal says. Save and Free remove the schedule in the same atomic step.
type JobStore interface {
	StepStore
	// SaveJob gives c's record a schedule, and saves seed as [StepStore.SaveStep]
	// would under the empty name, both or neither. Later calls have no seed, and
	// leave Age and Left as they are. It returns only once that is durable. It
	// returns [ErrClaimLost] unless the record is c.Owner's and not done.
	SaveJob(ctx context.Context, c Claim, seed []byte, schedule Schedule) error

	// DueJobs returns up to limit owed jobs of this name that are abandoned, due
	// and not parked, the longest due first. Its cost must not grow with the number
	// of other records.
	DueJobs(ctx context.Context, name string, limit int) ([]JobRecord, error)

	// OwedJobs yields every owed job of this name, with its Seed, in any order.
	// The loop's body may call the store.
	OwedJobs(ctx context.Context, name string) iter.Seq2[JobRecord, error]

	// JobsOf returns the unexpired records, owed or not, of the jobs for which
	// [ID.Within] reports true of id.
	JobsOf(ctx context.Context, id ID) ([]JobRecord, error)
}

// JobTransaction is a [Transaction] of a [JobStore].
type JobTransaction interface {
	Transaction
	// QueueJob adds to the transaction a record for c, whose key is new. It is
	// abandoned from the start, and owed as after [JobStore.SaveJob].
	QueueJob(c Claim, seed []byte, schedule Schedule) error
}

// Schedule is when an owed job may be tried. Its times count from the moment at
// which the store writes or reads it, so that only the store's clock matters.
type Schedule struct {
	// Age is the time since the job's start.
	Age time.Duration
	// Left is the time until its deadline, and negative after that.
	Left time.Duration
	// DueIn is the time until [Engine.Finish] may try it. It means nothing if Parked is set.
	DueIn  time.Duration
	Parked bool
	// Backoff is the wait after its latest attempt. It is zero if there has been
	// none since it was queued, or since [Admin.Retry].
	Backoff time.Duration
	// Attempts counts those that have started.
	Attempts int
	// Crashes counts the latest attempts in a row that have not come to an end: the
	// one that is running, and those that died with their process.
	Crashes int
	// Reason says why it is parked. It holds a payload's bytes, which may be sealed.
	Reason string
}

// JobRecord is a job's record, as a [JobStore] read it.
type JobRecord struct {
	ID          ID
	Fingerprint [32]byte
	Owner       int64
	// Schedule is nil unless the job is owed.
	Schedule *Schedule
	// Seed is what SaveJob was given. Only OwedJobs need set it.
	Seed []byte
	// SeedBytes is the length of that seed, by which [Engine.Finish] bounds its
	// memory. Only DueJobs and [KeyStore.OverdueJobs] need set it.
	SeedBytes int64
	// Retention is that of the claim with which the job became owed. If it is zero,
	// the policy's applies.
	Retention time.Duration
}
