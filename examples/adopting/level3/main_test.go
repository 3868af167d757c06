package main

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/idemkit/idemkit/examples/adopting/internal/shoptest"
	"github.com/idemkit/idemkit/internal/testing/exampletest"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func TestARetryReplaysAfterAKill(t *testing.T) { shoptest.CheckReplayAfterAKill(t) }

// The audit has no context, so it alone is written twice.
func TestAfterAKillBeforeTheAnswerTheRetryMakesTheOnlyOrder(t *testing.T) {
	app := shoptest.KillBeforeTheAnswer(t)
	shoptest.WantRows(t, app, "1 audited, 0 ordered, 0 packed, 100 left")
	app.Retry(t, shoptest.Order, http.StatusCreated)
	shoptest.WantRows(t, app, "2 audited, 1 ordered, 1 packed, 99 left")
}

func TestAFailureUndoesWhatTheRepositoryHadCommitted(t *testing.T) {
	app := exampletest.Program{}.Serve(t)
	app.Send(t, shoptest.FailingOrder, http.StatusInternalServerError)
	shoptest.WantRows(t, app, "1 audited, 0 ordered, 0 packed, 100 left")
}

// The shipper never polls, so one early wake-up would leave a parcel behind.
func TestTheShipperIsWokenOnceItCanSeeTheParcel(t *testing.T) {
	app := exampletest.Program{}.Serve(t)
	for n := 1; n <= 20; n++ {
		app.Send(t, exampletest.Request{Path: shoptest.Order.Path, Key: fmt.Sprint(n)}, http.StatusCreated)
		app.Await(t, fmt.Sprintf("shipped order %d to", n))
	}
}

func TestTheOneCallWithNoContextIsNamedOnceByFileAndLine(t *testing.T) {
	source, err := os.ReadFile("../shop/orders.go")
	if err != nil {
		t.Fatal(err)
	}
	above, _, _ := strings.Cut(string(source), "o.db.Exec(")
	place := fmt.Sprintf("shop/orders.go:%d", 1+strings.Count(above, "\n"))

	app := exampletest.Program{}.Serve(t)
	for _, key := range []string{"a", "b"} {
		app.Send(t, exampletest.Request{Path: shoptest.Order.Path, Key: key}, http.StatusCreated)
	}
	app.Await(t, "shipped order 2")
	// The start-up code and the shipper pass no request's context either, and need none.
	if warnings := regexp.MustCompile(`WARN .*`).FindAllString(string(app.Output()), -1); len(warnings) != 1 || !strings.Contains(warnings[0], place) {
		t.Errorf("the warnings are %q, want one that names %s", warnings, place)
	}
}
