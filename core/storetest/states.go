package storetest

import (
	"context"
	"fmt"
	"time"

	"github.com/idemkit/idemkit/core"
)

var answer = []byte("the first answer")

var stateChecks = []check{
	{"a claimed key is running", func(s subject) {
		for _, durable := range []bool{false, true} {
			c := newClaim(fmt.Sprint("durable ", durable))
			c.Durable = durable
			s.isRunning(s.claim(c))
		}
	}},
	{"a saved key is done for every later claim", func(s subject) {
		c := s.claim(newClaim("k"))
		s.save(c, answer)
		s.isDone(c, answer)
		s.finds(c, core.Done)
		s.isDone(c, answer)
	}},
	{"a freed key can be claimed again", func(s subject) {
		c := s.claim(newClaim("k"))
		s.free(c)
		next := s.claim(rival(c))
		s.save(next, answer)
		s.isDone(next, answer)
	}},
	{"a repeated save changes nothing", func(s subject) {
		for i, first := range [][]byte{answer, nil} {
			c := s.claim(newClaim(fmt.Sprint(i)))
			s.save(c, first)
			s.save(lasting(c, brief, brief), []byte("a second answer"))
			s.letExpire()
			s.isDone(c, first)
		}
	}},
	{"a done record cannot be renewed or freed", func(s subject) {
		for i, response := range [][]byte{answer, nil} {
			c := s.claim(newClaim(fmt.Sprint(i)))
			s.save(c, response)
			s.returns("Renew", s.store.Renew(s.Context(), lasting(c, 0, brief)), core.ErrClaimLost)
			s.returns("Free", s.store.Free(s.Context(), c), core.ErrClaimLost)
			s.letExpire()
			s.isDone(c, response)
		}
	}},
	{"a write without a record creates none", func(s subject) {
		never, freed := newClaim("never claimed"), s.claim(newClaim("freed"))
		s.free(freed)
		for _, c := range []core.Claim{never, freed} {
			s.hasLost(c)
			s.claim(rival(c))
		}
	}},
	{"a claim that lost cannot write", func(s subject) {
		c := s.claim(newClaim("k"))
		loser := rival(c)
		s.finds(loser, core.Running)
		s.hasLost(loser)
		s.isRunning(c)
		s.isAbandoned(s.abandon(c))
	}},
	{"a lease of zero leaves the record abandoned", func(s subject) {
		s.isAbandoned(s.abandon(s.claim(newClaim("renewed"))))
		s.isAbandoned(s.claim(lasting(newClaim("claimed"), 0, long)))
	}},
	{"an abandoned record goes only to a claim that names its owner", func(s subject) {
		c := s.abandon(s.claim(newClaim("k")))
		s.belongsTo(c, s.finds(heir(rival(c)), core.Abandoned))
		s.isAbandoned(c)
		next := s.claim(heir(c))
		s.isRunning(next)
		s.isAbandoned(s.abandon(next))
		s.finds(heir(c), core.Abandoned)
	}},
	{"naming the owner takes no running or done record", func(s subject) {
		c := s.claim(newClaim("k"))
		s.finds(heir(c), core.Running)
		s.save(c, answer)
		s.finds(heir(c), core.Done)
		s.isDone(c, answer)
	}},
	{"a takeover of a record that has gone is a plain claim", func(s subject) {
		c := s.abandon(s.claim(newClaim("k")))
		s.free(c)
		s.isRunning(s.claim(heir(c)))
	}},
	{"an owner that stalled can go on until it is replaced", func(s subject) {
		renewed := s.abandon(s.claim(newClaim("renewed")))
		s.renew(renewed)
		s.finds(heir(renewed), core.Running)

		saved := s.abandon(s.claim(newClaim("saved")))
		s.save(saved, answer)
		s.finds(heir(saved), core.Done)
		s.isDone(saved, answer)
	}},
	{"an old owner harms nothing", func(s subject) {
		old := s.abandon(s.claim(newClaim("k")))
		next := s.claim(heir(old))
		s.hasLost(old)
		s.isRunning(next)
		s.save(next, answer)
		s.hasLost(old)
		s.isDone(next, answer)
	}},
	{"a cancelled claim leaves no key stuck", func(s subject) {
		for i := range 40 {
			// The first is cancelled from the start, the rest ever later in the call.
			ctx, cancel := context.WithTimeout(s.Context(), time.Duration(i*i)*5*time.Microsecond)
			c := newClaim(fmt.Sprint(i))
			record, err := s.store.Claim(ctx, c)
			cancel()
			if err == nil {
				if record.State != core.Claimed {
					s.Fatalf("Claim of a new key returned %q and no error", record.State)
				}
				s.free(c)
			}
			s.claim(rival(c))
		}
	}},
}
