package core

import "time"

// Event is what happened to one request, one call of [Do], or one attempt at a [Job].
type Event struct {
	Outcome Outcome
	// Key is the client's key, if it sent a valid one. It is the client's text:
	// keep it out of metric labels.
	Key string
	// Status is the response's status, or zero if there is none yet, as after a panic.
	// Do has none.
	Status int
	// Code is the code of our own answer, if we gave one.
	Code string
	// StoreTime is how long the request waited for the store.
	StoreTime time.Duration
	// HandlerErr is the error that the handler returned, or last recorded on gin.
	HandlerErr error
	// Err is the fault behind a 5xx of ours, or behind [SaveFailed].
	Err error
	// Scope is the hash of the caller's scope, which the idemkit command takes.
	// It is zero if the request was refused before it had one.
	Scope ScopeHash
	// Resumed says that the handler ran for a key that an earlier attempt left
	// abandoned, whichever way this attempt ended.
	Resumed bool
	// HalfDone says that the key was left unfinished after a [Step] of its own had
	// begun. Unless it is a job's, only a retry can finish it.
	HalfDone bool
	// Job is the job's name, if the event is of a [Job.Run] or of an attempt by
	// [Engine.Finish]. Key and Scope are then those of the job's caller, which has
	// an event of its own.
	Job string
}

// Outcome is the way a request went through the state machine.
type Outcome string

const (
	// Ran means that the handler ran, and its key is done.
	Ran Outcome = "ran"
	// Replayed means that the stored response was sent.
	Replayed Outcome = "replayed"
	// StillRunning means that another request held the key.
	StillRunning Outcome = "still_running"
	// Reused means that the key belongs to a different request.
	Reused Outcome = "reused"
	// Refused is any other answer of ours in place of the handler's.
	Refused Outcome = "refused"
	// Freed means that the handler ran and nothing was stored: a retry runs it again.
	Freed Outcome = "freed"
	// TakenOver is [Ran] for a key that an earlier attempt left abandoned.
	TakenOver Outcome = "taken_over"
	// SaveFailed means that the handler ran, but the save or the commit failed.
	SaveFailed Outcome = "save_failed"
	// Parked means that a job or a key was left for a person, just now.
	Parked Outcome = "parked"
)

// The codes of our own answers, in [Problem.Code] and [Event.Code]. docs/reference/errors.md
// gives the cause of each, and what a client should do.
const (
	CodeInvalidKey          = "invalid_parameter"
	CodeKeyMissing          = "idempotency_key_missing"
	CodeScopeMissing        = "idempotency_scope_missing"
	CodeBodyUnreadable      = "idempotency_body_unreadable"
	CodeKeyInProgress       = "idempotency_key_in_progress"
	CodeKeyInUse            = "idempotency_key_in_use" // CodeKeyInProgress under QX and Stripe
	CodeOutcomeUnknown      = "idempotency_outcome_unknown"
	CodeResponseUnavailable = "idempotency_response_unavailable"
	CodeRequestTooLarge     = "idempotency_request_too_large"
	CodeKeyReused           = "idempotency_key_reused"
	CodeMisconfigured       = "idempotency_misconfigured"
	CodeResponseTooLarge    = "idempotency_response_too_large"
	CodeCommitRejected      = "idempotency_commit_rejected"
	CodeStoreUnavailable    = "idempotency_store_unavailable"
	CodeCommitFailed        = "idempotency_commit_failed"
)
