//go:build unix

package crashtest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/groupcommit"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

const (
	raceLease = 10 * time.Millisecond
	// Every racer works on the key of the moment, because a done key stays done.
	keyEvery = 100 * time.Millisecond
)

// method is a method of a store or its transaction.
type method string

const (
	claim      method = "Claim"
	renew      method = "Renew"
	save       method = "Save"
	free       method = "Free"
	saveStep   method = "SaveStep"
	commitStep method = "CommitStep"
	loadStep   method = "LoadStep"
)

// call is one call to a store, with its times in microseconds.
type call struct {
	Kind            method
	Key             string
	Owner, Replaces int64
	Start, End      int64

	Found core.Record
	Lost  bool
	// Step is what LoadStep found: the owner that saved it, or zero.
	Step int64
	// Taken says that CommitStep found the step saved already.
	Taken bool
}

// race runs in a child: it calls the store until its input ends, and prints each call.
func race(store core.AtomicStore, seed uint64) {
	ctx, stop := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	var printing sync.Mutex
	for worker := range uint64(3) {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(seed, worker))
			do := func(kind method, c core.Claim) call {
				made := perform(store, kind, c, random.IntN(2) == 0)
				printing.Lock()
				defer printing.Unlock()
				must(json.NewEncoder(os.Stdout).Encode(made))
				return made
			}
			for ctx.Err() == nil {
				c := testdb.NewClaim(fmt.Sprint(time.Now().UnixNano() / int64(keyEvery)))
				c.Lease = raceLease
				found := do(claim, c).Found
				if found.State == core.Abandoned {
					c.Replaces = found.Owner
					found = do(claim, c).Found
				}
				for held := found.State == core.Claimed; held; {
					time.Sleep(time.Duration(random.Int64N(int64(2 * raceLease))))
					for range random.IntN(3) {
						do([]method{saveStep, commitStep, loadStep}[random.IntN(3)], c)
					}
					kind := []method{renew, renew, free, free, save}[random.IntN(5)]
					held = !do(kind, c).Lost && kind == renew
				}
				time.Sleep(time.Duration(random.Int64N(int64(raceLease))))
			}
		})
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
	stop()
	wg.Wait()
}

func perform(store core.AtomicStore, kind method, c core.Claim, inTransaction bool) call {
	made := call{Kind: kind, Key: c.ID.Key, Owner: c.Owner, Replaces: c.Replaces, Start: time.Now().UnixMicro()}
	ctx, response := context.Background(), fmt.Append(nil, c.Owner)
	var err error
	switch {
	case kind == claim:
		made.Found, err = store.Claim(ctx, c)
	case kind == renew:
		err = store.Renew(ctx, c)
	case kind == free:
		err = store.Free(ctx, c)
	case kind == saveStep:
		err = store.(core.StepStore).SaveStep(ctx, c, "step", response)
	case kind == loadStep:
		var saved []byte
		if saved, err = store.(core.StepStore).LoadStep(ctx, c, "step"); saved != nil {
			made.Step, err = strconv.ParseInt(string(saved), 10, 64)
		}
	case kind == commitStep:
		tx, beginErr := store.Begin(ctx, time.Minute)
		must(beginErr)
		err = tx.(core.StepTransaction).CommitStep(c, "step", response)
	case inTransaction:
		tx, beginErr := store.Begin(ctx, time.Minute)
		must(beginErr)
		err = tx.Commit(&c, response)
	default:
		err = store.Save(ctx, c, response)
	}
	made.End = time.Now().UnixMicro() + 1
	if made.Lost, made.Taken = errors.Is(err, core.ErrClaimLost), errors.Is(err, groupcommit.ErrStepTaken); !made.Lost && !made.Taken {
		must(err)
	}
	return made
}

// record is the model of one key. Its lease ends somewhere from soonest to latest.
type record struct {
	owner           int64
	done            bool
	soonest, latest int64
	// stepBy is the owner that saved the one step, or zero.
	stepBy int64
}

