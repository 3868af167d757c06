package idemadmin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/idemkit/idemkit/core"
)

// card is one caller's key, with its records and what can be done about them. As in the
// command, an action applies to the key together with its jobs.
type card struct {
	// Heading is set on the first card of each part of the list.
	Heading               string
	Key, ScopeHash, Token string
	Records               []record
	Actions               []*action
	// ParkedJob is the name for which to offer retryAll.
	ParkedJob string
}

// record is a key's own record, or that of one of its jobs. One of Entry and Job is set.
type record struct {
	id    core.ID
	Entry *core.Entry
	Job   *core.JobEntry
	// What names the request or the job, and Why explains its State.
	What, State, Why string
	// NeedsPerson says that it will not move by itself.
	NeedsPerson, Running bool
	Steps                []core.StepEntry
	allows               []*action
}

// load returns the card of a key with all its jobs. A job can outlast the key's own
// record, and a queued job never had one.
func (h *handler) load(ctx context.Context, id core.ID) (card, error) {
	var records []record
	if entry, err := h.admin.Show(ctx, id); err == nil {
		records = append(records, keyRecord(entry))
	} else if !errors.Is(err, core.ErrNotFound) {
		return card{}, err
	}
	jobs, err := h.admin.ShowJobs(ctx, id)
	for _, job := range jobs {
		records = append(records, jobRecord(job))
	}
	if err != nil || len(records) == 0 {
		return card{}, cmp.Or(err, core.ErrNotFound)
	}
	return h.card(ctx, id, records)
}

// card gives the records of the key id their steps, and offers what any of them allows.
func (h *handler) card(ctx context.Context, id core.ID, records []record) (card, error) {
	c := card{ScopeHash: fmt.Sprintf("%x", id.Scope), Token: keyToken(id), Records: records}
	c.Key, _ = id.CallKey()
	for i, r := range records {
		steps, err := h.admin.AllSteps(ctx, r.id)
		if err != nil && !errors.Is(err, core.ErrNotFound) { // It may have gone since it was listed.
			return card{}, err
		}
		records[i].Steps = steps
		if r.Job != nil && r.NeedsPerson && !h.options.ReadOnly {
			c.ParkedJob = r.id.Job()
		}
	}
	for _, a := range []*action{retry, cancel, release} {
		if !h.options.ReadOnly && slices.ContainsFunc(records, func(r record) bool { return slices.Contains(r.allows, a) }) {
			c.Actions = append(c.Actions, a)
		}
	}
	return c, nil
}

// keyRecord allows release only where nothing else lets the key run again. A key that
// has steps can resume, and a release would have it repeat them.
func keyRecord(e core.Entry) record {
	r := record{id: e.ID, Entry: &e, What: cmp.Or(e.Route, "Request"), Running: e.State == core.Running}
	if _, isCall := e.ID.CallKey(); isCall {
		r.What = "core.Do"
	}
	switch {
	case e.Parked:
		r.State, r.Why, r.NeedsPerson, r.allows = "parked", whyParked(e.Reason, e.ReasonSealed), true, []*action{retry, cancel}
	case e.OutcomeUnknown:
		r.State, r.NeedsPerson, r.allows = "outcome unknown", true, []*action{cancel, release}
		r.Why = "Its process died while it ran, perhaps after an effect. Look in your own data. If it had none, release it. If it had, tell its caller, and cancel it."
	case e.Cancelled:
		r.State, r.Why, r.allows = "cancelled", "It will not run. What its steps did is not undone.", []*action{release}
	case e.HalfDone:
		r.State, r.NeedsPerson, r.allows = "half done", true, []*action{cancel}
		r.Why = "It stopped after a step had begun. Only its client's retry can finish it, before it expires."
	case e.State == core.Abandoned:
		r.State, r.Why, r.allows = "interrupted", "It stopped before a response was stored.", []*action{cancel}
	default:
		r.State = string(e.State)
	}
	return r
}

func jobRecord(j core.JobEntry) record {
	r := record{id: j.ID, Job: &j, What: "Job " + j.ID.Job(), State: string(j.State), Running: j.State == core.JobRunning}
	switch j.State {
	case core.JobParked:
		r.Why, r.NeedsPerson, r.allows = whyParked(j.Reason, j.ReasonSealed), true, []*action{retry, cancel}
	case core.JobWaiting:
		r.Why, r.allows = "A server will try it when it is due.", []*action{retry, cancel}
	case core.JobNotBegun:
		r.State, r.Why = "not begun", "Its process died before its first step."
	}
	return r
}

func whyParked(reason string, sealed bool) string {
	if sealed {
		return "The job or step gave a reason, which is sealed."
	}
	return cmp.Or(reason, "No reason is stored.")
}
