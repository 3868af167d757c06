package sqlstore_test

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
	"github.com/idemkit/idemkit/internal/payload"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// planter writes records as an engine would leave them: abandoned, in the step "charge".
type planter struct {
	*testing.T
	core.KeyStore
	admin core.Admin
}

func newPlanter(t *testing.T, store testdb.Store) planter {
	return planter{t, store.(core.KeyStore), store.Admin()}
}

var (
	stepSeed = payload.StepSeed{1, 2, 3}
	began    = time.UnixMicro(1_800_000_000_000_000)
)

func reasonOf(text string) string {
	return string(payload.Encode(payload.Reason, []byte(text), []byte(payload.ReasonBinding)))
}

func opening(id core.ID, input []byte) []byte {
	o := payload.Opening{Seed: stepSeed, FirstNumber: 1, First: payload.Entry{Event: payload.BeganStep, Name: "charge", Build: "v1", At: began}}
	if input != nil {
		o.Input = payload.Encode(payload.Input, input, stepSeed.InputBinding())
	}
	return o.Encode(payload.Place{Scope: id.Scope, Key: id.Key})
}

func (p planter) abandoned(key string, recovery core.Recovery) core.Claim {
	c := testdb.NewClaim(key)
	c.Lease, c.Recovery = 0, recovery
	testdb.Expect(p, p, c, core.Claimed)
	return c
}

func (p planter) halfDone(key string) core.Claim {
	c := p.abandoned(key, core.RecoverByHand)
	testdb.Must(p, p.SaveStep(p.Context(), c, payload.SeedName, opening(c.ID, nil)))
	return c
}

func (p planter) parkedKey(key string) core.Claim {
	c := p.halfDone(key)
	testdb.Must(p, p.ParkKey(p.Context(), c, reasonOf("a private reason")))
	return c
}

func (p planter) job(name, caller string, schedule core.Schedule, input string) core.Claim {
	c := p.abandoned(payload.JobKey(name, caller), core.RecoverByHand)
	testdb.Must(p, p.SaveJob(p.Context(), c, opening(c.ID, []byte(input)), schedule))
	return c
}

var parked = core.Schedule{Parked: true, Attempts: 3, Crashes: 2, Reason: reasonOf("a private reason")}

func (p planter) lookUp(id core.ID) core.Snapshot {
	snapshot, err := p.LookUp(p.Context(), id)
	testdb.Must(p, err)
	return snapshot
}

func (p planter) show(id core.ID) core.Entry {
	entry, err := p.admin.Show(p.Context(), id)
	testdb.Must(p, err)
	return entry
}

// attention returns each item as its concern and key, by pages of limit.
func (p planter) attention(limit int) (listed []string) {
	for after := ""; ; {
		items, next, err := p.admin.Attention(p.Context(), after, limit)
		testdb.Must(p, err)
		if len(items) > limit || len(items) < limit && next != "" || len(items) == 0 && after != "" {
			p.Fatalf("a page of %d has %d items, and the cursor %q", limit, len(items), next)
		}
		for _, item := range items {
			key, _ := item.Entry.ID.CallKey()
			listed = append(listed, fmt.Sprint(item.Concern, " ", key))
		}
		if after = next; after == "" {
			return listed
		}
	}
}

func eachPlanter(t *testing.T, test func(planter, testdb.Store)) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		store := db.Open(t)
		test(newPlanter(t, store), store)
	})
}

