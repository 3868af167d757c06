package main

import (
	"net/http"
	"testing"

	"github.com/idemkit/idemkit/examples/adopting/internal/shoptest"
	"github.com/idemkit/idemkit/internal/testing/exampletest"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func TestARetryReplaysAfterAKill(t *testing.T) { shoptest.CheckReplayAfterAKill(t) }

// The next two tests show what this level does not promise.

func TestAKillBeforeTheAnswerLetsTheRetryWriteAgain(t *testing.T) {
	app := shoptest.KillBeforeTheAnswer(t)
	app.Retry(t, shoptest.Order, http.StatusCreated)
	shoptest.WantRows(t, app, "2 audited, 2 ordered, 2 packed, 98 left")
}

func TestAFailureAfterAWriteLetsTheRetryWriteAgain(t *testing.T) {
	app := exampletest.Program{}.Serve(t)
	for range 2 {
		app.Send(t, shoptest.FailingOrder, http.StatusInternalServerError)
	}
	shoptest.WantRows(t, app, "2 audited, 2 ordered, 0 packed, 98 left")
}
