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
	// Withdraw and ParkKey are those of [core.KeyStore].
	Withdraw Kind = "withdraw"
	ParkKey  Kind = "park_key"
	// LoadStep and LookUp write nothing: SQLite queues them for its reader. Their
	// answers are Result.Record.Response and Result.Reading.
	LoadStep Kind = "load_step"
	LookUp   Kind = "look_up"
)

// Write is one call to a [core.Store].
type Write struct {
	Kind     Kind
	Claim    core.Claim
	Digest   sqlstore.Digest
	Response []byte // or a step's payload, a job's seed, or a key's reason for parking
	Name     string // of a step
	Job      *Job   // for the kinds SaveJob and QueueJob
}

// Job is what a [Write] adds for a job.
type Job struct {
	core.Schedule
	// ShortSeed, if there is one, is to be saved under [sqlstore.ShortSeedName].
	ShortSeed []byte
}

// NewWrite returns a write to c's record.
func NewWrite(kind Kind, c core.Claim, response []byte) Write {
	return Write{Kind: kind, Claim: c, Digest: sqlstore.DigestOf(c.ID), Response: response}
}

// NewJobWrite is NewWrite for the kinds SaveJob and QueueJob.
func NewJobWrite(kind Kind, c core.Claim, seed []byte, schedule core.Schedule) Write {
	write := NewWrite(kind, c, seed)
	write.Job = &Job{schedule, sqlstore.ShortSeed(c.ID, seed)}
	return write
}

// Result is the answer to a [Write].
type Result struct {
	Record  core.Record
	Reading *sqlstore.Reading
	// NeedsSync says that the answer rests on a commit that may not be on disk yet.
	NeedsSync bool
	Err       error
}