func TestAnOperatorSeesWhyWorkIsParkedAndWhichStepWasCutShort(t *testing.T) {
	eachPlanter(t, func(p planter, _ testdb.Store) {
		large := `"` + strings.Repeat("x", 5000) + `"`
		key, job := p.parkedKey("k"), p.job("pay", "j", parked, large)
		want := core.StepEntry{Name: "charge", Key: stepSeed.Key("charge"), Began: began, Build: "v1"}
		for _, id := range []core.ID{key.ID, job.ID} {
			if e := p.show(id); !e.Parked || e.Reason != "a private reason" || e.CutShort != want || e.Steps != 0 || !e.Expires.IsZero() {
				p.Errorf("Show gives %+v", e)
			}
		}
		shown, err := p.admin.ShowJobs(p.Context(), id("j"))
		if err != nil || len(shown) != 1 || shown[0].Reason != "a private reason" || shown[0].CutShort != want || shown[0].Input != large {
			p.Fatalf("ShowJobs gives %+v, %v", shown, err)
		}
		shown[0].Input = ""
		for listed, err := range p.admin.Jobs(p.Context()) {
			if listed != shown[0] || err != nil {
				p.Errorf("Jobs gives %+v, %v", listed, err)
			}
		}

		next := payload.Entry{Event: payload.BeganStep, Name: "mail", Build: "v2", At: began.Add(time.Second)}
		testdb.Must(p, errors.Join(
			p.SaveStep(p.Context(), key, "charge", payload.Encode(payload.Step, []byte("1"), stepSeed.StepBinding("charge"))),
			p.SaveStep(p.Context(), key, payload.EntryName(2), next.Encode(payload.Place{Scope: key.ID.Scope, Key: "k"}, 2))))
		all, err1 := p.admin.AllSteps(p.Context(), key.ID)
		finished, err2 := p.admin.Steps(p.Context(), key.ID)
		testdb.Must(p, errors.Join(err1, err2))
		want = core.StepEntry{Name: "mail", Key: stepSeed.Key("mail"), Began: next.At, Build: "v2"}
		if e := p.show(key.ID); len(all) != 2 || all[1] != want || e.CutShort != want || e.Steps != 1 || !slices.Equal(finished, all[:1]) || all[0].Began != began {
			p.Errorf("the steps are %+v, of which %+v have finished, and Show gives %+v", all, finished, e)
		}
	})
}

func TestASealedOrDamagedReasonIsNotShown(t *testing.T) {
	eachPlanter(t, func(p planter, _ testdb.Store) {
		sealed, damaged := p.halfDone("sealed"), p.halfDone("damaged")
		testdb.Must(p, p.ParkKey(p.Context(), sealed, string(payload.Encode(payload.Sealed, []byte("noise"), []byte(payload.ReasonBinding)))))
		testdb.Must(p, p.ParkKey(p.Context(), damaged, "noise"))
		if s, d := p.show(sealed.ID), p.show(damaged.ID); !s.ReasonSealed || s.Reason != "" || d.ReasonSealed || !strings.Contains(d.Reason, "damaged") {
			p.Errorf("Show gives %+v and %+v", s, d)
		}
	})
}

func TestAttentionListsByConcernAndThenByAge(t *testing.T) {
	eachPlanter(t, func(p planter, _ testdb.Store) {
		if listed := p.attention(5); listed != nil {
			p.Errorf("an empty store lists %q", listed)
		}
		older := parked
		older.Age = time.Hour
		p.job("pay", "owed", core.Schedule{}, "1")
		p.halfDone("half 1")
		p.parkedKey("parked")
		p.abandoned("unknown 1", core.RecoverByHand)
		p.job("pay", "parked 2", parked, "1")
		p.job("mail", "parked 1", older, "1")
		p.abandoned("unknown 2", "")
		p.halfDone("half 2")
		// These need nobody.
		p.abandoned("atomic", core.RecoverAtomic)
		p.abandoned("rerun", core.RecoverByRerun)
		p.abandoned(payload.JobKey("pay", "not begun"), core.RecoverByHand)
		testdb.Must(p, p.SaveStep(p.Context(), p.abandoned("ran a job", core.RecoverByHand), payload.EntryName(1), []byte("entry")))
		testdb.Expect(p, p, testdb.NewClaim("running"), core.Claimed)
		testdb.Finish(p, p, testdb.NewClaim("done"), nil)

		want := []string{
			"parked_job parked 1", "parked_job parked 2", "unknown_outcome unknown 1", "unknown_outcome unknown 2",
			"parked_key parked", "half_done half 1", "half_done half 2", "unfinished_job owed",
		}
		for _, limit := range []int{1, 2, 3, 8, 1000} {
			if got := p.attention(limit); !slices.Equal(got, want) {
				p.Errorf("by pages of %d it lists %q", limit, got)
			}
		}
		stats, err := p.admin.Stats(p.Context())
		stats.OldestJob = 0
		if want := (core.Stats{Running: 1, Abandoned: 9, Done: 1, HalfDone: 3, ParkedKeys: 1, UnknownOutcomes: 2, UnfinishedJobs: 1, ParkedJobs: 2}); stats != want || err != nil {
			p.Errorf("stats = %+v, %v", stats, err)
		}
		for _, cursor := range []string{"x", "9.1." + strings.Repeat("0", 32), "-1.1." + strings.Repeat("0", 32), "0.1.00", "0.1.' OR 1"} {
			if _, _, err := p.admin.Attention(p.Context(), cursor, 5); !errors.Is(err, core.ErrBadCursor) {
				p.Errorf("the cursor %q gives %v", cursor, err)
			}
		}
	})
}

