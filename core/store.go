package core

import (
	"context"
	"crypto/sha256"
	"errors"
	"strings"
	"time"

	"github.com/idemkit/idemkit/internal/payload"
)

// Store keeps one record for each key. Each method is one atomic step, safe
// across goroutines and processes, and judges time by the store's own clock.
// The engine sets no deadline, so a store bounds its own waits.
//
// Package storetest checks an implementation.
type Store interface {
	// Claim makes c the running record of its key and returns [Claimed] if the
	// key has no record, an expired one, or an abandoned one whose owner is
	// c.Replaces. Otherwise it changes nothing and returns the record.
	Claim(ctx context.Context, c Claim) (Record, error)

	// Renew ends the lease c.Lease from now, and lets the record expire
	// c.Retention after that. A lease of zero leaves the record abandoned.
	// It returns [ErrClaimLost] unless the record is c.Owner's and not done.
	Renew(ctx context.Context, c Claim) error

	// Save makes the record done, with a response that may be empty, for
	// c.Retention from now. It returns only once that is durable. A repeated
	// Save succeeds and changes nothing. It returns [ErrClaimLost] unless the
	// record is c.Owner's.
	Save(ctx context.Context, c Claim, response []byte) error

	// Free removes the record. It returns [ErrClaimLost] unless the record is
	// c.Owner's and not done.
	Free(ctx context.Context, c Claim) error
}

var (
	// ErrClaimLost means that a record is gone, or is no longer the caller's.
	ErrClaimLost = errors.New("idemkit: the claim on this key was lost")
	// ErrClosed comes from every method of a closed store, and ends retries.
	ErrClosed = errors.New("idemkit: the store is closed")
)

// ID names a record: one caller's key.
type ID struct {
	Scope ScopeHash
	Key   string
}

// callPrefix keeps the keys of [Do] apart from those of HTTP, which cannot hold
// a control character. It is part of the format.
const callPrefix = "do\x1f"

// CallKey returns the [Call.Key] of a record that [Do] wrote. For a record of
// an HTTP request it returns id.Key and false. For a job's record it answers as
// for the request or Do that ran the job; a job that was queued, or run with no
// key, has a random key.
func (id ID) CallKey() (key string, isCall bool) {
	return strings.CutPrefix(payload.CallerKey(id.Key), callPrefix)
}

// Job returns the name of the [Job] whose record this is, or "" for any other record.
func (id ID) Job() string {
	name, _ := payload.CutJobKey(id.Key)
	return name
}

// Within reports whether id is outer, or the record of a job that outer has run.
func (id ID) Within(outer ID) bool {
	return id == outer || id.Scope == outer.Scope && payload.CallerKey(id.Key) == outer.Key
}

func (id ID) place() payload.Place { return payload.Place{Scope: id.Scope, Key: id.Key} }

// ScopeHash stands for a caller. The scope itself, often a token, is never stored.
type ScopeHash [16]byte

// HashScope returns the hash under which the keys of scope are stored.
func HashScope(scope string) ScopeHash {
	sum := sha256.Sum256([]byte(scope))
	return ScopeHash(sum[:16])
}

// Claim is one request's bid for a key.
type Claim struct {
	ID ID
	// Fingerprint tells this request from another with the same key.
	Fingerprint [32]byte
	// Owner is a random token, never zero, that every later write must show.
	Owner int64
	// Replaces is the owner of the abandoned record to take over, or zero.
	Replaces int64
	// Lease is how long the record counts as running without a renewal.
	Lease time.Duration
	// Retention is how long it is kept once it is done or abandoned.
	Retention time.Duration
	// Durable asks that the claim itself survive a power loss.
	Durable bool
	// Route is the method and path, as in "POST /orders", for an operator to see.
	// It may be empty, is at most 256 bytes, and need not be UTF-8.
	Route string
	// Recovery is for a [KeyStore], which keeps it from each Claim and Renew.
	Recovery Recovery
}

// Record is what a claim found. A [Claimed] or [Running] one needs only State.
type Record struct {
	State       State
	Fingerprint [32]byte
	Owner       int64
	// Response is what was saved. Nobody may modify it.
	Response []byte
	// Cancelled says that an operator, or [KeyStore.Withdraw], made the record done.
	Cancelled bool
}

// State is where a record stands in the state machine.
type State string

const (
	// Claimed means that the caller now owns the key.
	Claimed State = "claimed"
	// Running means that another request holds the lease.
	Running State = "running"
	// Abandoned means that the lease ran out before a response was saved.
	Abandoned State = "abandoned"
	// Done means that the handler has run, and must not run again.
	Done State = "done"
)

// StepStore is a [Store] that also keeps the steps of a record, as [Step] needs.
// A claim that takes over an abandoned record keeps its steps. Whatever else
// removes or replaces a record, such as Free or expiry, removes them too.
type StepStore interface {
	Store
	// SaveStep adds a payload, never empty, to c's record under a name that may
	// be. It returns only once that and the claim are durable. If the name is
	// taken it succeeds and changes nothing. It returns [ErrClaimLost] unless
	// the record is c.Owner's and not done.
	SaveStep(ctx context.Context, c Claim, name string, payload []byte) error

	// LoadStep returns what was saved under name, or nil. What it returns is
	// durable, and nobody may modify it. It returns [ErrClaimLost] unless the
	// record is c.Owner's and not done.
	LoadStep(ctx context.Context, c Claim, name string) ([]byte, error)
}

// StepTransaction is a [Transaction] of a [StepStore].
type StepTransaction interface {
	Transaction
	// CommitStep is Commit for a step: the same commit saves payload as
	// [StepStore.SaveStep] does, or nothing commits. If the name is taken,
	// nothing commits and it returns an error.
	CommitStep(c Claim, name string, payload []byte) error
}
