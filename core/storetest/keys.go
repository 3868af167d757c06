package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/idemkit/idemkit/core"
)

// reason is binary, as a sealed one is.
const reason = "\x00\xff a reason"

// keyChecks are for a [core.KeyStore]. Only such a store must keep the fields that came with it.
var keyChecks = []check{
	{"a lookup finds a key as a claim would, and writes nothing", func(s subject) {
		c := newClaim("k")
		s.sees(c.ID)
		s.sees(s.claim(c).ID, found(c, core.Running))
		s.sees(s.abandon(c).ID, found(c, core.Abandoned))
		s.save(c, answer)
		done := found(c, core.Done)
		done.Response = answer
		s.sees(c.ID, done)
		expired := s.claim(lasting(newClaim("expired"), 0, brief))
		s.letExpire()
		s.sees(expired.ID)
	}},
	{"a lookup finds a key's jobs, and no others", func(s subject) {
		s.keys()
		stranger := jobClaim("a", "k")
		stranger.ID.Scope = core.HashScope("another caller")
		s.claim(stranger)
		s.claim(jobClaim("a", "kk"))
		owed, parked := s.owe(s.claim(jobClaim("a", "k")), dueNow), s.owe(s.claim(jobClaim("b", "k")), core.Schedule{Parked: true})
		want := []core.Found{found(owed, core.Running), found(parked, core.Running), found(s.claim(jobClaim("c", "k")), core.Running)}
		want[0].HasSteps, want[0].Owed = true, true
		want[1].HasSteps, want[1].Owed, want[1].Parked = true, true, true
		s.sees(newClaim("k").ID, want...)
		s.sees(owed.ID, want[0])
	}},
	{"a lookup has the store's time, and a salt that stays", func(s subject) {
		first := s.lookUp(newClaim("k").ID)
		s.letExpire()
		second := s.lookUp(newClaim("other").ID)
		if second.Now.Sub(first.Now) < brief || !bytes.Equal(first.Salt, second.Salt) || first.Released != 0 {
			s.Fatalf("LookUp returned %+v, and after more than %v, %+v", first, brief, second)
		}
	}},
	{"a record has the recovery of its latest claim or renewal", func(s subject) {
		s.keys()
		c := newClaim("k")
		c.Recovery = core.RecoverAtomic
		s.sees(s.claim(c).ID, found(c, core.Running))
		c.Recovery = core.RecoverByHand
		s.sees(s.abandon(c).ID, found(c, core.Abandoned))
		next := s.claim(heir(c))
		s.sees(c.ID, found(next, core.Running))
	}},
	{"a withdrawn key is cancelled for its retention", func(s subject) {
		s.keys()
		expired := s.outlive("expired", func(ctx context.Context, c core.Claim) error { return s.keys().SaveStep(ctx, c, "a", answer) })
		s.letExpire()
		stalled := s.abandon(s.claim(newClaim("stalled")))
		for _, c := range []core.Claim{newClaim("new"), rival(expired), heir(stalled)} {
			s.withdraw(c, nil)
			if record := s.finds(rival(c), core.Done); !record.Cancelled || record.Fingerprint != [32]byte{} || len(record.Response) > 0 {
				s.Fatalf("after Withdraw, Claim of %q returned %+v", c.ID.Key, record)
			}
			c.Fingerprint = [32]byte{}
			want := found(c, core.Done)
			want.Cancelled = true
			s.sees(c.ID, want)
		}
		s.hasLost(stalled)
		s.returns("SaveStep of a withdrawn claim", s.keys().SaveStep(s.Context(), stalled, "a", answer), core.ErrClaimLost)
		short := lasting(newClaim("short"), long, brief)
		s.withdraw(short, nil)
		s.awaits(rival(short), core.Claimed)
	}},
	{"a key that may have had an effect is not withdrawn", func(s subject) {
		running, done, stepped := s.claim(newClaim("running")), s.claim(newClaim("done")), s.claim(newClaim("stepped"))
		s.save(done, answer)
		s.returns("SaveStep", s.keys().SaveStep(s.Context(), stepped, "a", answer), nil)
		unnamed := s.abandon(s.claim(newClaim("not named")))
		for _, c := range []core.Claim{heir(running), heir(done), heir(s.abandon(stepped)), rival(unnamed)} {
			s.withdraw(c, core.ErrClaimLost)
		}
		s.isRunning(running)
		s.isDone(done, answer)
		s.isAbandoned(stepped)
		s.isAbandoned(unnamed)
	}},
	{"of a withdrawal and a step, only one is stored", func(s subject) {
		store := s.keys()
		for round := range 20 {
			stalled := s.abandon(s.claim(newClaim(fmt.Sprint(round))))
			var errs [2]error
			s.together(2, func(i int) error {
				if i == round%2 {
					errs[0] = store.Withdraw(s.Context(), heir(stalled))
				} else {
					errs[1] = store.SaveStep(s.Context(), stalled, "a", answer)
				}
				return nil
			})
			if (errs[0] == nil) == (errs[1] == nil) || !errors.Is(errors.Join(errs[:]...), core.ErrClaimLost) {
				s.Fatalf("Withdraw returned %v and SaveStep %v; want one nil and one %v", errs[0], errs[1], core.ErrClaimLost)
			}
		}
	}},
	{"a parked key never expires, and keeps its steps", func(s subject) {
		s.keys()
		saved := s.outlive("saved", func(ctx context.Context, c core.Claim) error { return s.keys().ParkKey(ctx, c, reason) })
		c := s.claim(newClaim("k"))
		s.returns("SaveStep", s.keys().SaveStep(s.Context(), c, "a", answer), nil)
		s.renew(lasting(s.park(c), 0, brief))
		taken := s.claim(lasting(heir(c), 0, brief))
		s.letExpire()
		s.isAbandoned(saved)
		want := found(taken, core.Abandoned)
		want.HasSteps, want.Parked = true, true
		s.sees(c.ID, want)
		s.hasStep(taken, "a", answer)
	}},
	{"a key that is saved or freed is no longer parked", func(s subject) {
		saved, freed := s.park(s.claim(newClaim("saved"))), s.park(s.claim(newClaim("freed")))
		s.save(lasting(saved, long, brief), answer)
		s.free(freed)
		for _, c := range []core.Claim{saved, freed} {
			s.sees(c.ID, found(s.awaits(rival(c), core.Claimed), core.Running))
		}
	}},
	{"only the owner of an unfinished record parks it", func(s subject) {
		old, done := s.abandon(s.claim(newClaim("k"))), s.claim(newClaim("done"))
		next := s.claim(heir(old))
		s.save(done, answer)
		for _, c := range []core.Claim{old, done, newClaim("never claimed")} {
			s.returns("ParkKey of a lost claim", s.keys().ParkKey(s.Context(), c, reason), core.ErrClaimLost)
		}
		s.sees(old.ID, found(next, core.Running))
	}},
	{"a job keeps its crashes, its reason and its first retention", func(s subject) {
		s.keys()
		schedule := dueNow
		schedule.Crashes = 2
		c := s.abandon(s.owe(s.claim(lasting(jobClaim("a", "k"), long, 7*long)), schedule))
		s.hasSchedule(c, schedule)
		next := s.abandon(s.claim(heir(c)))
		s.returns("SaveJob", s.keys().SaveJob(s.Context(), next, nil, dueNow), nil)
		due, err := s.keys().DueJobs(s.Context(), "a", 1)
		if err != nil || len(due) != 1 || due[0].Retention != 7*long || due[0].SeedBytes != int64(len(seed)) {
			s.Fatalf("DueJobs returned %+v, %v; want one job with a Retention of %v and %d SeedBytes", due, err, 7*long, len(seed))
		}
		schedule.Parked, schedule.Reason = true, reason
		s.returns("SaveJob", s.keys().SaveJob(s.Context(), next, nil, schedule), nil)
		s.hasSchedule(next, schedule)
	}},
	{"only abandoned jobs past their deadline are overdue, whatever their name", func(s subject) {
		s.keys()
		late := core.Schedule{Left: -long, DueIn: long}
		s.owe(s.claim(jobClaim("a", "running")), late)
		s.abandon(s.owe(s.claim(jobClaim("a", "in time")), dueNow))
		s.abandon(s.owe(s.claim(jobClaim("a", "parked")), core.Schedule{Left: -long, Parked: true}))
		s.save(s.owe(s.claim(jobClaim("a", "done")), late), answer)
		want := []core.Claim{s.abandon(s.owe(s.claim(jobClaim("a", "late")), late)), s.abandon(s.owe(s.claim(jobClaim("b", "late")), late))}
		for _, limit := range []int{1, 10} {
			got, err := s.keys().OverdueJobs(s.Context(), limit)
			if err != nil || len(got) != min(limit, len(want)) || slices.ContainsFunc(got, func(r core.JobRecord) bool {
				return r.SeedBytes != int64(len(seed)) ||
					!slices.ContainsFunc(want, func(c core.Claim) bool { return r.ID == c.ID && r.Owner == c.Owner && r.Fingerprint == c.Fingerprint })
			}) {
				s.Fatalf("OverdueJobs returned %+v, %v; want up to %d of %+v", got, err, limit, want)
			}
		}
	}},
	{"a lookup does not wait for a transaction", func(s subject) {
		s.keys()
		app, c := s.app(), s.claim(newClaim("k"))
		tx := app.write(1)
		seen := make(chan error, 1)
		go func() {
			_, err := s.keys().LookUp(s.Context(), c.ID)
			seen <- err
		}()
		var err error
		select {
		case err = <-seen:
		case <-time.After(patience):
			err = errors.New("nothing while a transaction was open")
		}
		s.returns("Rollback", tx.Rollback(), nil)
		s.returns("LookUp", err, nil)
	}},
}

