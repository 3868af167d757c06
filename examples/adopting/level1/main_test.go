package main

import (
	"net/http"
	"strings"
	"testing"

	"github.com/idemkit/idemkit/examples/adopting/internal/shoptest"
	"github.com/idemkit/idemkit/internal/testing/exampletest"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func TestARetryReplaysAfterAKill(t *testing.T) { shoptest.CheckReplayAfterAKill(t) }

func TestAfterAKillBeforeTheAnswerTheRetryIsRefused(t *testing.T) {
	app := shoptest.KillBeforeTheAnswer(t)
	if got := app.Retry(t, shoptest.Order, http.StatusConflict); !strings.Contains(got.Body, "idempotency_outcome_unknown") {
		t.Errorf("the retry got %s", got.Body)
	}
	shoptest.WantRows(t, app, "1 audited, 1 ordered, 1 packed, 99 left")
}

// This is what the level does not promise.
func TestAFailureAfterAWriteLetsTheRetryWriteAgain(t *testing.T) {
	app := exampletest.Program{}.Serve(t)
	for range 2 {
		app.Send(t, shoptest.FailingOrder, http.StatusInternalServerError)
	}
	shoptest.WantRows(t, app, "2 audited, 2 ordered, 0 packed, 98 left")
}
