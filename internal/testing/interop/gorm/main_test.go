package main

import (
	"net/http"
	"testing"

	"github.com/idemkit/idemkit/internal/testing/exampletest"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func TestOrdersArePlacedOnceAndAFailedTransactionUndoesOnlyItself(t *testing.T) {
	app := exampletest.Program{}.Serve(t)
	for _, c := range []struct {
		key, body string
		status    int
	}{
		{"with the last sticker", `{"product":"mug","quantity":2}`, http.StatusCreated},
		{"with no sticker", `{"product":"mug","quantity":3}`, http.StatusCreated},
		{"too many", `{"product":"mug","quantity":96}`, http.StatusConflict},
		{"too few", `{"product":"mug","quantity":-1}`, http.StatusUnprocessableEntity},
	} {
		r := exampletest.Request{Path: "/orders", Key: c.key, Body: c.body}
		app.Replay(t, r, app.Send(t, r, c.status))
	}
	for query, want := range map[string]string{
		`SELECT group_concat(quantity || ' gift ' || gift ORDER BY id) FROM orders`: "2 gift 1,3 gift 0",
		`SELECT group_concat(name || ' ' || stock ORDER BY name) FROM products`:     "mug 95,sticker 0",
	} {
		if got := app.Query(t, "shop.db", query); got != want {
			t.Errorf("%s gives %q, want %q", query, got, want)
		}
	}
}
