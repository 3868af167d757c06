package main

import (
	"strings"
	"testing"

	"github.com/idemkit/idemkit/internal/testing/exampletest"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func TestAnOrderReplaysAfterACrash(t *testing.T) {
	program := exampletest.Program{Dir: t.TempDir(), Args: []string{"-addr", "127.0.0.1:0"}}
	for _, c := range []struct{ key, item, want string }{
		{"a", "tea", `"order 1: tea", replayed: false`},
		{"a", "tea", `"order 1: tea", replayed: true`},
		{"a", "jam", "code = InvalidArgument"},
		{"b", "ale", "code = NotFound"},
		{"c", "jam", `"order 2: jam", replayed: false`},
	} {
		server := program.Start(t)
		addr := strings.TrimSpace(server.Await(t, `127\.0\.0\.1:\d+\n`))
		client := exampletest.Program{Args: []string{"-addr", addr, "-key", c.key, "-order", c.item}}.Start(t)
		if err := client.Wait(); !strings.Contains(string(client.Output()), c.want) {
			t.Errorf("%s with key %s printed %q (%v), want %q", c.item, c.key, client.Output(), err, c.want)
		}
		server.Kill()
	}
}
