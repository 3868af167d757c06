package storetest

import (
	"encoding/hex"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/idemkit/idemkit/core"
)

var dataChecks = []check{
	{"scopes keep one key apart", func(s subject) {
		s.keepsApart(
			core.ID{Scope: core.HashScope("a"), Key: "b:c"},
			core.ID{Scope: core.HashScope("a:b"), Key: "c"},
			core.ID{Scope: core.HashScope("a"), Key: "c"},
			core.ID{Scope: core.ScopeHash{}, Key: "c"},
			core.ID{Scope: core.ScopeHash{0: 1}, Key: "c"},
			core.ID{Scope: core.ScopeHash{15: 1}, Key: "c"},
		)
	}},
	{"keys that look alike are different keys", func(s subject) {
		s.keepsKeysApart("cafe", "CAFE", "caf\u00e9", "cafe\u0301", "cafe ", " cafe",
			core.Call{Key: "cafe"}.ID().Key, "1", "01", "1.0", "1e0", "鍵", "🔑", "🔒", "\ufffd")
	}},
	{"a key is never read as SQL or as a pattern", func(s subject) {
		s.keepsKeysApart("abc", "a_c", "a%", "%", "*", "a?c", "[a]bc", `a\bc`, `\`, `\x61`, "'", "''", `"abc"`,
			"' OR '1'='1", "'; DROP TABLE records; --", "$1", "?", ":key", "NULL", "{a,b}", "a,b")
	}},
	{"long keys differ in their last character", func(s subject) {
		// Random text, because a database may compress what it indexes.
		stem := hex.EncodeToString(noise(5000))
		wide := strings.Repeat("🔑", 4000)
		s.keepsKeysApart(stem, stem+"a", stem+"b", wide+"a", wide+"b")
	}},
	{"a response comes back byte for byte", func(s subject) {
		everyByte := make([]byte, 256)
		for i := range everyByte {
			everyByte[i] = byte(i)
		}
		for i, response := range [][]byte{nil, {}, {0}, []byte("123"), []byte(`\x00 `), everyByte, noise(9 << 20)} {
			c := s.claim(newClaim(fmt.Sprint(i)))
			s.save(c, response)
			s.isDone(c, response)
		}
	}},
	{"a route may be any bytes", func(s subject) {
		for i, route := range []string{"POST /it's", "POST /\x00\xff\\x", string(noise(256))} {
			c := newClaim(fmt.Sprint(i))
			c.Route = route
			next := heir(s.abandon(s.claim(c)))
			next.Route = route
			s.save(s.claim(next), answer)
			s.isDone(next, answer)
		}
	}},
	{"every bit of an owner counts", func(s subject) {
		for _, owner := range []int64{2, math.MaxInt64, math.MinInt64} {
			c := newClaim(fmt.Sprint(owner))
			c.Owner, c.Fingerprint = owner, [32]byte{}
			s.claim(c)
			for _, bit := range []int64{1, 1 << 40} {
				near := c
				near.Owner ^= bit
				s.hasLost(near)
			}
			s.isAbandoned(s.abandon(c))
		}
	}},
}

func (s subject) keepsKeysApart(keys ...string) {
	s.Helper()
	ids := make([]core.ID, len(keys))
	for i, key := range keys {
		ids[i] = newClaim(key).ID
	}
	s.keepsApart(ids...)
}

// keepsApart gives every record the same owner, so that only its ID can steer
// a write to it.
func (s subject) keepsApart(ids ...core.ID) {
	s.Helper()
	c := newClaim("")
	for _, c.ID = range ids {
		s.claim(c)
	}
	for _, c.ID = range ids {
		s.isRunning(c)
		s.abandon(c)
	}
	for _, c.ID = range ids {
		s.free(c)
	}
	for _, c.ID = range ids {
		s.claim(c)
	}
	for _, c.ID = range ids {
		s.save(c, fmt.Append(nil, c.ID))
	}
	for _, c.ID = range ids {
		s.isDone(c, fmt.Append(nil, c.ID))
	}
}

func noise(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // it never fails
	return b
}
