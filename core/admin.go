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
	// Release removes a record, so that the next request with its key runs.
	// It returns [ErrNotFound], or [ErrRunning] for a live claim without force.
	// It returns only once live servers see the change.
	Release(ctx context.Context, id ID, force bool) error
	// Purge erases one caller's stored responses, and returns their number.
	// The keys stay done: a retry gets 410 and does not run. Running claims are
	// skipped. It returns only once live servers see the change.
	Purge(ctx context.Context, scope ScopeHash) (int64, error)
	// CopyTo gives dst every record that it lacks, for the time that each has
	// left, and returns their number. A running record arrives as abandoned,
	// so stop the servers first.
	CopyTo(ctx context.Context, dst Store) (int64, error)
}

var (
	// ErrNotFound means that a key has no record.
	ErrNotFound = errors.New("idemkit: no record has this scope and key")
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
	ID    ID
	State State
	// LeaseEnds is zero for a done record.
	LeaseEnds time.Time
	Expires   time.Time
	// Status is that of the stored response: zero if there is none to replay.
	Status int
	// ResponseBytes is the size of the stored response.
	ResponseBytes int
	// Damaged says that the stored response fails its checksum.
	Damaged bool
}