func TestARetryGivesAParkedKeyMoreTimeAndAnExpiry(t *testing.T) {
	eachPlanter(t, func(p planter, _ testdb.Store) {
		c := p.parkedKey("k")
		testdb.Must(p, p.admin.Retry(p.Context(), c.ID, 3*time.Hour))
		if e := p.show(c.ID); e.Parked || e.Reason != "" || !e.HalfDone || time.Until(e.Expires).Round(time.Minute) != c.Retention {
			p.Errorf("Show gives %+v", e)
		}
		heir := testdb.NewClaim("k")
		heir.Replaces = c.Owner
		testdb.Expect(p, p, heir, core.Claimed)
		if r := p.lookUp(c.ID).Records[0]; r.Parked || r.Extension.Round(time.Hour) != 3*time.Hour {
			p.Errorf("LookUp gives %+v", r)
		}
		testdb.Must(p, p.ParkKey(p.Context(), heir, reasonOf("again")))
		if err := p.admin.Retry(p.Context(), c.ID, time.Hour); !errors.Is(err, core.ErrRunning) || p.lookUp(c.ID).Records[0].Extension > 0 {
			p.Errorf("a retry of a running key gives %v, and LookUp %+v", err, p.lookUp(c.ID))
		}
	})
}

func TestAllParkedJobsOfANameAreRetried(t *testing.T) {
	eachPlanter(t, func(p planter, store testdb.Store) {
		const jobs = 600
		queue(p.T, store, "pay", jobs, time.Hour, parked, nil)
		other := p.job("mail", "k", parked, "1")
		for _, want := range []int64{jobs, 0} {
			if n, err := p.admin.RetryParked(p.Context(), "pay", time.Hour); n != want || err != nil {
				p.Errorf("RetryParked gives %d, %v; want %d", n, err, want)
			}
		}
		due, err := p.DueJobs(p.Context(), "pay", 2*jobs)
		if err != nil || len(due) != jobs || !p.show(other.ID).Parked {
			p.Fatalf("%d jobs are due, %v, and the other is %+v", len(due), err, p.show(other.ID))
		}
		if s := due[0].Schedule; s.Reason != "" || s.Crashes != 0 || s.Attempts != 3 || s.Left.Round(time.Hour) != time.Hour {
			p.Errorf("the schedule is %+v", s)
		}
	})
}

// A process may be stopped for longer than its lease, and then carry on to its commit.
func TestAFormerOwnerCannotCommitAfterAnOperatorHasEndedItsWork(t *testing.T) {
	eachPlanter(t, func(p planter, store testdb.Store) {
		testdb.Exec(p, store.DB(), `CREATE TABLE orders (n integer)`)
		cancelled := p.parkedKey("cancelled")
		testdb.Must(p, p.admin.Cancel(p.Context(), cancelled.ID))
		claims := []core.Claim{cancelled, p.parkedKey("purged"), p.job("pay", "owed", core.Schedule{}, "1"), p.job("pay", "parked", parked, "1")}
		_, err := p.admin.Purge(p.Context(), cancelled.ID.Scope)
		testdb.Must(p, err)
		for _, c := range claims {
			tx := testdb.Begin(p, store, time.Minute)
			testdb.Exec(p, tx, `INSERT INTO orders VALUES (1)`)
			if err := tx.Commit(&c, []byte("order")); !errors.Is(err, core.ErrClaimLost) {
				p.Errorf("the commit of %q gives %v", c.ID.Key, err)
			}
			if e := p.show(c.ID); e.Cancelled != (c == cancelled) || e.Parked || time.Until(e.Expires).Round(time.Minute) != c.Retention {
				p.Errorf("Show gives %+v", e)
			}
		}
		if n := testdb.Count(p, store.DB(), `SELECT (SELECT count(*) FROM orders) + (SELECT count(*) FROM idemkit_steps) + count(reason) FROM idemkit_records`); n != 0 {
			p.Errorf("%d orders, steps and reasons are stored", n)
		}
	})
}

