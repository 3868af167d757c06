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
	// List yields the running and abandoned records, but for those that Jobs yields.
	List(ctx context.Context) iter.Seq2[Entry, error]
	// Show returns one record, or [ErrNotFound].
	Show(ctx context.Context, id ID) (Entry, error)
	// Find yields the records of key under every scope, those of [Do] and of its
	// jobs too. It reads them all.
	Find(ctx context.Context, key string) iter.Seq2[Entry, error]
	// Steps returns a record's finished steps, oldest first, or [ErrNotFound].
	Steps(ctx context.Context, id ID) ([]StepEntry, error)
	// AllSteps is Steps with those that began and did not finish, in the order in
	// which they began.
	AllSteps(ctx context.Context, id ID) ([]StepEntry, error)
	// StepKey returns the downstream key that [Step] gives the step of this name,
	// whether or not it has run. It returns [ErrNotFound] or [ErrNoSteps].
	StepKey(ctx context.Context, id ID, name string) (string, error)
	// Release removes a record with its steps and jobs, so that the next request with
	// its key runs from the start, with new downstream keys. Before a refund use Cancel
	// instead. It returns [ErrNotFound], or [ErrRunning] for a live claim without force.
	Release(ctx context.Context, id ID, force bool) error
	// Purge erases one caller's responses, results, steps, fingerprints and routes,
	// its jobs' inputs and the reasons for parking, and returns the number of responses
	// and results. Done and abandoned keys end as done: any request with one gets 410
	// and does not run. So an unfinished job is never finished. Running claims are skipped.
	Purge(ctx context.Context, scope ScopeHash) (int64, error)
	// CopyTo gives dst every record that it lacks, with its steps, for the time
	// that each has left, and returns their number. A running record arrives as
	// abandoned, so stop the servers first. After an error, call it again. If dst
	// is no [StepStore], an unfinished record with steps is an error. So is an
	// unfinished job if it is no [JobStore], and a parked key if it is no [KeyStore].
	CopyTo(ctx context.Context, dst Store) (int64, error)

	// Jobs yields the unfinished and parked jobs, in any order and without their
	// inputs. The loop's body may call the store.
	Jobs(ctx context.Context) iter.Seq2[JobEntry, error]
	// ShowJobs returns the jobs that are [ID.Within] id, oldest first: the job with
	// that ID, or those that a key has run, even if its own record has expired. Those
	// that have ended are among them. Steps, given a job's ID, returns its steps.
	ShowJobs(ctx context.Context, id ID) ([]JobEntry, error)
	// Retry makes the unfinished and parked jobs within id due now, and lets them be
	// tried for the time given. A parked key may be resumed by its client for that
	// time, and expires one retention from now. If a provider has forgotten a step's
	// key, a step that had not finished may take effect again. It returns [ErrNoJob]
	// or [ErrRunning].
	Retry(ctx context.Context, id ID, within time.Duration) error
	// RetryParked is Retry for every parked job of this name, and returns their number.
	// It writes in small batches, so after an error some may have been retried.
	RetryParked(ctx context.Context, job string, within time.Duration) (int64, error)
	// Cancel ends a job, or an unfinished key together with its jobs, all or none. Once
	// it has returned nil nothing of them resumes, so a refund is safe: a retry gets
	// 410, or [ErrCancelled]. Inputs and steps can be read until the records expire.
	// It may be repeated. It returns [ErrNotFound], [ErrRunning] while an attempt runs,
	// or [ErrFinished] if the key or its job has finished and nothing is owed or parked.
	// A job that a finished step has queued is not the key's: cancel it by its own ID.
	Cancel(ctx context.Context, id ID) error

	// Attention returns up to limit items that may need a person: by [Concern], in the
	// order of its constants, and then oldest first. after is empty for the first page,
	// and otherwise the next of the page before; next is empty on the last page. It
	// reads no done record, and no input. It returns [ErrBadCursor].
	Attention(ctx context.Context, after string, limit int) (items []Item, next string, err error)
}

var (
	// ErrNotFound means that a key has no record.
	ErrNotFound = errors.New("idemkit: no record has this scope and key")
	// ErrNoSteps means that no step of a record has begun, so that it has given out
	// no downstream key, or that its steps were purged.
	ErrNoSteps = errors.New("idemkit: no step of this key has begun, or its steps were purged")
	// ErrNoJob means that there is nothing to retry.
	ErrNoJob = errors.New("idemkit: this scope and key have no unfinished or parked job, and the key is not parked")
	// ErrBadCursor means that [Admin.Attention] was given a text that it did not return.
	ErrBadCursor = errors.New("idemkit: this is not the cursor of a page")
	// ErrFinished means that a cancel came too late.
	ErrFinished = errors.New("idemkit: the work for this key has finished, so it cannot be cancelled")
	// ErrRunning means that a request, or an attempt at a job, holds the key.
	ErrRunning = errors.New("idemkit: a request with this key is still running")
)

// Stats counts a store's records by state.
type Stats struct {
	// Running and Abandoned leave out the unfinished and parked jobs.
	Running, Abandoned, Done int64
	// Expired records are waiting for the sweep.
	Expired int64
	// ResponseBytes is the size of the responses of the done records.
	ResponseBytes int64
	// HalfDone counts the abandoned keys that have begun a [Step] of their own. Only
	// a retry can finish one.
	HalfDone int64
	// ParkedKeys and UnknownOutcomes count the keys whose [Entry] has Parked, or
	// OutcomeUnknown. They are among Abandoned, or Running while a retry is refused.
	ParkedKeys, UnknownOutcomes int64
	// UnfinishedJobs are running, or waiting for [Engine.Finish]. ParkedJobs wait for a person.
	UnfinishedJobs, ParkedJobs int64
	// OldestJob is the age of the oldest of UnfinishedJobs, or zero.
	OldestJob time.Duration
}

