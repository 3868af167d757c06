//go:build unix

package crashtest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/sqlstore"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

const (
	raceLease = 10 * time.Millisecond
	// Every racer works on the key of the moment, because a done key stays done.
	keyEvery = 100 * time.Millisecond
)

// call is one call to a store, with its times in microseconds.
type call struct {
	Kind            sqlstore.Kind
	Key             string
	Owner, Replaces int64
	Start, End      int64

	Found core.Record
	Lost  bool
}

// race runs in a child: it calls the store until its input ends, and prints each call.
func race(store core.AtomicStore, seed uint64) {
	ctx, stop := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	var printing sync.Mutex
	for worker := range uint64(3) {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(seed, worker))
			do := func(kind sqlstore.Kind, c core.Claim) call {
				made := perform(store, kind, c, random.IntN(2) == 0)
				printing.Lock()
				defer printing.Unlock()
				must(json.NewEncoder(os.Stdout).Encode(made))
				return made
			}
			for ctx.Err() == nil {
				c := testdb.NewClaim(fmt.Sprint(time.Now().UnixNano() / int64(keyEvery)))
				c.Lease = raceLease
				found := do(sqlstore.Claim, c).Found
				if found.State == core.Abandoned {
					c.Replaces = found.Owner
					found = do(sqlstore.Claim, c).Found
				}
				for held := found.State == core.Claimed; held; {
					time.Sleep(time.Duration(random.Int64N(int64(2 * raceLease))))
					kind := []sqlstore.Kind{sqlstore.Renew, sqlstore.Renew, sqlstore.Free, sqlstore.Free, sqlstore.Save}[random.IntN(5)]
					held = !do(kind, c).Lost && kind == sqlstore.Renew
				}
				time.Sleep(time.Duration(random.Int64N(int64(raceLease))))
			}
		})
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
	stop()
	wg.Wait()
}

func perform(store core.AtomicStore, kind sqlstore.Kind, c core.Claim, inTransaction bool) call {
	made := call{Kind: kind, Key: c.ID.Key, Owner: c.Owner, Replaces: c.Replaces, Start: time.Now().UnixMicro()}
	ctx, response := context.Background(), fmt.Append(nil, c.Owner)
	var err error
	switch {
	case kind == sqlstore.Claim:
		made.Found, err = store.Claim(ctx, c)
	case kind == sqlstore.Renew:
		err = store.Renew(ctx, c)
	case kind == sqlstore.Free:
		err = store.Free(ctx, c)
	case inTransaction:
		tx, beginErr := store.Begin(ctx, time.Minute)
		must(beginErr)
		err = tx.Commit(&c, response)
	default:
		err = store.Save(ctx, c, response)
	}
	made.End = time.Now().UnixMicro() + 1
	if made.Lost = errors.Is(err, core.ErrClaimLost); !made.Lost {
		must(err)
	}
	return made
}

// record is the model of one key. Its lease ends somewhere from soonest to latest.
type record struct {
	owner           int64
	done            bool
	soonest, latest int64
}

func (r record) step(c call) (bool, record) {
	leased := record{owner: c.Owner, soonest: c.Start + raceLease.Microseconds(), latest: c.End + raceLease.Microseconds()}
	unfinished := r.owner != 0 && !r.done
	if c.Kind != sqlstore.Claim {
		if !unfinished || r.owner != c.Owner {
			return c.Lost, r
		}
		return !c.Lost, map[sqlstore.Kind]record{sqlstore.Renew: leased, sqlstore.Save: {owner: c.Owner, done: true}}[c.Kind]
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
		Step: func(state, input, _ any) (bool, any) { return state.(record).step(input.(call)) },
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
// hold enough takeovers, lost claims and saves.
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
	var takeovers, lost, saves int
	for c := range calls {
		history = append(history, c)
		switch {
		case c.Found.State == core.Claimed && c.Replaces != 0:
			takeovers++
		case c.Lost:
			lost++
		case c.Kind == sqlstore.Save:
			saves++
		}
		if min(takeovers, lost, saves) >= 20 {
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
	t.Logf("%d calls: %d takeovers, %d lost claims, %d saves", len(history), takeovers, lost, saves)
	return history
}

func TestProcessesOnOneDatabaseAreLinearizable(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		if !linearizable(raceOn(t, db, db, db)) {
			t.Error("no order of the calls explains their results")
		}
	})
}

func TestProcessesOnSeparateFilesAreNotLinearizable(t *testing.T) {
	t.Parallel()
	if linearizable(raceOn(t, testdb.SQLite(t), testdb.SQLite(t))) {
		t.Error("the check passed processes that share nothing")
	}
}
