package groupcommit

import (
	"errors"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/sqlstore"
)

// ErrStepTaken is the result of a [CommitStep] whose name has a payload already.
var ErrStepTaken = errors.New("idemkit: the record already has a step of this name")

// Kind is the method of a store that a [Write] stands for.
type Kind string

// The kinds. PostgreSQL's function knows them by these names.
const (
	Claim Kind = "claim"
	Renew Kind = "renew"
	Save  Kind = "save"
	Free  Kind = "free"
	// SaveStep and CommitStep differ on a name that is taken: see [ErrStepTaken].
	SaveStep   Kind = "save_step"
	CommitStep Kind = "commit_step"
	// SaveJob and QueueJob are those of [core.JobStore] and [core.JobTransaction].
	SaveJob  Kind = "save_job"
	QueueJob Kind = "queue_job"
	// LoadStep writes nothing: SQLite queues it for its reader. The step's payload
	// comes back in Result.Record.Response.
	LoadStep Kind = "load_step"
)

// Write is one call to a [core.Store].
type Write struct {
	Kind     Kind
	Claim    core.Claim
	Digest   sqlstore.Digest
	Response []byte         // or a step's payload, or a job's seed
	Name     string         // of a step
	Schedule *core.Schedule // of a job
}

// NewWrite returns a write to c's record.
func NewWrite(kind Kind, c core.Claim, response []byte) Write {
	return Write{Kind: kind, Claim: c, Digest: sqlstore.DigestOf(c.ID), Response: response}
}

// NewJobWrite is NewWrite for the kinds SaveJob and QueueJob.
func NewJobWrite(kind Kind, c core.Claim, seed []byte, schedule core.Schedule) Write {
	write := NewWrite(kind, c, seed)
	write.Schedule = &schedule
	return write
}

// Result is the answer to a [Write].
type Result struct {
	Record core.Record
	// NeedsSync says that the answer rests on a commit that may not be on disk yet.
	NeedsSync bool
	Err       error
}
