// Package shoptest is what the tests of the levels share.
package shoptest

import (
	"net/http"
	"testing"

	"github.com/idemkit/idemkit/internal/testing/exampletest"
)

var (
	// Order works, given the shop's SQL function, which makes "nl" a country's code.
	Order = exampletest.Request{Path: "/orders?item=mug&country=nl", Key: "good"}
	// FailingOrder gets 500 after the repository has committed its order: its parcel
	// breaks a foreign key, given the DSN that turns those on.
	FailingOrder = exampletest.Request{Path: "/orders?item=mug&country=atlantis", Key: "failing"}
)

// CheckReplayAfterAKill is the promise of every level: an order that was answered
// is shipped, and its retries get the same answer, also from the next process.
func CheckReplayAfterAKill(t *testing.T) {
	program := exampletest.Program{Dir: t.TempDir()}
	app := program.Serve(t)
	first := app.Send(t, Order, http.StatusCreated)
	app.Await(t, "shipped order 1 to NL")
	app.Kill()

	app = program.Serve(t)
	app.Replay(t, Order, first)
	WantRows(t, app, "1 audited, 1 ordered, 1 packed, 99 left")
}

// KillBeforeTheAnswer kills a shop that has made all the writes of Order, and not
// yet answered. It returns the next process.
func KillBeforeTheAnswer(t *testing.T) *exampletest.Process {
	dir := t.TempDir()
	exampletest.Program{Dir: dir}.KillAt(t, "took order", Order)
	return exampletest.Program{Dir: dir}.Serve(t)
}

// WantRows checks what the shop's tables hold.
func WantRows(t *testing.T, app *exampletest.Process, want string) {
	t.Helper()
	const rows = `SELECT format('%d audited, %d ordered, %d packed, %d left', (SELECT count(*) FROM audit),
		(SELECT count(*) FROM orders), (SELECT count(*) FROM parcels), (SELECT remaining FROM stock))`
	if got := app.Query(t, "shop.db", rows); got != want {
		t.Errorf("the shop has %s, want %s", got, want)
	}
}
