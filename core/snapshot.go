package core

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/idemkit/idemkit/internal/payload"
)

// This file reads a key together with its jobs, and says whether an abandoned key may run again.

// loadSnapshot reads the key and its jobs, unless the attempt has done so. A store
// that is no [KeyStore] can tell only of the jobs.
func (a *attempt) loadSnapshot() (err error) {
	if a.steps.journal.snapshot != nil {
		return nil
	}
	defer a.timeStore(time.Now())
	var snapshot Snapshot
	if e := a.engine; e.keyStore != nil {
		snapshot, err = e.keyStore.LookUp(a.detached, a.claim.ID)
	} else if e.jobStore != nil {
		var jobs []JobRecord
		jobs, err = e.jobStore.JobsOf(a.detached, a.claim.ID)
		for _, job := range jobs {
			snapshot.Records = append(snapshot.Records, Found{ID: job.ID, Owed: job.Schedule != nil})
		}
	}
	if err == nil {
		a.steps.journal.snapshot = &snapshot
	}
	return err
}

// find returns the record of id, or one with no State.
func (s *Snapshot) find(id ID) Found {
	for _, found := range s.Records {
		if found.ID == id {
			return found
		}
	}
	return Found{}
}

func (s *Snapshot) jobs() []Found {
	return slices.DeleteFunc(slices.Clone(s.Records), func(found Found) bool { return found.ID.Job() == "" })
}

func (s *Snapshot) hasJob(name string) bool {
	return slices.ContainsFunc(s.Records, func(found Found) bool { return found.ID.Job() == name })
}

// resumes reports whether the same request may run an abandoned key again.
func (c *Config) resumes(key Found, hasJobs bool) bool {
	switch {
	case c.RefuseAbandoned, key.Parked:
		return false
	case c.RerunAbandoned, key.HasSteps, hasJobs:
		return true
	case key.Recovery == "":
		return c.Atomic
	}
	return key.Recovery != RecoverByHand
}

// recovery is what this engine's claims leave behind if their process dies.
func (c *Config) recovery() Recovery {
	switch {
	case c.RefuseAbandoned:
		return RecoverByHand
	case c.Atomic:
		return RecoverAtomic
	case c.RerunAbandoned:
		return RecoverByRerun
	}
	return RecoverByHand
}

// judgeAbandoned decides whether to take a key over from owner, and prepares the claim
// for that. It changes nothing in the store, since the owner may only have stalled.
func (a *attempt) judgeAbandoned(claim *Claim, owner int64) verdict {
	e := a.engine
	if err := a.loadSnapshot(); err != nil {
		return a.cannotClaim(err)
	}
	snapshot := a.steps.journal.snapshot
	a.steps.journal.snapshot = nil // It is from before our claim.
	key := snapshot.find(claim.ID)
	if e.keyStore != nil && (key.State != Abandoned || key.Owner != owner) {
		return verdictRunning // It has moved on since the claim met it.
	}
	if e.keyStore == nil && e.stepStore != nil {
		for _, name := range []string{payload.SeedName, payload.EntryName(1), rerunnableName(owner)} { // A journal starts with one of the first two.
			stored, err := e.stepStore.LoadStep(a.detached, Claim{ID: claim.ID, Owner: owner}, name)
			if errors.Is(err, ErrClaimLost) {
				return verdictRunning
			} else if err != nil {
				return a.cannotClaim(err)
			}
			key.HasSteps = key.HasSteps || stored != nil
		}
	}
	if !e.config.resumes(key, len(snapshot.jobs()) > 0) {
		return verdictUnknown
	}
	if claim.Recovery == RecoverAtomic && key.Recovery != "" && key.Recovery != RecoverAtomic {
		claim.Recovery = RecoverByRerun // What the earlier attempt wrote has not rolled back.
	}
	return verdictRun
}

// markRerunnable is for a key that is about to be abandoned with no step, though its
// process lives. It reports whether a retry will be able to tell that from a crash: a
// [KeyStore] keeps the claim's Recovery, and another [StepStore] gets a mark among the steps.
func (a *attempt) markRerunnable() bool {
	e := a.engine
	return e.keyStore != nil || e.stepStore != nil && a.saveAmongSteps(rerunnableName(a.claim.Owner), []byte(RecoverByRerun)) == nil
}

func rerunnableName(owner int64) string { return fmt.Sprint(payload.EntryPrefix, "rerun", owner) }

// resumeKey follows the takeover of a key.
func (a *attempt) resumeKey() verdict {
	if err := a.loadJournal(); err != nil {
		return a.cannotClaim(err)
	}
	if err := a.loadSnapshot(); err != nil {
		return a.cannotClaim(err)
	}
	if a.steps.journal.snapshot.find(a.claim.ID).Parked { // by a stalled owner, at the last moment
		return verdictUnknown
	}
	return verdictRun
}
