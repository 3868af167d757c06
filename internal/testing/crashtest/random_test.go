//go:build unix

package crashtest

import (
	"testing"

	"github.com/idemkit/idemkit/internal/testing/testdb"
)

func TestRandomKillsLeaveOneOrder(t *testing.T) { KillAtRandom(t, Orders) }

func TestRandomKillsLeaveOneReservationChargeAndOrder(t *testing.T) { KillAtRandom(t, Checkouts) }

func TestRandomKillsRunNoKeyTwiceOnDefaultSettings(t *testing.T) {
	skipIfShort(t)
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		if got := Orders.run(t, role{DB: db}, *kills); got != (faults{}) {
			t.Errorf("%+v", got)
		}
	})
}

func TestRandomKillsDuplicateOrdersUnderRerunAbandoned(t *testing.T) {
	wantExtraOrders(t, role{RerunAbandoned: true})
}

func TestRandomKillsDuplicateReservationsAndChargesWithoutSteps(t *testing.T) {
	skipIfShort(t)
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		got := Checkouts.run(t, role{DB: db, Atomic: true, WithoutSteps: true}, 10)
		if want := (faults{extraReservations: max(1, got.extraReservations), extraCharges: max(1, got.extraCharges)}); got != want {
			t.Errorf("%+v, want extra reservations and charges, and nothing else", got)
		}
	})
}
