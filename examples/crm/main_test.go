package main

import (
	"net/http"
	"testing"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/exampletest"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func TestEachRouterKeepsEachContract(t *testing.T) {
	create := func(key, body string) exampletest.Request {
		return exampletest.Request{Path: "/api/v1/contacts", Key: key, Body: body}
	}
	ana := create("k", `{"name":"Ana","phone":"+15550100"}`)
	for policy, want := range map[string]struct{ reordered, reused int }{
		"qx": {201, 422}, "rumo": {409, 409}, "stripe": {201, 400}, "ietf": {201, 422},
	} {
		for framework := range frameworks {
			t.Run(policy+" on "+framework, func(t *testing.T) {
				t.Parallel()
				app := exampletest.Program{Args: []string{"-framework", framework, "-policy", policy}}.Serve(t)
				first := app.Send(t, ana, http.StatusCreated)
				app.Replay(t, ana, first)
				app.Send(t, create("k", `{"phone":"+15550100","name":"Ana"}`), want.reordered)
				app.Send(t, create("k", `{"name":"Bo","phone":"+15550101"}`), want.reused)

				done := core.KeyStatus{State: core.KeyDone, Status: 201, Location: first.Header.Get("Location")}
				if got := exampletest.Get[core.KeyStatus](t, app, "/api/v1/idempotency?key=k"); got != done {
					t.Errorf("the key's status is %+v, want %+v", got, done)
				}
				app.Send(t, exampletest.Request{Method: http.MethodDelete, Path: "/api/v1/idempotency?key=late"}, http.StatusOK)
				app.Send(t, create("late", ana.Body), http.StatusGone)
				if bill := exampletest.Get[map[string]int](t, app, "/api/v1/usage")["paid_writes"]; bill != 1 {
					t.Errorf("%d writes were billed, want 1", bill)
				}
			})
		}
	}
}
