package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/payload"
)

var (
	seed = []byte("a seed and an input")
	// dueNow is a schedule whose times are far enough apart to tell on a slow machine.
	dueNow = core.Schedule{Age: 2 * long, Left: 3 * long, Backoff: 4 * long, Attempts: 5}
)

// jobChecks are for a [core.JobStore].
var jobChecks = []check{
	{"a job comes back with its seed and its schedule", func(s subject) {
		schedule := dueNow
		schedule.DueIn = long
		c := s.owe(s.claim(jobClaim("a", "k")), schedule)
		s.hasStep(c, "", seed)
		s.hasSchedule(c, schedule)
		s.isRunning(c)
	}},
	{"a later schedule keeps the job's start and deadline", func(s subject) {
		c := s.owe(s.claim(jobClaim("a", "k")), dueNow)
		next := core.Schedule{DueIn: long, Backoff: time.Minute, Attempts: 6}
		s.returns("SaveJob", s.jobs().SaveJob(s.Context(), c, nil, next), nil)
		next.Age, next.Left = dueNow.Age, dueNow.Left
		s.hasSchedule(c, next)
		s.hasStep(c, "", seed)
	}},
	{"only the owner of an unfinished record saves a job", func(s subject) {
		old, done := s.abandon(s.claim(jobClaim("a", "k"))), s.claim(jobClaim("a", "done"))
		s.claim(heir(old))
		s.save(done, answer)
		for _, c := range []core.Claim{old, done, jobClaim("a", "never claimed")} {
			s.returns("SaveJob of a lost claim", s.jobs().SaveJob(s.Context(), c, seed, dueNow), core.ErrClaimLost)
		}
		s.owes("a")
	}},
	{"an owed job never expires", func(s subject) {
		s.jobs()
		saved := s.outlive(payload.JobKey("a", "saved"), s.saveDueJob)
		renewed := s.owe(s.claim(jobClaim("a", "renewed")), dueNow)
		s.renew(lasting(renewed, 0, brief))
		taken := s.claim(lasting(heir(s.abandon(s.owe(s.claim(jobClaim("a", "taken")), dueNow))), 0, brief))
		s.letExpire()
		for _, c := range []core.Claim{saved, renewed, taken} {
			s.isAbandoned(c)
		}
	}},
	{"a job that is saved or freed is no longer owed", func(s subject) {
		saved, freed := s.owe(s.claim(jobClaim("a", "saved")), dueNow), s.owe(s.claim(jobClaim("a", "freed")), dueNow)
		s.save(lasting(saved, long, brief), answer)
		s.free(freed)
		s.owes("a")
		for _, c := range []core.Claim{saved, freed} {
			s.abandon(s.awaits(rival(c), core.Claimed))
		}
		s.owes("a")
		s.due("a", 10)
	}},
	{"only abandoned jobs of a name are due, once their time has come", func(s subject) {
		s.owe(s.claim(jobClaim("a", "running")), dueNow)
		s.abandon(s.claim(jobClaim("a", "not owed")))
		s.abandon(s.owe(s.claim(jobClaim("A", "another name")), dueNow))
		s.abandon(s.owe(s.claim(jobClaim("a", "later")), core.Schedule{DueIn: long}))
		s.abandon(s.owe(s.claim(jobClaim("a", "parked")), core.Schedule{Parked: true}))
		due := s.abandon(s.owe(s.claim(jobClaim("a", "due")), dueNow))
		s.due("a", 1, due)
		s.due("a", 10, due)
		s.owes("a", "due", "later", "parked", "running")
	}},
	{"the jobs that have been due longest come first", func(s subject) {
		var claims []core.Claim
		for _, hours := range []time.Duration{2, 3, 1} {
			claims = append(claims, s.abandon(s.owe(s.claim(jobClaim("a", hours.String())), core.Schedule{DueIn: -hours * long})))
		}
		s.due("a", 2, claims[1], claims[0])
	}},
	{"a long list of jobs is whole", func(s subject) {
		const jobs = 150
		keys := make([]string, jobs)
		s.jobs()
		s.together(jobs, func(i int) error {
			keys[i] = fmt.Sprintf("%03d", i)
			c := jobClaim("a", keys[i])
			if _, err := s.store.Claim(s.Context(), c); err != nil {
				return err
			}
			return s.saveDueJob(s.Context(), c)
		})
		s.owes("a", keys...)
	}},
	{"a key leads to its jobs", func(s subject) {
		caller, stranger := s.claim(newClaim("k")), jobClaim("a", "k")
		stranger.ID.Scope = core.HashScope("another caller")
		s.owe(s.claim(stranger), dueNow)
		s.owe(s.claim(jobClaim("a", "kk")), dueNow)
		owed, done := s.owe(s.claim(jobClaim("a", "k")), dueNow), s.claim(jobClaim("b", "k"))
		s.save(done, answer)
		s.jobsOf(caller.ID, "a owed", "b")
		s.jobsOf(owed.ID, "a owed")
	}},
}

