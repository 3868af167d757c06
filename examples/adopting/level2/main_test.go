package main

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/idemkit/idemkit/examples/adopting/internal/shoptest"
	"github.com/idemkit/idemkit/internal/testing/exampletest"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func TestARetryReplaysAfterAKill(t *testing.T) { shoptest.CheckReplayAfterAKill(t) }

// The audit passes no context, and is written once all the same.
func TestAfterAKillBeforeTheAnswerTheRetryMakesTheOnlyOrder(t *testing.T) {
	app := shoptest.KillBeforeTheAnswer(t)
	shoptest.WantRows(t, app, "0 audited, 0 ordered, 0 packed, 100 left")
	app.Retry(t, shoptest.Order, http.StatusCreated)
	shoptest.WantRows(t, app, "1 audited, 1 ordered, 1 packed, 99 left")
}

func TestAFailureUndoesWhatTheRepositoryHadCommitted(t *testing.T) {
	app := exampletest.Program{}.Serve(t)
	app.Send(t, shoptest.FailingOrder, http.StatusInternalServerError)
	shoptest.WantRows(t, app, "0 audited, 0 ordered, 0 packed, 100 left")
}

// The shipper never polls, so one early wake-up would leave a parcel behind.
func TestTheShipperIsWokenOnceItCanSeeTheParcel(t *testing.T) {
	app := exampletest.Program{}.Serve(t)
	for n := 1; n <= 20; n++ {
		app.Send(t, exampletest.Request{Path: shoptest.Order.Path, Key: fmt.Sprint(n)}, http.StatusCreated)
		app.Await(t, fmt.Sprintf("shipped order %d to", n))
	}
}
