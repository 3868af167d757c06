package storetest

import (
	"context"
	"fmt"
	"time"

	"github.com/idemkit/idemkit/core"
)

var clockChecks = []check{
	{"a lease that runs out leaves the record abandoned", func(s subject) {
		c := s.claim(lasting(newClaim("k"), brief, long))
		s.awaits(rival(c), core.Abandoned)
		s.isAbandoned(c)
	}},
	{"a renewal counts the lease from now", func(s subject) {
		c := s.claim(newClaim("k"))
		s.renew(lasting(c, brief, long))
		s.awaits(rival(c), core.Abandoned)
	}},
	{"a running record outlasts its retention", func(s subject) {
		claimed, renewed := s.claim(lasting(newClaim("claimed"), long, brief)), s.claim(newClaim("renewed"))
		s.renew(lasting(renewed, long, brief))
		s.letExpire()
		s.isRunning(claimed)
		s.isRunning(renewed)
	}},
	{"a renewal puts off the expiry", func(s subject) {
		s.isRunning(s.outlive("k", s.store.Renew))
	}},
	{"a save puts off the expiry", func(s subject) {
		s.isDone(s.outlive("k", s.saveAnswer), answer)
	}},
	{"a done record expires after the retention of its save", func(s subject) {
		c := s.claim(newClaim("k"))
		s.save(lasting(c, long, 4*brief), answer)
		next := s.awaits(rival(c), core.Claimed)
		s.isRunning(next)
		s.hasLost(c)
		s.save(next, nil)
		s.isDone(next, nil)
	}},
	{"an abandoned record expires", func(s subject) {
		claimed, renewed := s.claim(lasting(newClaim("claimed"), brief, brief)), s.claim(newClaim("renewed"))
		s.renew(lasting(renewed, 0, brief))
		for _, c := range []core.Claim{claimed, renewed} {
			next := s.awaits(rival(c), core.Claimed)
			s.hasLost(c)
			s.isAbandoned(s.abandon(next))
		}
	}},
	{"a record can be kept for a century", func(s subject) {
		c := s.claim(lasting(newClaim("k"), long, 100*365*24*time.Hour))
		s.renew(c)
		s.isRunning(c)
		s.save(c, answer)
		s.isDone(c, answer)
	}},
}

// outlive makes a short claim, extends it with write, and returns it once its
// first expiry has passed. If the machine was too slow it starts again.
func (s subject) outlive(key string, write func(context.Context, core.Claim) error) core.Claim {
	s.Helper()
	for span := 4 * brief; ; span *= 2 {
		start := time.Now()
		c := lasting(s.claim(lasting(newClaim(fmt.Sprint(key, " ", span)), span/2, span/2)), long, long)
		err := write(s.Context(), c)
		if time.Since(start) < span {
			s.returns("The write", err, nil)
			time.Sleep(span)
			return c
		}
	}
}

func (s subject) saveAnswer(ctx context.Context, c core.Claim) error {
	return s.store.Save(ctx, c, answer)
}
