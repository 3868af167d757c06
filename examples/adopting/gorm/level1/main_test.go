package main

import (
	"net/http"
	"testing"

	"github.com/idemkit/idemkit/internal/testing/exampletest"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func TestAfterAKillBeforeTheAnswerTheRetryIsRefused(t *testing.T) {
	program, note := exampletest.Program{Dir: t.TempDir()}, exampletest.Request{Path: "/notes?text=hello", Key: "key"}
	program.KillAt(t, "saved note", note)
	app := program.Serve(t)
	app.Retry(t, note, http.StatusConflict)
	if got := app.Query(t, "notes.db", `SELECT count(*) FROM notes`); got != "1" {
		t.Errorf("there are %s notes, want 1", got)
	}
}
