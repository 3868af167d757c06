// Package storetest checks an implementation of [core.Store] against its
// contract. It depends on the standard library alone.
package storetest

import (
	"slices"
	"testing"

	"github.com/idemkit/idemkit/core"
)

// Run checks a store, in parallel subtests that take a few seconds in all.
// Each calls open for a new, empty store, which open closes with t.Cleanup.
//
// A store that is also a [core.StepStore], a [core.JobStore], a [core.KeyStore] or a
// [core.AtomicStore] is checked as one, and so is a [core.StepTransaction] or a
// [core.JobTransaction]; otherwise those checks are skipped.
// Each check of transactions creates and drops a table named storetest_N.
//
// The checks run in real time, because a database has its own clock. They
// cannot see whether a write survives a crash: test that separately.
func Run(t *testing.T, open func(t *testing.T) core.Store) {
	t.Helper()
	// The group returns only when its parallel members have, so the caller may defer.
	t.Run("store", func(t *testing.T) {
		for _, c := range slices.Concat(stateChecks, clockChecks, dataChecks, raceChecks,
			stepChecks, jobChecks, keyChecks, atomicChecks, stepTransactionChecks, jobTransactionChecks) {
			t.Run(c.name, func(t *testing.T) {
				t.Parallel()
				c.run(subject{t, open(t)})
			})
		}
	})
}

type check struct {
	name string
	run  func(subject)
}