func TestAReleaseLeavesAMarkThatOnlyALookupSees(t *testing.T) {
	eachPlanter(t, func(p planter, store testdb.Store) {
		marks := []int64{0}
		release := func(released core.ID) {
			testdb.Must(p, p.admin.Release(p.Context(), released, false))
			snapshot := p.lookUp(id("k"))
			if slices.Contains(marks, snapshot.Released) || len(snapshot.Records) != 0 {
				p.Errorf("after the marks %v, LookUp gives %+v", marks, snapshot)
			}
			marks = append(marks, snapshot.Released)
		}
		release(p.job("pay", "k", parked, "1").ID)
		brief := testdb.NewClaim("k")
		brief.Retention = time.Minute
		testdb.Finish(p, p, brief, nil)
		release(brief.ID)
		if n := testdb.Count(p, store.DB(), `SELECT count(*) FROM idemkit_records WHERE kept_until > $1`, time.Now().Add(30*time.Minute).UnixMicro()); n != 1 {
			p.Errorf("%d rows outlast the shorter retention, want the mark", n)
		}

		stats, err1 := p.admin.Stats(p.Context())
		copied, err2 := p.admin.CopyTo(p.Context(), memstore.New())
		_, err3 := p.admin.Purge(p.Context(), brief.ID.Scope)
		testdb.Must(p, errors.Join(err1, err2, err3))
		if stats != (core.Stats{}) || copied != 0 || len(all(p.T, p.admin.Find(p.Context(), ""))) != 0 ||
			!errors.Is(p.admin.Release(p.Context(), brief.ID, true), core.ErrNotFound) {
			p.Errorf("the operator sees the mark: %+v, %d copied", stats, copied)
		}
		if p.lookUp(id("k")).Released != marks[2] || p.lookUp(id("other")).Released != 0 {
			p.Error("the mark has changed, or another key has it")
		}
		testdb.Exec(p, store.DB(), `UPDATE idemkit_records SET kept_until = 1`)
		if mark := p.lookUp(id("k")).Released; mark != 0 {
			p.Errorf("an expired mark is %d", mark)
		}
		testdb.Eventually(p, "the mark is swept", func() bool { return testdb.Count(p, store.DB(), `SELECT count(*) FROM idemkit_records`) == 0 })
	})
}

func TestAKeyThatWasParkedIsSweptWithItsSteps(t *testing.T) {
	eachPlanter(t, func(p planter, store testdb.Store) {
		c := p.parkedKey("k")
		c.Retention = time.Millisecond
		testdb.Must(p, p.Save(p.Context(), c, nil))
		testdb.Eventually(p, "nothing is left", func() bool {
			return testdb.Count(p, store.DB(), `SELECT (SELECT count(*) FROM idemkit_steps) + count(*) FROM idemkit_records`) == 0
		})
	})
}

func TestACopyKeepsEachStateAndHasASaltOfItsOwn(t *testing.T) {
	eachPlanter(t, func(p planter, _ testdb.Store) {
		purged := p.halfDone("purged")
		_, err := p.admin.Purge(p.Context(), purged.ID.Scope)
		cancelled, withdrawn := p.job("pay", "cancelled", parked, "1"), testdb.NewClaim("withdrawn")
		testdb.Must(p, errors.Join(err, p.admin.Cancel(p.Context(), cancelled.ID), p.Withdraw(p.Context(), withdrawn)))
		claims := []core.Claim{purged, cancelled, withdrawn, p.parkedKey("parked"), p.job("pay", "parked", parked, "1"), p.abandoned("atomic", core.RecoverAtomic)}

		_, err = p.admin.CopyTo(p.Context(), struct{ core.JobStore }{memstore.New()})
		testdb.Names(p, err, "core.KeyStore")
		dst := newPlanter(p.T, testdb.SQLite(p).Open(p))
		for _, want := range []int{len(claims), 0} {
			if copied, err := p.admin.CopyTo(p.Context(), dst.KeyStore); copied != int64(want) || err != nil {
				p.Errorf("copied %d, %v; want %d", copied, err, want)
			}
		}
		for _, c := range claims {
			describe := func(p planter) string {
				e := p.show(c.ID)
				e.Expires, e.LeaseEnds, e.FirstSeen = time.Time{}, time.Time{}, time.Time{}
				records := slices.DeleteFunc(p.lookUp(c.ID).Records, func(r core.Found) bool { return r.ID != c.ID })
				return fmt.Sprintf("%+v %+v, and then %v", e, records, p.Save(p.Context(), c, nil))
			}
			if got, want := describe(dst), describe(p); got != want {
				p.Errorf("the copy of\n%s is\n%s", want, got)
			}
		}
		if ours, theirs := p.lookUp(purged.ID).Salt, dst.lookUp(purged.ID).Salt; len(ours) < 16 || bytes.Equal(ours, theirs) {
			p.Errorf("the salts are %x and %x", ours, theirs)
		}
	})
}

