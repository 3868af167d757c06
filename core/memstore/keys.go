package memstore

import (
	"context"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/payload"
)

// LookUp implements [core.KeyStore]. Memory is never restored, so there is no salt.
func (s *Store) LookUp(_ context.Context, outer core.ID) (core.Snapshot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	snapshot := core.Snapshot{Now: time.Now()}
	for _, id := range s.within(outer, snapshot.Now) {
		r := s.records[id]
		schedule, owed := s.owed[id]
		snapshot.Records = append(snapshot.Records, core.Found{
			ID: id, Record: r.at(snapshot.Now), Recovery: r.recovery,
			HasSteps: len(r.steps) > 0, Owed: owed, Parked: r.parked || schedule.Parked,
		})
	}
	return snapshot, nil
}

// within returns the IDs of the unexpired records that are [core.ID.Within] outer.
func (s *Store) within(outer core.ID, now time.Time) (ids []core.ID) {
	add := func(id core.ID) {
		if r := s.records[id]; r != nil && !s.hasExpired(id, r, now) {
			ids = append(ids, id)
		}
	}
	add(outer)
	for name := range s.jobNames {
		add(core.ID{Scope: outer.Scope, Key: payload.JobKey(name, outer.Key)})
	}
	return ids
}

// Withdraw implements [core.KeyStore].
func (s *Store) Withdraw(_ context.Context, c core.Claim) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if r := s.records[c.ID]; r != nil && !s.hasExpired(c.ID, r, now) {
		if r.at(now).State != core.Abandoned || r.Owner != c.Replaces || len(r.steps) > 0 {
			return core.ErrClaimLost
		}
	}
	s.records[c.ID] = &record{Record: core.Record{State: core.Done, Owner: c.Owner, Cancelled: true}, expires: now.Add(c.Retention)}
	return nil
}

// ParkKey implements [core.KeyStore]. There is no operator to read the reason.
func (s *Store) ParkKey(_ context.Context, c core.Claim, _ string) error {
	return s.update(c, core.ErrClaimLost, func(r *record) { r.parked = true })
}
