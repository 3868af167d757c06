package core

import "time"

// Event is what happened to one request.
type Event struct {
	Outcome Outcome
	// Key is the client's key, if it sent a valid one. It is the client's text:
	// keep it out of metric labels.
	Key string
	// Status is the response's status, or zero if there is none yet, as after a panic.
	Status int
	// Code is the code of our own answer, if we gave one.
	Code string
	// StoreTime is how long the request waited for the store.
	StoreTime time.Duration
	// HandlerErr is the error that the handler returned, or last recorded on gin.
	HandlerErr error
	// Err is the fault behind a 5xx of ours, or behind [SaveFailed].
	Err error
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
	// TakenOver is [Ran] for a key that a dead process had left abandoned.
	TakenOver Outcome = "taken_over"
	// SaveFailed means that the handler ran, but the save or the commit failed.
	SaveFailed Outcome = "save_failed"
)