// Entry describes a record to an operator.
type Entry struct {
	// ID.CallKey tells a record of [Do] from one of an HTTP request.
	ID    ID
	State State
	// LeaseEnds is zero for a done record.
	LeaseEnds time.Time
	// Expires is zero for an unfinished job and a parked key, which never expire.
	Expires time.Time
	// Status is that of the stored response: zero if there is none to replay, if it
	// is sealed, and for a record of [Do].
	Status int
	// ResponseBytes is the size of the stored response or result.
	ResponseBytes int
	// Damaged says that the stored response fails its checksum.
	Damaged bool
	// Sealed says that it is encrypted with one of [Config.Secrets].
	Sealed bool
	// FirstSeen is the time of the first claim, or of a job's start. Attempts counts
	// the first claim and each takeover. They are zero if the record does not say.
	FirstSeen time.Time
	Attempts  int
	// Route is [Claim.Route], as in "POST /orders". It is empty under [Config.Secrets].
	Route string
	// Steps is the number of finished steps.
	Steps int
	// HalfDone says that it is an abandoned key, not a job, and has begun a step of its own.
	HalfDone bool
	// Cancelled says that [Admin.Cancel], or its client's withdrawal, made it done.
	Cancelled bool
	// OutcomeUnknown says that it is a key whose process died before any step or job
	// began, perhaps after an effect. It may never run again unless it is released.
	OutcomeUnknown bool
	// Parked says that it waits for [Admin.Retry] or [Admin.Cancel]. Reason says why,
	// unless ReasonSealed says that the text is encrypted.
	Parked       bool
	Reason       string
	ReasonSealed bool
	// CutShort is the latest step that began and has not finished. Its Name is empty
	// if there is none. While the record is running, so may that step be.
	// [Admin.List] and [Admin.Find] do not set it.
	CutShort StepEntry
}

// StepEntry describes a step to an operator.
type StepEntry struct {
	Name string
	// Key is the downstream key that the step was given, unless that is lost to damage.
	Key string
	// Began is when its function was first called, and Build is Config.Build of that
	// process. Each is zero if the record does not say.
	Began time.Time
	Build string
	// Finished is zero for a step that was cut short, failed or is running. It may have
	// had its effect: look Key up at the provider.
	Finished time.Time
	// ResultBytes is the size of the stored result.
	ResultBytes int
	// Sealed and Damaged are as in [Entry].
	Sealed, Damaged bool
	// Result is the JSON that a job's step returned, unless that is sealed or damaged.
	// It is empty for the steps of a request or a [Do].
	Result string
	// IsJob says that this is a [Job.Run], which has no downstream key and need not
	// have finished: see [Admin.ShowJobs].
	IsJob bool
}

// JobEntry describes a job to an operator.
type JobEntry struct {
	// ID.Job is its name, and ID.CallKey the key of its caller.
	ID      ID
	State   JobState
	Started time.Time
	// Due is set while it waits. Deadline and Attempts are set until it has ended.
	Due, Deadline time.Time
	Attempts      int
	// Input is its JSON. It is empty if that is sealed, damaged or purged, for a
	// job that was run and has begun no step, and in a list.
	Input string
	// Sealed and Damaged are as in [Entry], of the input.
	Sealed, Damaged bool
	// Reason, ReasonSealed and CutShort are as in [Entry].
	Reason       string
	ReasonSealed bool
	CutShort     StepEntry
}

// Item is one line of [Admin.Attention].
type Item struct {
	Concern Concern
	// Entry describes the record, of a key or a job.
	Entry Entry
	// Job is set if the record is a job's.
	Job JobEntry
}

// Concern is why [Admin.Attention] lists an [Item].
type Concern string

const (
	// ConcernParkedJob is for a job that is [JobParked].
	ConcernParkedJob Concern = "parked_job"
	// ConcernUnknownOutcome is for a key with [Entry.OutcomeUnknown].
	ConcernUnknownOutcome Concern = "unknown_outcome"
	// ConcernParkedKey is for a key with [Entry.Parked].
	ConcernParkedKey Concern = "parked_key"
	// ConcernHalfDone is for any other key with [Entry.HalfDone].
	ConcernHalfDone Concern = "half_done"
	// ConcernUnfinishedJob is for an owed job that is [JobRunning] or [JobWaiting].
	ConcernUnfinishedJob Concern = "unfinished_job"
)

// JobState is where a job stands.
type JobState string

const (
	// JobRunning means that an attempt holds it.
	JobRunning JobState = "running"
	// JobWaiting means that [Engine.Finish] will try it once it is due.
	JobWaiting JobState = "waiting"
	// JobParked means that it waits for [Admin.Retry] or [Admin.Cancel].
	JobParked JobState = "parked"
	// JobFinished means that its result is stored.
	JobFinished JobState = "finished"
	// JobCancelled means that [Admin.Cancel] ended it.
	JobCancelled JobState = "cancelled"
	// JobPurged means that [Admin.Purge] erased it, finished or not.
	JobPurged JobState = "purged"
	// JobNotBegun means that its process died before its first step, so it is not owed.
	JobNotBegun JobState = "not_begun"
)
