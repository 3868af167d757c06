package core_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// For each key, the operator either cancels and no attempt starts afterwards, or is
// told that it has finished and it has one order.
func TestACancelRacesRetriesAndFinish(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		const keys = 60
		s := onItsOwn(t, db, finishAfter(time.Millisecond))
		var cancelled sync.Map
		for i := range keys {
			s.leaveOwed(fmt.Sprint(i), fmt.Sprint(i))
		}
		check := func(_ context.Context, cart string) error {
			if _, late := cancelled.Load(cart); late {
				t.Errorf("%s ran after its cancel", cart)
			}
			return nil
		}
		s.beforeSteps = check
		s.inCharge = func(ctx context.Context, cart string) error {
			if rand.N(3) > 0 {
				return errProvider
			}
			return check(ctx, cart)
		}
		other := s.another(func(c *core.Config) { c.Store = db.Open(t) })
		s.finishing()
		other.finishing()

		var racers sync.WaitGroup
		verdicts := make([]error, keys)
		for i := range keys {
			key := fmt.Sprint(i)
			racers.Go(func() {
				for range i % 4 {
					_, _ = other.do(key, other.buying(key))
				}
			})
			racers.Go(func() {
				for verdicts[i] = core.ErrRunning; errors.Is(verdicts[i], core.ErrRunning); {
					time.Sleep(rand.N(time.Duration(i+1) * time.Millisecond))
					if verdicts[i] = s.cancel(key); verdicts[i] == nil {
						cancelled.Store(key, true)
					}
				}
			})
		}
		racers.Wait()
		orders := 0
		for i, verdict := range verdicts {
			if key := fmt.Sprint(i); verdict == nil {
				s.fails(core.ErrCancelled, key, s.never)
			} else {
				is(t, verdict, core.ErrFinished)
				s.gives("order of "+key, key, s.buying(key))
				orders++
			}
		}
		t.Logf("%d of %d finished before their cancel", orders, keys)
		s.holds(orders)
		equal(t, "charges", len(s.charges), keys)
		equal(t, "unfinished jobs", len(s.unfinished()), 0)
	})
}
