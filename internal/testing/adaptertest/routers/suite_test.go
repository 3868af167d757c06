package routers

import (
	"testing"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/adaptertest"
	"github.com/idemkit/idemkit/internal/testing/pgtest"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

func TestSuite(t *testing.T) {
	for _, router := range All {
		t.Run(router.Name, func(t *testing.T) { adaptertest.Run(t, router, testdb.SQLite) })
	}
}

func TestSuiteOnPostgres(t *testing.T) {
	pgtest.Require(t)
	adaptertest.Run(t, Gin, testdb.Postgres)
}

func TestARecordReplaysUnderEveryRouter(t *testing.T) { adaptertest.ReplayAcross(t, All) }

func TestOurAnswersAreTheSameOnEveryRouter(t *testing.T) {
	for _, policy := range []core.Policy{core.Rumo(), core.Stripe()} {
		want := adaptertest.Refusals(t, All[0], policy)
		for _, router := range All[1:] {
			for code, got := range adaptertest.Refusals(t, router, policy) {
				adaptertest.Equal(t, code+" on "+router.Name, got, want[code])
			}
		}
	}
}
