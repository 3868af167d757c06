package exampletest

import (
	"net"
	"net/http"
	"testing"
	"time"
)

// CheckQuickstart checks that one of the quickstart programs replays an order
// after a crash, and makes a new one for another key.
func CheckQuickstart(t *testing.T) {
	dir, order := t.TempDir(), Request{Path: "/orders", Key: "a"}
	app := startQuickstart(t, dir)
	first := app.Send(t, order, http.StatusCreated)
	app.Kill()

	app = startQuickstart(t, dir)
	app.Replay(t, order, first)
	if other := app.Send(t, Request{Path: "/orders", Key: "b"}, http.StatusCreated); other.Body == first.Body {
		t.Errorf("another key got the same order, %s", other.Body)
	}
}

// startQuickstart picks the port and polls it, because gin does not print the
// port that it was given by the system.
func startQuickstart(t *testing.T, dir string) *Process {
	t.Helper()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	addr := free.Addr().String()
	free.Close()
	app := Program{Dir: dir, Env: []string{"ADDR=" + addr}}.Start(t)
	app.URL = "http://" + addr
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		conn, err := net.Dial("tcp", addr)
		if err == nil {
			conn.Close()
			return app
		}
		if time.Since(start) > patience {
			t.Fatal(err)
		}
	}
}
