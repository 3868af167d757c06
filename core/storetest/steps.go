package storetest

import (
	"bytes"
	"encoding/hex"
	"fmt"

	"github.com/idemkit/idemkit/core"
)

var result = []byte("the first result")

// stepChecks are for a [core.StepStore].
var stepChecks = []check{
	{"a step is found under its own name and record", func(s subject) {
		c, other := s.claim(newClaim("k")), newClaim("k")
		other.ID.Scope, other.Owner = core.HashScope("another caller"), c.Owner
		s.claim(other)
		names := []string{"", "a", "A", "a ", "a\x00", "a\x00b", "a%", "'", `\x61`, "caf\u00e9", "cafe\u0301", "\xff", "\xfe",
			hex.EncodeToString(noise(127)) + "a", hex.EncodeToString(noise(127)) + "b"}
		for _, name := range names {
			s.hasStep(c, name, nil)
			s.saveStep(c, name, []byte("of "+name))
		}
		for _, name := range names {
			s.hasStep(c, name, []byte("of "+name))
			s.hasStep(other, name, nil)
		}
		s.isRunning(c)
	}},
	{"a step comes back byte for byte", func(s subject) {
		c := s.claim(newClaim("k"))
		for i, payload := range [][]byte{{0}, []byte("123"), []byte(`\x00 `), noise(2 << 20)} {
			s.saveStep(c, fmt.Sprint(i), payload)
			s.hasStep(c, fmt.Sprint(i), payload)
		}
	}},
	{"a repeated step changes nothing", func(s subject) {
		c := s.claimWithStep("k")
		s.saveStep(c, "step", []byte("a second result"))
		s.hasStep(c, "step", result)
	}},
	{"steps outlast renewals and takeovers", func(s subject) {
		c := s.claimWithStep("k")
		for range 2 {
			s.renew(c)
			c = s.claim(heir(s.abandon(c)))
			s.hasStep(c, "step", result)
		}
	}},
	{"only the owner of an unfinished record reaches its steps", func(s subject) {
		s.hasLostSteps(newClaim("never claimed"))
		old := s.claimWithStep("k")
		s.hasLostSteps(rival(old))
		s.saveStep(s.abandon(old), "stalled", result) // It has not been replaced yet.
		next := s.claim(heir(old))
		s.hasLostSteps(old)
		s.hasStep(next, "stalled", result)
		s.hasStep(next, "stale", nil)
		s.save(next, answer)
		s.hasLostSteps(next)
		s.isDone(next, answer)
	}},
	{"steps leave with a freed record", func(s subject) {
		c := s.claimWithStep("k")
		s.free(c)
		s.hasLostSteps(c)
		s.hasStep(s.claim(c), "step", nil)
	}},
	{"steps leave with an expired record", func(s subject) {
		done, abandoned, named := s.claimWithStep("done"), s.claimWithStep("abandoned"), s.claimWithStep("named")
		s.save(lasting(done, long, brief), answer)
		s.renew(lasting(abandoned, 0, brief))
		s.renew(lasting(named, 0, brief))
		s.letExpire()
		for _, next := range []core.Claim{rival(done), rival(abandoned), heir(named)} {
			s.hasStep(s.awaits(next, core.Claimed), "step", nil)
		}
	}},
	{"steps are saved side by side", func(s subject) {
		c := s.claim(newClaim("k"))
		s.together(contenders, func(i int) error {
			return s.steps().SaveStep(s.Context(), c, fmt.Sprint(i), fmt.Append(nil, i))
		})
		for i := range contenders {
			s.hasStep(c, fmt.Sprint(i), fmt.Append(nil, i))
		}
	}},
}

func (s subject) steps() core.StepStore {
	s.Helper()
	store, ok := s.store.(core.StepStore)
	if !ok {
		s.Skip("the store is not a core.StepStore")
	}
	return store
}

func (s subject) saveStep(c core.Claim, name string, payload []byte) {
	s.Helper()
	s.returns("SaveStep", s.steps().SaveStep(s.Context(), c, name, payload), nil)
}

// claimWithStep claims key, and saves result under the name "step".
func (s subject) claimWithStep(key string) core.Claim {
	s.Helper()
	c := s.claim(newClaim(key))
	s.saveStep(c, "step", result)
	return c
}

func (s subject) hasStep(c core.Claim, name string, want []byte) {
	s.Helper()
	got, err := s.steps().LoadStep(s.Context(), c, name)
	s.returns("LoadStep", err, nil)
	if !bytes.Equal(got, want) || (got == nil) != (want == nil) {
		s.Fatalf("the step %.40q of %.40q is %.40q (nil: %t), want %.40q", name, c.ID.Key, got, got == nil, want)
	}
}

func (s subject) hasLostSteps(c core.Claim) {
	s.Helper()
	for _, name := range []string{"step", "stale"} {
		s.returns("SaveStep of a lost claim", s.steps().SaveStep(s.Context(), c, name, []byte("stale")), core.ErrClaimLost)
		_, err := s.steps().LoadStep(s.Context(), c, name)
		s.returns("LoadStep of a lost claim", err, core.ErrClaimLost)
	}
}