func (r record) apply(c call) (bool, record) {
	leased := record{owner: c.Owner, soonest: c.Start + raceLease.Microseconds(), latest: c.End + raceLease.Microseconds(), stepBy: r.stepBy}
	unfinished := r.owner != 0 && !r.done
	if c.Kind != claim {
		if !unfinished || r.owner != c.Owner {
			return c.Lost, r
		}
		stepped := r
		stepped.stepBy = cmp.Or(r.stepBy, c.Owner)
		after := map[method]record{
			renew: leased, save: {owner: c.Owner, done: true}, free: {}, saveStep: stepped, commitStep: stepped, loadStep: r,
		}
		rightStep := (c.Kind != loadStep || c.Step == r.stepBy) && (c.Kind != commitStep || c.Taken == (r.stepBy != 0))
		return !c.Lost && rightStep, after[c.Kind]
	}
	switch lapsed := unfinished && c.End >= r.soonest; c.Found.State {
	case core.Claimed:
		return r.owner == 0 || lapsed && r.owner == c.Replaces, leased
	case core.Running:
		return unfinished && c.Start < r.latest, r
	case core.Abandoned:
		return lapsed && r.owner == c.Found.Owner && r.owner != c.Replaces, r
	default:
		return r.done && string(c.Found.Response) == fmt.Sprint(r.owner), r
	}
}

func linearizable(history []call) bool {
	model := porcupine.Model{
		Init: func() any { return record{} },
		Step: func(state, input, _ any) (bool, any) { return state.(record).apply(input.(call)) },
	}
	byKey := map[string][]porcupine.Operation{}
	for i, c := range history {
		// A claim may be told "running" of a rival that is still on its way to
		// the database. That changes nothing, and the client tries again.
		rivalled := c.Found.State == core.Running && c.Found.Owner == 0 && slices.ContainsFunc(history, func(o call) bool {
			return o.Key == c.Key && o.Owner != c.Owner && o.Start <= c.End && c.Start <= o.End
		})
		if !rivalled {
			byKey[c.Key] = append(byKey[c.Key], porcupine.Operation{Input: history[i], Call: c.Start, Return: c.End})
		}
	}
	for _, operations := range byKey {
		if !porcupine.CheckOperations(model, operations) {
			return false
		}
	}
	return true
}

// raceOn starts a racer on each database, and returns their calls once these
// hold enough takeovers, lost claims, saves and steps.
func raceOn(t *testing.T, databases ...testdb.Database) (history []call) {
	calls := make(chan call)
	var racers []*child
	var reading sync.WaitGroup
	for i, db := range databases {
		racer := start(t, role{DB: db, Seed: uint64(i + 1)}, nil).ready()
		racers = append(racers, racer)
		reading.Go(func() {
			for decoder := json.NewDecoder(racer.stdout); ; {
				var c call
				if decoder.Decode(&c) != nil {
					return
				}
				calls <- c
			}
		})
	}
	go func() { reading.Wait(); close(calls) }()
	var takeovers, lost, saves, inherited, taken int
	for c := range calls {
		history = append(history, c)
		switch {
		case c.Found.State == core.Claimed && c.Replaces != 0:
			takeovers++
		case c.Lost:
			lost++
		case c.Kind == save:
			saves++
		case c.Step != 0 && c.Step != c.Owner:
			inherited++
		case c.Taken:
			taken++
		}
		if min(takeovers, lost, saves) >= 20 && min(inherited, taken) >= 5 {
			for _, racer := range racers {
				_ = racer.stdin.Close()
			}
		}
	}
	for _, racer := range racers {
		if err := racer.wait(); err != nil {
			t.Fatalf("%v: %s", err, &racer.stderr)
		}
	}
	t.Logf("%d calls: %d takeovers, %d lost claims, %d saves, %d loads of an earlier owner's step, %d commits of a step that was taken",
		len(history), takeovers, lost, saves, inherited, taken)
	return history
}

func TestProcessesOnOneDatabaseAreLinearizable(t *testing.T) {
	skipIfShort(t)
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		if !linearizable(raceOn(t, db, db, db)) {
			t.Error("no order of the calls explains their results")
		}
	})
}

func TestProcessesOnSeparateFilesAreNotLinearizable(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	if linearizable(raceOn(t, testdb.SQLite(t), testdb.SQLite(t))) {
		t.Error("the check passed processes that share nothing")
	}
}