func (s subject) keys() core.KeyStore {
	s.Helper()
	store, ok := s.store.(core.KeyStore)
	if !ok {
		s.Skip("the store is not a core.KeyStore")
	}
	return store
}

func (s subject) withdraw(c core.Claim, want error) {
	s.Helper()
	s.returns(fmt.Sprintf("Withdraw of %q", c.ID.Key), s.keys().Withdraw(s.Context(), c), want)
}

func (s subject) park(c core.Claim) core.Claim {
	s.Helper()
	s.returns("ParkKey", s.keys().ParkKey(s.Context(), c, reason), nil)
	return c
}

func (s subject) lookUp(id core.ID) core.Snapshot {
	s.Helper()
	snapshot, err := s.keys().LookUp(s.Context(), id)
	s.returns("LookUp", err, nil)
	return snapshot
}

// found returns c's record as a lookup should find it.
func found(c core.Claim, state core.State) core.Found {
	return core.Found{ID: c.ID, Record: core.Record{State: state, Fingerprint: c.Fingerprint, Owner: c.Owner}, Recovery: c.Recovery}
}

// sees checks the records that a lookup finds. They must be given in the order of their keys.
func (s subject) sees(id core.ID, want ...core.Found) {
	s.Helper()
	var got []core.Found
	for _, r := range s.lookUp(id).Records {
		if r.Extension = max(0, r.Extension); len(r.Response) == 0 {
			r.Response = nil
		}
		got = append(got, r)
	}
	slices.SortFunc(got, func(x, y core.Found) int { return strings.Compare(x.ID.Key, y.ID.Key) })
	if !reflect.DeepEqual(got, want) {
		s.Fatalf("LookUp of %.40q found\n%+v, want\n%+v", id.Key, got, want)
	}
}
