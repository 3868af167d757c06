package storetest

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
)

// No check depends on being quick: what must last is given long, and what must
// end is given brief and then awaited.
const (
	long     = time.Hour
	brief    = 50 * time.Millisecond
	patience = 10 * time.Second
)

// subject is the store under test. Its methods end the test on a wrong answer.
type subject struct {
	*testing.T
	store core.Store
}

func newClaim(key string) core.Claim {
	return rival(core.Claim{ID: core.ID{Scope: core.HashScope("caller"), Key: key}})
}

// rival returns another request's claim on c's key.
func rival(c core.Claim) core.Claim {
	owner := rand.Int64() | 1
	return core.Claim{
		ID: c.ID, Owner: owner, Fingerprint: sha256.Sum256(fmt.Append(nil, owner)),
		Lease: long, Retention: long,
	}
}

// heir returns a claim that takes over from c.
func heir(c core.Claim) core.Claim {
	next := rival(c)
	next.Replaces = c.Owner
	return next
}

func lasting(c core.Claim, lease, retention time.Duration) core.Claim {
	c.Lease, c.Retention = lease, retention
	return c
}

func (s subject) try(c core.Claim) core.Record {
	s.Helper()
	record, err := s.store.Claim(s.Context(), c)
	if err != nil {
		s.Fatalf("Claim of %.40q: %v", c.ID.Key, err)
	}
	return record
}

func (s subject) finds(c core.Claim, want core.State) core.Record {
	s.Helper()
	record := s.try(c)
	if record.State != want {
		s.Fatalf("Claim of %.40q returned %q, want %q", c.ID.Key, record.State, want)
	}
	return record
}

func (s subject) claim(c core.Claim) core.Claim {
	s.Helper()
	s.finds(c, core.Claimed)
	return c
}

func (s subject) renew(c core.Claim) {
	s.Helper()
	s.returns("Renew", s.store.Renew(s.Context(), c), nil)
}

func (s subject) save(c core.Claim, response []byte) {
	s.Helper()
	s.returns("Save", s.store.Save(s.Context(), c, response), nil)
}

func (s subject) free(c core.Claim) {
	s.Helper()
	s.returns("Free", s.store.Free(s.Context(), c), nil)
}

func (s subject) abandon(c core.Claim) core.Claim {
	s.Helper()
	s.renew(lasting(c, 0, long))
	return c
}

func (s subject) returns(call string, got, want error) {
	s.Helper()
	if !errors.Is(got, want) {
		s.Fatalf("%s returned %v, want %v", call, got, want)
	}
}

// hasLost tries every write with values that would show if it landed.
func (s subject) hasLost(c core.Claim) {
	s.Helper()
	c = lasting(c, 0, time.Millisecond)
	s.returns("Renew of a lost claim", s.store.Renew(s.Context(), c), core.ErrClaimLost)
	s.returns("Save of a lost claim", s.store.Save(s.Context(), c, []byte("stale")), core.ErrClaimLost)
	s.returns("Free of a lost claim", s.store.Free(s.Context(), c), core.ErrClaimLost)
}

func (s subject) isRunning(c core.Claim) {
	s.Helper()
	s.finds(rival(c), core.Running)
}

func (s subject) isAbandoned(c core.Claim) {
	s.Helper()
	s.belongsTo(c, s.finds(rival(c), core.Abandoned))
}

func (s subject) isDone(c core.Claim, response []byte) {
	s.Helper()
	record := s.finds(rival(c), core.Done)
	s.belongsTo(c, record)
	if !bytes.Equal(record.Response, response) {
		s.Fatalf("the response of %.40q is %.40q (%d bytes), want %.40q (%d bytes)",
			c.ID.Key, record.Response, len(record.Response), response, len(response))
	}
}

func (s subject) belongsTo(c core.Claim, record core.Record) {
	s.Helper()
	if record.Owner != c.Owner || record.Fingerprint != c.Fingerprint {
		s.Fatalf("the record of %.40q has owner %d and fingerprint %x, want %d and %x",
			c.ID.Key, record.Owner, record.Fingerprint, c.Owner, c.Fingerprint)
	}
}

// awaits repeats a claim until it returns want.
func (s subject) awaits(c core.Claim, want core.State) core.Claim {
	s.Helper()
	for start := time.Now(); time.Since(start) < patience; time.Sleep(brief / 5) {
		if s.try(c).State == want {
			return c
		}
	}
	s.finds(c, want)
	return c
}

// letExpire waits out every brief record so far without touching one, by
// watching a younger record.
func (s subject) letExpire() {
	s.Helper()
	marker := s.claim(lasting(newClaim(fmt.Sprint("marker ", rand.Int64())), brief, 2*brief))
	s.awaits(rival(marker), core.Claimed)
}
