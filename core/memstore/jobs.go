package memstore

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/idemkit/idemkit/core"
)

// schedule is a [core.Schedule], and the moment that its times count from.
type schedule struct {
	core.Schedule
	saved time.Time
	// retention is that of the claim with which the job became owed.
	retention time.Duration
}

func (s schedule) at(now time.Time) *core.Schedule {
	passed := now.Sub(s.saved)
	s.Age, s.Left, s.DueIn = s.Age+passed, s.Left-passed, s.DueIn-passed
	return &s.Schedule
}

// SaveJob implements [core.JobStore].
func (s *Store) SaveJob(_ context.Context, c core.Claim, seed []byte, next core.Schedule) error {
	return s.update(c, core.ErrClaimLost, func(r *record) {
		now, retention := time.Now(), c.Retention
		if seed != nil {
			r.addStep("", seed)
		} else {
			earlier := s.owed[c.ID].at(now)
			next.Age, next.Left = earlier.Age, earlier.Left
			retention = s.owed[c.ID].retention
		}
		s.owed[c.ID] = schedule{next, now, retention}
	})
}

// DueJobs implements [core.JobStore].
func (s *Store) DueJobs(_ context.Context, name string, limit int) ([]core.JobRecord, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	due := slices.DeleteFunc(s.owedJobs(name), func(job core.JobRecord) bool {
		return job.Schedule.Parked || job.Schedule.DueIn > 0 || time.Now().Before(s.records[job.ID].leaseEnds)
	})
	slices.SortFunc(due, func(a, b core.JobRecord) int { return cmp.Compare(a.Schedule.DueIn, b.Schedule.DueIn) })
	return due[:min(len(due), limit)], nil
}

// OverdueJobs implements [core.KeyStore]. It looks at every owed job.
func (s *Store) OverdueJobs(_ context.Context, limit int) (overdue []core.JobRecord, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for id := range s.owed {
		job := s.job(id, now)
		if len(overdue) < limit && !job.Schedule.Parked && job.Schedule.Left <= 0 && !now.Before(s.records[id].leaseEnds) {
			overdue = append(overdue, job)
		}
	}
	return overdue, nil
}

// OwedJobs implements [core.JobStore].
func (s *Store) OwedJobs(_ context.Context, name string) iter.Seq2[core.JobRecord, error] {
	return func(yield func(core.JobRecord, error) bool) {
		s.mu.Lock()
		jobs := s.owedJobs(name)
		s.mu.Unlock()
		for _, job := range jobs {
			if !yield(job, nil) {
				return
			}
		}
	}
}

// JobsOf implements [core.JobStore].
func (s *Store) JobsOf(_ context.Context, outer core.ID) (jobs []core.JobRecord, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for _, id := range s.within(outer, now) {
		if id.Job() != "" {
			jobs = append(jobs, s.job(id, now))
		}
	}
	return jobs, nil
}

func (s *Store) owedJobs(name string) (jobs []core.JobRecord) {
	now := time.Now()
	for id := range s.owed {
		if id.Job() == name {
			jobs = append(jobs, s.job(id, now))
		}
	}
	return jobs
}

func (s *Store) job(id core.ID, now time.Time) core.JobRecord {
	r := s.records[id]
	job := core.JobRecord{ID: id, Fingerprint: r.Fingerprint, Owner: r.Owner, Seed: r.steps[""], SeedBytes: int64(len(r.steps[""]))}
	if schedule, owed := s.owed[id]; owed {
		job.Schedule, job.Retention = schedule.at(now), schedule.retention
	}
	return job
}