// jobTransactionChecks are for a store whose transactions are [core.JobTransaction].
var jobTransactionChecks = []check{
	{"a queued job commits with its transaction", func(s subject) {
		app, c, first, second := s.app(), s.claim(newClaim("k")), jobClaim("a", "first"), jobClaim("a", "second")
		s.returns("Commit", app.queue(first).Commit(nil, nil), nil)
		s.due("a", 10, first)
		s.returns("Commit", app.queue(lasting(second, 0, brief)).Commit(&c, answer), nil)
		app.holds(2)
		s.letExpire()
		s.hasSchedule(second, dueNow)
		s.hasStep(s.claim(heir(second)), "", seed)
	}},
	{"a queued job is lost with its transaction", func(s subject) {
		app, lost := s.app(), newClaim("never claimed")
		s.returns("Rollback", app.queue(jobClaim("a", "rolled back")).Rollback(), nil)
		s.returns("Commit of a lost claim", app.queue(jobClaim("a", "lost")).Commit(&lost, answer), core.ErrClaimLost)
		s.owes("a")
	}},
}

// jobClaim returns a claim on the record of the job that the key caller runs under name.
func jobClaim(name, caller string) core.Claim { return newClaim(payload.JobKey(name, caller)) }

func (s subject) jobs() core.JobStore {
	s.Helper()
	store, ok := s.store.(core.JobStore)
	if !ok {
		s.Skip("the store is not a core.JobStore")
	}
	return store
}

func (s subject) owe(c core.Claim, schedule core.Schedule) core.Claim {
	s.Helper()
	s.returns("SaveJob", s.jobs().SaveJob(s.Context(), c, seed, schedule), nil)
	return c
}

func (s subject) saveDueJob(ctx context.Context, c core.Claim) error {
	return s.jobs().SaveJob(ctx, lasting(c, 0, brief), seed, dueNow)
}

// queue begins a transaction that adds 1 to the table, and queues a job.
func (a app) queue(c core.Claim) core.Transaction {
	a.s.Helper()
	a.s.jobs()
	tx := a.write(1)
	withJobs, ok := tx.(core.JobTransaction)
	if !ok {
		_ = tx.Rollback()
		a.s.Skip("the store's transactions are not core.JobTransaction")
	}
	c.Lease = 0
	if err := withJobs.QueueJob(c, seed, dueNow); err != nil {
		a.s.Fatalf("QueueJob: %v", errors.Join(err, tx.Rollback()))
	}
	return tx
}

func (s subject) owed(name string) (records []core.JobRecord) {
	s.Helper()
	for record, err := range s.jobs().OwedJobs(s.Context(), name) {
		s.returns("OwedJobs", err, nil)
		records = append(records, record)
	}
	return records
}

// owes checks the callers' keys of the owed jobs of a name. They must be given in order.
func (s subject) owes(name string, callers ...string) {
	s.Helper()
	var got []string
	for _, record := range s.owed(name) {
		key, _ := record.ID.CallKey()
		got = append(got, key)
	}
	if slices.Sort(got); !slices.Equal(got, callers) {
		s.Fatalf("OwedJobs yielded the jobs of %q, want those of %q", got, callers)
	}
}

func (s subject) hasSchedule(c core.Claim, want core.Schedule) {
	s.Helper()
	records := s.owed(c.ID.Job())
	at := slices.IndexFunc(records, func(r core.JobRecord) bool { return r.ID == c.ID })
	if at < 0 || records[at].Schedule == nil || !bytes.Equal(records[at].Seed, seed) {
		s.Fatalf("OwedJobs yielded %+v, want %.40q with its schedule and seed", records, c.ID.Key)
	}
	got := *records[at].Schedule
	got.Age, got.Left, got.DueIn = got.Age.Round(long), got.Left.Round(long), got.DueIn.Round(long)
	if got != want {
		s.Fatalf("the schedule of %.40q is %+v, want %+v", c.ID.Key, got, want)
	}
}

func (s subject) due(name string, limit int, want ...core.Claim) {
	s.Helper()
	got, err := s.jobs().DueJobs(s.Context(), name, limit)
	s.returns("DueJobs", err, nil)
	if !slices.EqualFunc(got, want, func(r core.JobRecord, c core.Claim) bool {
		return r.ID == c.ID && r.Owner == c.Owner && r.Fingerprint == c.Fingerprint
	}) {
		s.Fatalf("DueJobs returned %+v, want the records of %+v", got, want)
	}
}

// jobsOf checks the names of the jobs within id, each with "owed" if it is. They must be given in order.
func (s subject) jobsOf(id core.ID, want ...string) {
	s.Helper()
	records, err := s.jobs().JobsOf(s.Context(), id)
	s.returns("JobsOf", err, nil)
	var got []string
	for _, record := range records {
		name := record.ID.Job()
		if record.Schedule != nil {
			name += " owed"
		}
		got = append(got, name)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		s.Fatalf("JobsOf %.40q returned %q, want %q", id.Key, got, want)
	}
}
