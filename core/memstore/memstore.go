// Package memstore keeps records in memory. It is for tests, and is the shortest
// example of a [core.Store]: a restart forgets every key.
package memstore

import (
	"bytes"
	"context"
	"maps"
	"sync"
	"time"

	"github.com/idemkit/idemkit/core"
)

// Store is a [core.KeyStore] in memory, safe for concurrent use.
type Store struct {
	mu      sync.Mutex
	records map[core.ID]*record
	// owed has the schedules of the records that are owed jobs.
	owed map[core.ID]schedule
	// jobNames has the name of each job ever claimed. They lead from a key to its jobs.
	jobNames map[string]bool
	// untilSweep counts claims down to the next sweep, so that none needs a
	// goroutine and each claim pays a constant share.
	untilSweep int
}

type record struct {
	core.Record
	leaseEnds, expires time.Time
	steps              map[string][]byte
	recovery           core.Recovery
	// parked is for a key. A job is parked by its schedule.
	parked bool
}

// New returns an empty store.
func New() *Store {
	return &Store{records: map[core.ID]*record{}, owed: map[core.ID]schedule{}, jobNames: map[string]bool{}}
}

// Claim implements [core.Store].
func (s *Store) Claim(_ context.Context, c core.Claim) (core.Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if s.untilSweep--; s.untilSweep < 0 {
		maps.DeleteFunc(s.records, func(id core.ID, r *record) bool { return s.hasExpired(id, r, now) })
		s.untilSweep = len(s.records)
	}
	r := s.records[c.ID]
	if r == nil || s.hasExpired(c.ID, r, now) {
		r = &record{}
	} else if found := r.at(now); found.State != core.Abandoned || found.Owner != c.Replaces {
		return found, nil
	}
	r.Record = core.Record{State: core.Running, Fingerprint: c.Fingerprint, Owner: c.Owner}
	r.extend(c)
	s.records[c.ID] = r
	if name := c.ID.Job(); name != "" {
		s.jobNames[name] = true
	}
	return core.Record{State: core.Claimed}, nil
}

// Renew implements [core.Store].
func (s *Store) Renew(_ context.Context, c core.Claim) error {
	return s.update(c, core.ErrClaimLost, func(r *record) { r.extend(c) })
}

// Save implements [core.Store].
func (s *Store) Save(_ context.Context, c core.Claim, response []byte) error {
	return s.update(c, nil, func(r *record) {
		r.State, r.Response, r.expires = core.Done, bytes.Clone(response), time.Now().Add(c.Retention)
		r.parked = false
		delete(s.owed, c.ID)
	})
}

// Free implements [core.Store].
func (s *Store) Free(_ context.Context, c core.Claim) error {
	return s.update(c, core.ErrClaimLost, func(*record) {
		delete(s.records, c.ID)
		delete(s.owed, c.ID)
	})
}

// SaveStep implements [core.StepStore].
func (s *Store) SaveStep(_ context.Context, c core.Claim, name string, payload []byte) error {
	return s.update(c, core.ErrClaimLost, func(r *record) { r.addStep(name, payload) })
}

// LoadStep implements [core.StepStore].
func (s *Store) LoadStep(_ context.Context, c core.Claim, name string) (payload []byte, err error) {
	err = s.update(c, core.ErrClaimLost, func(r *record) { payload = r.steps[name] })
	return payload, err
}

// update changes c's record if it is c's and unfinished. If it is c's and done,
// it returns ifDone.
func (s *Store) update(c core.Claim, ifDone error, change func(*record)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch r := s.records[c.ID]; {
	case r == nil || r.Owner != c.Owner || r.Cancelled:
		return core.ErrClaimLost
	case r.State == core.Done:
		return ifDone
	default:
		change(r)
		return nil
	}
}

func (s *Store) hasExpired(id core.ID, r *record, now time.Time) bool {
	if now.Before(r.expires) || r.parked {
		return false
	}
	_, owed := s.owed[id]
	return !owed
}

// at returns the record as a claim would find it at now.
func (r *record) at(now time.Time) core.Record {
	found := r.Record
	if found.State == core.Running && !now.Before(r.leaseEnds) {
		found.State = core.Abandoned
	}
	return found
}

func (r *record) addStep(name string, payload []byte) {
	if r.steps == nil {
		r.steps = map[string][]byte{}
	}
	if r.steps[name] == nil {
		r.steps[name] = bytes.Clone(payload)
	}
}

func (r *record) extend(c core.Claim) {
	r.leaseEnds = time.Now().Add(c.Lease)
	r.expires = r.leaseEnds.Add(c.Retention)
	r.recovery = c.Recovery
}
