package core

import (
	"context"
	"errors"
	"iter"
	"time"
)

// Admin is the operator's view of a store, safe beside live servers. It comes
// from the Admin method of a SQL store, and never sees an expired record.
//
// It is for calling, not for implementing: later releases may add methods.
type Admin interface {
	// Stats counts the records. It reads them all.
	Stats(ctx context.Context) (Stats, error)
	// List yields the running and abandoned records.
	List(ctx context.Context) iter.Seq2[Entry, error]
	// Show returns one record, or [ErrNotFound].
	Show(ctx context.Context, id ID) (Entry, error)
	// Find yields the records of key under every scope, those of [Do] too. It
	// reads them all.
	Find(ctx context.Context, key string) iter.Seq2[Entry, error]
	// Steps returns a record's finished steps, oldest first, or [ErrNotFound].
	Steps(ctx context.Context, id ID) ([]StepEntry, error)
	// StepKey returns the downstream key that [Step] gives the step of this name,
	// whether or not it has run. It returns [ErrNotFound] or [ErrNoSteps].
	StepKey(ctx context.Context, id ID, name string) (string, error)
	// Release removes a record and its steps, so that the next request with its key runs.
	// It returns [ErrNotFound], or [ErrRunning] for a live claim without force.
	// It returns only once live servers see the change.
	Release(ctx context.Context, id ID, force bool) error
	// Purge erases one caller's responses, results, steps, fingerprints and routes,
	// and returns the number of responses and results. Done and abandoned keys end
	// as done: any request with one gets 410 and does not run. Running claims are
	// skipped. It returns only once live servers see the change.
	Purge(ctx context.Context, scope ScopeHash) (int64, error)
	// CopyTo gives dst every record that it lacks, with its steps, for the time
	// that each has left, and returns their number. A running record arrives as
	// abandoned, so stop the servers first. After an error, call it again. If dst
	// is no [StepStore], an unfinished record with steps is an error.
	CopyTo(ctx context.Context, dst Store) (int64, error)
}

var (
	// ErrNotFound means that a key has no record.
	ErrNotFound = errors.New("idemkit: no record has this scope and key")
	// ErrNoSteps means that no step of a record has begun, so that it has given out
	// no downstream key, or that its steps were purged.
	ErrNoSteps = errors.New("idemkit: no step of this key has begun, or its steps were purged")
	// ErrRunning means that a request holds the key.
	ErrRunning = errors.New("idemkit: a request with this key is still running")
)

// Stats counts a store's records by state.
type Stats struct {
	Running, Abandoned, Done int64
	// Expired records are waiting for the sweep.
	Expired int64
	// ResponseBytes is the size of the responses of the done records.
	ResponseBytes int64
}

// Entry describes a record to an operator.
type Entry struct {
	// ID.CallKey tells a record of [Do] from one of an HTTP request.
	ID    ID
	State State
	// LeaseEnds is zero for a done record.
	LeaseEnds time.Time
	Expires   time.Time
	// Status is that of the stored response: zero if there is none to replay, if it
	// is sealed, and for a record of [Do].
	Status int
	// ResponseBytes is the size of the stored response or result.
	ResponseBytes int
	// Damaged says that the stored response fails its checksum.
	Damaged bool
	// Sealed says that it is encrypted with one of [Config.Secrets].
	Sealed bool
	// FirstSeen is the time of the first claim, and Attempts counts it and each
	// takeover. They are zero if a server of the first release made that claim.
	FirstSeen time.Time
	Attempts  int
	// Route is [Claim.Route], as in "POST /orders". It is empty under [Config.Secrets].
	Route string
	// Steps is the number of finished steps.
	Steps int
}

// StepEntry describes a finished step to an operator.
type StepEntry struct {
	Name string
	// Key is the downstream key that the step was given, unless that is lost to damage.
	Key      string
	Finished time.Time
	// ResultBytes is the size of the stored result.
	ResultBytes int
	// Sealed and Damaged are as in [Entry].
	Sealed, Damaged bool
}
