package core

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/idemkit/idemkit/internal/payload"
)

// This file keeps a deploy from repeating an effect. An attempt writes each step and
// job into its record's journal before it begins that. A later attempt, whose code may
// differ, has to reach what is there before it begins anything else or stores a result.

// journal is an attempt's copy of its record's [payload.Journal]. steps.mu guards it.
type journal struct {
	entries []payload.Entry
	// saved counts the entries that the store has confirmed. A save that failed may
	// have landed, so an entry keeps its number, and is sent again before the next.
	saved int
	// reached has the steps and jobs that this attempt has come to.
	reached map[landmark]bool

	// opening is nil until a seed has been chosen. opened says that it is saved, so
	// that a step of the record's own has begun, or its job is owed.
	opening *payload.Opening
	opened  bool
	// snapshot is the key and its jobs, once the attempt has needed them.
	snapshot *Snapshot
}

// landmark is a step or a job. One of each may have the same name.
type landmark struct {
	event payload.Event
	name  string
}

func landmarkOf(e payload.Entry) landmark { return landmark{e.Event, e.Name} }

func (l landmark) String() string {
	if l.event == payload.RanJob {
		return fmt.Sprintf("job %.64q", l.name)
	}
	return fmt.Sprintf("step %.64q", l.name)
}

// findLatest returns the last of entries that is of l.
func findLatest(entries []payload.Entry, l landmark) (payload.Entry, bool) {
	for _, e := range slices.Backward(entries) {
		if landmarkOf(e) == l {
			return e, true
		}
	}
	return payload.Entry{}, false
}

// binding returns the entries that no operator's retry has excused.
func (j *journal) binding() []payload.Entry {
	for i, e := range slices.Backward(j.entries) {
		if e.Event == payload.Excused {
			return j.entries[i+1:]
		}
	}
	return j.entries
}

// loadJournal follows a takeover.
func (a *attempt) loadJournal() error {
	if a.engine.stepStore == nil {
		return nil
	}
	defer a.timeStore(time.Now())
	stored, err := payload.ReadJournal(a.claim.ID.place(), func(name string) ([]byte, error) {
		return a.engine.stepStore.LoadStep(a.detached, a.claim, name)
	})
	j := &a.steps.journal
	j.entries, j.saved, j.opening, j.opened = stored.Entries, len(stored.Entries), stored.Opening, stored.Opening != nil
	if err == nil && !j.opened && slices.ContainsFunc(j.entries, func(e payload.Entry) bool { return e.Event == payload.BeganStep }) {
		return payload.ErrDamaged // A step has begun, and the seed of its downstream key is lost.
	}
	return err
}

// mayHaveResult reports whether the store may have a result for this step.
func (s *steps) mayHaveResult(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, listed := findLatest(s.journal.entries, landmark{payload.BeganStep, name})
	// A user's store may hold steps from before there were journals.
	return s.journal.opened && (listed || s.journal.opening.FirstNumber == 0)
}

// reach notes that the attempt has come to a step or job. It returns nil only if that
// has finished, or may begin or carry on, and the journal on disk has its entry. It
// holds the lock meanwhile, so an abort either knows of it or keeps it from beginning.
func (a *attempt) reach(l landmark, finished bool) error {
	s, j := &a.steps, &a.steps.journal
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed != nil {
		return s.closed
	}
	if j.reached == nil {
		j.reached = map[landmark]bool{}
	}
	if a.job == nil {
		if err := a.loadSnapshot(); err != nil {
			return storeError(err)
		}
	}
	entry, listed := findLatest(j.entries, l)
	if !finished && (!listed || !a.leftATrace(entry)) {
		if err := a.checkMayBegin(l); err != nil {
			return err
		}
	}
	j.reached[l] = true
	if l.event == payload.BeganStep && a.job == nil && listed && !finished && a.providerMayHaveForgotten(entry) {
		return a.haltAndPark(parking{reason: fmt.Sprintf("%v began longer ago than Config.FinishWithin and did not finish, "+
			"so its provider may have forgotten its key", l)})
	}
	if _, binds := findLatest(j.binding(), l); !binds { // It is new, or was excused and is in use again.
		if !listed {
			entry = payload.Entry{Event: l.event, Name: l.name, At: time.Now()}
		}
		entry.Build = a.engine.config.Build
		j.entries = append(j.entries, entry)
		if l.event == payload.BeganStep && j.opening == nil {
			j.opening = &payload.Opening{Seed: a.chooseSeed(), First: entry, FirstNumber: len(j.entries)}
		}
	}
	if err := a.saveJournal(); err != nil {
		return storeError(err)
	}
	return nil
}

// leftATrace reports false for the entry of a job that failed, or died, before it had a
// lasting record. That can be told only until a finished job's record could have expired.
func (a *attempt) leftATrace(e payload.Entry) bool {
	return e.Event != payload.RanJob || a.steps.journal.snapshot.hasJob(e.Name) || time.Since(e.At) >= a.claim.Retention
}

// providerMayHaveForgotten is for a plain step that has not finished. A job has its deadline instead.
func (a *attempt) providerMayHaveForgotten(step payload.Entry) bool {
	j := &a.steps.journal
	onDisk := slices.Contains(j.entries[:j.saved], step)
	return onDisk && time.Since(step.At) > a.engine.config.FinishWithin && j.snapshot.find(a.claim.ID).Extension <= 0
}

