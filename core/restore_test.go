package core_test

import (
	"context"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// restore loses every record, as a backup from before them would.
func (s shop) restore() { testdb.Exec(s, s.sql.DB(), `DELETE FROM idemkit_records`) }

func (s shop) chargeCount() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.charges)
}

func TestDownstreamKeys(t *testing.T) {
	// With this retention a period ends during a test about once in a billion runs.
	century := retention(100 * 365 * 24 * time.Hour)
	both := func(s shop, key string) {
		s.gives("order of tea", key+" job", s.buying("tea"))
		s.gives("paid", key+" plain", s.charging("charge"))
	}
	sqlSetups.run(t, map[string]func(setup){
		"are the same after a restore, in another process and under secrets": func(base setup) {
			s := base.under("a").shop(century)
			both(s, "k")
			s.restore()
			again := s.another(func(c *core.Config) { c.Store = s.database.Open(s) })
			both(again, "k")
			equal(s, "attempts", s.attempted(), 2)
			s.charged("tea", "tea")
		},
		"differ for another request, and in another database": func(base setup) {
			s := base.shop(century)
			s.gives("paid", "k", s.charging("charge"))
			s.restore()
			_, err := core.Do(s.Context(), s.engine, core.Call{Scope: s.Name(), Key: "k", Input: []byte("other")}, s.charging("charge"))
			testdb.Must(s, err)
			s.with(func(c *core.Config) { c.Store = testdb.SQLite(s).Open(s) }).gives("paid", "k", s.charging("charge"))
			s.charged("tea", "tea", "tea")
		},
		"are new each time that the key has expired": func(base setup) {
			s, runs := base.shop(retention(20*time.Millisecond)), 0
			counting := func(context.Context) (string, error) { runs++; return "", nil }
			testdb.Eventually(s, "it has run often", func() bool {
				s.gives("paid", "k", then(counting, s.charging("charge")))
				return runs == 10
			})
			equal(s, "charges", s.chargeCount(), runs)
		},
		"are new after each release, those of its job too": func(base setup) {
			s := base.shop(century)
			for range 3 {
				both(s, "k")
				for _, key := range []string{"k job", "k plain"} {
					testdb.Must(s, s.sql.Admin().Release(s.Context(), s.call(key).ID(), false))
				}
			}
			equal(s, "charges", s.chargeCount(), 6)
		},
		"are random with no key, and with no salt": func(base setup) {
			s := base.shop(century)
			unsalted := s.another(func(c *core.Config) { c.Store, c.Atomic = struct{ core.JobStore }{s.sql}, false })
			for range 2 {
				s.answers(s.send("", s.buying("tea"), 0), 201, "")
				both(unsalted, "k")
				s.restore()
			}
			equal(s, "charges", s.chargeCount(), 6)
		},
	})
}
