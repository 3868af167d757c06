package main

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/idemkit/idemkit/examples/internal/exampletest"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func TestAnOrderIsPlacedOnceAndWholeOrNotAtAll(t *testing.T) {
	app := exampletest.Program{}.Serve(t)
	order := exampletest.Request{Path: "/orders?item=mug&address=home", Key: "1"}
	app.Replay(t, order, app.Send(t, order, http.StatusCreated))
	// The repository commits this order before its shipment is refused.
	app.Send(t, exampletest.Request{Path: "/orders?item=mug", Key: "2"}, http.StatusInternalServerError)

	const state = `SELECT (SELECT count(*) FROM orders) || ' ' || (SELECT count(*) FROM shipments) || ' ' || remaining FROM stock`
	if got := app.Query(t, "shop.db", state); got != "1 1 99" {
		t.Errorf("orders, shipments and stock are %s, want 1 1 99", got)
	}
}

// Both programs import the same package shop, so no line of the repository differs.
func TestTheManualsDiffIsTheWholeChangeAndUnderTenLines(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	diff := regexp.MustCompile("(?s)```diff\n(.*?)```").FindStringSubmatch(read("../../../docs/adopting.md"))[1]
	var before, after string
	changed := 0
	for line := range strings.Lines(diff) {
		if line == "\n" {
			line = " \n"
		}
		if line[0] != '+' {
			before += line[1:]
		}
		if line[0] != '-' {
			after += line[1:]
		}
		if line[0] != ' ' {
			changed++
		}
	}
	if patched := strings.Replace(read("../before/main.go"), before, after, 1); patched != read("main.go") || changed >= 10 {
		t.Errorf("the diff adds and removes %d lines, and gives:\n%s", changed, patched)
	}
}