// saveJournal saves what the store has not confirmed, in order. steps.mu is held.
func (a *attempt) saveJournal() error {
	j := &a.steps.journal
	for ; j.saved < len(j.entries); j.saved++ {
		var err error
		if number := j.saved + 1; j.opening != nil && j.opening.FirstNumber == number {
			err = a.saveOpening()
		} else {
			err = a.saveAmongSteps(payload.EntryName(number), j.entries[j.saved].Encode(a.claim.ID.place(), number))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *attempt) saveOpening() (err error) {
	j := &a.steps.journal
	if a.job != nil {
		err = a.owe(*j.opening)
	} else {
		err = a.saveAmongSteps(payload.SeedName, j.opening.Encode(a.claim.ID.place()))
	}
	j.opened = err == nil
	return err
}

func (a *attempt) saveAmongSteps(name string, stored []byte) error {
	defer a.timeStore(time.Now())
	return a.engine.stepStore.SaveStep(a.detached, a.claim, name, stored)
}

// chooseSeed derives the seed if the store has a salt, so that a retry after a restore
// gets the same downstream keys. A job has the snapshot of the key that runs it, if any.
func (a *attempt) chooseSeed() payload.StepSeed {
	s := a.steps.journal.snapshot
	if s == nil || len(s.Salt) == 0 {
		return payload.NewSeed()
	}
	return payload.DeriveSeed(s.Salt, a.claim.ID.place(), a.claim.Fingerprint, a.claim.Retention, s.Now, s.Released)
}

// checkMayBegin refuses a step or job that is new to the journal, if it may be an
// earlier one under another name. steps.mu is held.
func (a *attempt) checkMayBegin(next landmark) error {
	j := &a.steps.journal
	if next.event == payload.RanJob && j.snapshot.hasJob(next.name) {
		return nil // It began under a record of this key that has since expired.
	}
	missed, found := a.unreachedJob()
	if !found && next.event == payload.RanJob {
		missed, found = a.unreached(j.entries, func(payload.Entry) bool { return true })
	}
	if found {
		err := fmt.Errorf("%w: this key began %v, and the code has come to %v without it", ErrOutcomeUnknown, missed, next)
		a.engine.fault("a retry met other code than its key began with, so it was refused",
			"keep the old job or steps in this route until their keys have expired, or see what the key has done with `idemkit show`", a.claim.ID, err)
		return a.halt(err)
	}
	if missed, found = a.unreachedOfAnotherBuild(); found {
		return a.haltAndPark(parking{excuses: true,
			reason: fmt.Sprintf("its code has changed: another build began %v, and this one came to %v without it; "+
				"if that is a new name, put the old one back before you retry, or the step takes effect twice", missed, next)})
	}
	return nil
}

// checkMayEnd refuses a result that would hide what another build began.
func (a *attempt) checkMayEnd() error {
	a.steps.mu.Lock()
	defer a.steps.mu.Unlock()
	if missed, found := a.unreachedOfAnotherBuild(); found {
		return a.haltAndPark(parking{excuses: true,
			reason: fmt.Sprintf("its code has changed: another build began %v, and this one came to its end without it", missed)})
	}
	return nil
}

// unreached returns the first of entries that the attempt has not come to, and that matters.
func (a *attempt) unreached(entries []payload.Entry, matters func(payload.Entry) bool) (landmark, bool) {
	for _, e := range entries {
		if e.Event != payload.Excused && !a.steps.journal.reached[landmarkOf(e)] && a.leftATrace(e) && matters(e) {
			return landmarkOf(e), true
		}
	}
	return landmark{}, false
}

func (a *attempt) unreachedOfAnotherBuild() (landmark, bool) {
	return a.unreached(a.steps.journal.binding(), func(e payload.Entry) bool { return e.Build != a.engine.config.Build })
}

// unreachedJob returns a job of this key that the attempt has not come to. The journal
// lacks one that has outlasted an earlier record of the key, so the snapshot counts too.
func (a *attempt) unreachedJob() (landmark, bool) {
	j := &a.steps.journal
	if a.job != nil {
		return landmark{}, false
	}
	for _, found := range j.snapshot.jobs() {
		if l := (landmark{payload.RanJob, found.ID.Job()}); !j.reached[l] {
			return l, true
		}
	}
	return a.unreached(j.entries, func(e payload.Entry) bool { return e.Event == payload.RanJob })
}

// excuse lets the code that was refused go on, once an operator has retried the record.
// It must follow the write that parks the record, or nobody would have been asked.
func (a *attempt) excuse() {
	a.steps.mu.Lock()
	defer a.steps.mu.Unlock()
	j := &a.steps.journal
	j.entries = append(j.entries, payload.Entry{Event: payload.Excused, Build: a.engine.config.Build, At: time.Now()})
	if err := a.saveJournal(); err != nil && !errors.Is(err, ErrClaimLost) {
		a.engine.fault("a parked record could not be written, so it will be parked again after `idemkit retry`", fixTheCause, a.claim.ID, err)
	}
}
