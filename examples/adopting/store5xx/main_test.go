package main

import (
	"net/http"
	"testing"

	"github.com/idemkit/idemkit/examples/adopting/internal/shoptest"
	"github.com/idemkit/idemkit/internal/testing/exampletest"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

// Nothing is written twice, but nothing is undone either: the order has no parcel.
func TestAFailureAfterAWriteIsReplayed(t *testing.T) {
	app := exampletest.Program{}.Serve(t)
	app.Replay(t, shoptest.FailingOrder, app.Send(t, shoptest.FailingOrder, http.StatusInternalServerError))
	shoptest.WantRows(t, app, "1 audited, 1 ordered, 0 packed, 99 left")
}