func TestALookupHasTheSameSaltAfterARestartAndKnowsADeadOwner(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		first := db.Open(t)
		testdb.Expect(t, first, testdb.NewClaim("k"), core.Claimed)
		second := newPlanter(t, db.Open(t))
		before := newPlanter(t, first).lookUp(id("k"))
		testdb.Must(t, first.Close())
		after := second.lookUp(id("k"))
		want := map[bool]core.State{true: core.Running, false: core.Abandoned}[db.FollowsLease(t)]
		if !bytes.Equal(before.Salt, after.Salt) || before.Records[0].State != core.Running || after.Records[0].State != want {
			t.Errorf("LookUp gives %+v, and then %+v", before, after)
		}
	})
}

func TestEveryMethodOfAClosedStoreSaysSo(t *testing.T) {
	eachPlanter(t, func(p planter, store testdb.Store) {
		ctx, c, a := p.Context(), p.job("pay", "k", parked, "1"), p.admin
		testdb.Must(p, store.Close())
		_, _, attention := a.Attention(ctx, "", 1)
		for method, err := range map[string]error{
			"Claim": errOf(p.Claim(ctx, c)), "Renew": p.Renew(ctx, c), "Save": p.Save(ctx, c, nil), "Free": p.Free(ctx, c),
			"SaveStep": p.SaveStep(ctx, c, "a", []byte("1")), "LoadStep": errOf(p.LoadStep(ctx, c, "a")), "SaveJob": p.SaveJob(ctx, c, nil, parked),
			"DueJobs": errOf(p.DueJobs(ctx, "pay", 1)), "OwedJobs": firstErr(p.OwedJobs(ctx, "pay")), "JobsOf": errOf(p.JobsOf(ctx, c.ID)),
			"LookUp": errOf(p.LookUp(ctx, c.ID)), "Withdraw": p.Withdraw(ctx, c), "ParkKey": p.ParkKey(ctx, c, ""), "OverdueJobs": errOf(p.OverdueJobs(ctx, 1)),
			"Begin": errOf(store.Begin(ctx, time.Second)), "Ready": store.Ready(ctx),
			"Stats": errOf(a.Stats(ctx)), "List": firstErr(a.List(ctx)), "Show": errOf(a.Show(ctx, c.ID)), "Find": firstErr(a.Find(ctx, "k")),
			"Steps": errOf(a.Steps(ctx, c.ID)), "AllSteps": errOf(a.AllSteps(ctx, c.ID)), "StepKey": errOf(a.StepKey(ctx, c.ID, "a")),
			"Release": a.Release(ctx, c.ID, true), "Purge": errOf(a.Purge(ctx, c.ID.Scope)), "CopyTo": errOf(a.CopyTo(ctx, memstore.New())),
			"Jobs": firstErr(a.Jobs(ctx)), "ShowJobs": errOf(a.ShowJobs(ctx, c.ID)), "Retry": a.Retry(ctx, c.ID, time.Hour),
			"RetryParked": errOf(a.RetryParked(ctx, "pay", time.Hour)), "Cancel": a.Cancel(ctx, c.ID), "Attention": attention,
		} {
			if !errors.Is(err, core.ErrClosed) {
				p.Errorf("%s gives %v", method, err)
			}
		}
	})
}

func errOf[T any](_ T, err error) error { return err }

func firstErr[T any](values iter.Seq2[T, error]) error {
	for _, err := range values {
		return err
	}
	return nil
}
