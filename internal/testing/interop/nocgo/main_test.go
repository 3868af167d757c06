package main

import (
	"net/http"
	"testing"

	"github.com/idemkit/idemkit/internal/testing/exampletest"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func TestAnOrderReplaysAfterACrash(t *testing.T) {
	program, order := exampletest.Program{Dir: t.TempDir()}, exampletest.Request{Path: "/orders?item=tea", Key: "a"}
	app := program.Serve(t)
	first := app.Send(t, order, http.StatusCreated)
	app.Kill()

	app = program.Serve(t)
	app.Replay(t, order, first)
	order.Key = "b"
	if second := app.Send(t, order, http.StatusCreated); first.Body != `{"id":1}` || second.Body != `{"id":2}` {
		t.Errorf("two keys got %s and %s", first.Body, second.Body)
	}
}
