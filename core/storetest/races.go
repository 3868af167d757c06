package storetest

import (
	"errors"
	"fmt"
	"sync"

	"github.com/idemkit/idemkit/core"
)

const (
	rounds     = 10
	contenders = 16
)

var raceChecks = []check{
	{"one of many claims wins a new key", func(s subject) {
		for i := range rounds {
			s.hasOneWinner(newClaim(fmt.Sprint(i)), rival)
		}
	}},
	{"one of many claims wins an abandoned key", func(s subject) {
		for i := range rounds {
			s.hasOneWinner(s.abandon(s.claim(newClaim(fmt.Sprint(i)))), heir)
		}
	}},
	{"one of many claims wins an expired key", func(s subject) {
		var expired []core.Claim
		for i := range rounds {
			c := s.claim(newClaim(fmt.Sprint(i)))
			if i%2 == 0 {
				s.save(lasting(c, long, brief), answer)
			} else {
				s.renew(lasting(c, 0, brief))
			}
			expired = append(expired, c)
		}
		s.letExpire()
		for _, c := range expired {
			s.hasOneWinner(c, rival)
		}
	}},
	{"a late save and a takeover never both succeed", func(s subject) {
		for i := range 2 * rounds {
			old := s.abandon(s.claim(newClaim(fmt.Sprint(i))))
			next := heir(old)
			var record core.Record
			var saveErr error
			s.together(2, func(j int) (err error) {
				if j == i%2 {
					saveErr = s.saveAnswer(s.Context(), old)
				} else {
					record, err = s.store.Claim(s.Context(), next)
				}
				return err
			})
			if record.State == core.Claimed {
				s.returns("Save beside a takeover that won", saveErr, core.ErrClaimLost)
				s.isAbandoned(s.abandon(next))
			} else {
				s.returns("Save beside a takeover that lost", saveErr, nil)
				s.isDone(old, answer)
			}
		}
	}},
	{"concurrent writes each get their own result", func(s subject) {
		claims := make([]core.Claim, 4*contenders)
		for i := range claims {
			claims[i] = newClaim(fmt.Sprint(i))
		}
		s.together(len(claims), func(i int) error {
			c := claims[i]
			if record, err := s.store.Claim(s.Context(), c); err != nil || record.State != core.Claimed {
				return errors.Join(fmt.Errorf("a claim of a new key returned %q", record.State), err)
			}
			if err := s.saveAnswer(s.Context(), rival(c)); !errors.Is(err, core.ErrClaimLost) {
				return errors.Join(errors.New("a stranger's save did not return ErrClaimLost"), err)
			}
			return errors.Join(s.store.Renew(s.Context(), c), s.store.Save(s.Context(), c, []byte(c.ID.Key)))
		})
		for _, c := range claims {
			s.isDone(c, []byte(c.ID.Key))
		}
	}},
}

// hasOneWinner races the claims that bid makes for c's key.
func (s subject) hasOneWinner(c core.Claim, bid func(core.Claim) core.Claim) {
	s.Helper()
	winners := make(chan core.Claim, contenders)
	s.together(contenders, func(int) error {
		next := bid(c)
		record, err := s.store.Claim(s.Context(), next)
		switch {
		case err != nil:
			return err
		case record.State == core.Claimed:
			winners <- next
		case record.State != core.Running:
			return fmt.Errorf("a claim that lost returned %q, want %q", record.State, core.Running)
		}
		return nil
	})
	if len(winners) != 1 {
		s.Fatalf("%d of %d claims won, want 1", len(winners), contenders)
	}
	winner := <-winners
	s.save(winner, answer)
	s.isDone(winner, answer)
}

// together starts n calls at the same moment, and waits for them.
func (s subject) together(n int, call func(i int) error) {
	s.Helper()
	var group sync.WaitGroup
	start, errs := make(chan struct{}), make([]error, n)
	for i := range n {
		group.Go(func() {
			<-start
			errs[i] = call(i)
		})
	}
	close(start)
	group.Wait()
	s.returns("A concurrent call", errors.Join(errs...), nil)
}
