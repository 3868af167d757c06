package crm

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/idemkit/idemkit/internal/testing/exampletest"
)

const contactsPath = "/api/v1/contacts"

type (
	request = exampletest.Request
	process = exampletest.Process
)

var routers = []string{"gin", "echo", "fiber"}

type contact struct{ ID, Name, Phone string }

func TestMain(m *testing.M) {
	exampletest.MainOnBuild(m, "github.com/idemkit/idemkit/examples/crm")
}

func start(t *testing.T, framework string, flags ...string) *process {
	t.Helper()
	return exampletest.Program{Args: append([]string{"-framework", framework}, flags...)}.Serve(t)
}

func onEachRouter(t *testing.T, test func(t *testing.T, framework string)) {
	for _, framework := range routers {
		t.Run(framework, func(t *testing.T) { test(t, framework) })
	}
}

// create returns the request for the nth contact.
func create(key string, n int) request {
	return request{Path: contactsPath, Key: key, Body: fmt.Sprintf(`{"name":"Contact %d","phone":"+1555%07d"}`, n, n)}
}

// wantWrites checks how many contacts there are, and how many writes were paid for.
func wantWrites(t *testing.T, app *process, contacts int, paid int64) []contact {
	t.Helper()
	list := exampletest.Get[[]contact](t, app, contactsPath)
	if len(list) != contacts {
		t.Errorf("there are %d contacts, want %d", len(list), contacts)
	}
	if got := exampletest.Get[map[string]int64](t, app, "/api/v1/usage")["paid_writes"]; got != paid {
		t.Errorf("there are %d paid writes, want %d", got, paid)
	}
	return list
}

func TestAContactCreatedUnderGinReplaysAfterARestartUnderEchoAndFiber(t *testing.T) {
	for _, policy := range []string{"qx", "rumo", "stripe", "ietf"} {
		t.Run(policy, func(t *testing.T) {
			flags := []string{"-policy", policy, "-db", filepath.Join(t.TempDir(), "crm.db")}
			app := start(t, "gin", flags...)
			first := app.Send(t, create("k", 1), http.StatusCreated)
			for _, framework := range []string{"echo", "fiber"} {
				app.Kill()
				app = start(t, framework, flags...)
				app.Replay(t, create("k", 1), first)
				wantWrites(t, app, 1, 1)
			}
		})
	}
}

func TestAReplayCountsAgainstTheRateLimit(t *testing.T) {
	onEachRouter(t, func(t *testing.T, framework string) {
		app := start(t, framework, "-rate", "2")
		first := app.Send(t, create("k", 1), http.StatusCreated)
		replay := app.Replay(t, create("k", 1), first)
		left := append(first.Header.Values("X-RateLimit-Remaining"), replay.Header.Values("X-RateLimit-Remaining")...)
		if got := strings.Join(left, " "); got != "1 0" {
			t.Errorf("the requests left were %q, want 1 and then 0", got)
		}
		if refused := app.Send(t, create("k", 1), http.StatusTooManyRequests); refused.Header.Get("Retry-After") == "" {
			t.Error("the 429 has no Retry-After")
		}
	})
}

func TestShutdownLetsARequestInFlightFinish(t *testing.T) {
	onEachRouter(t, func(t *testing.T, framework string) {
		db, r := filepath.Join(t.TempDir(), "crm.db"), create("k", 1)
		app := start(t, framework, "-db", db)
		conn, err := net.Dial("tcp", strings.TrimPrefix(app.URL, "http://"))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		answers := bufio.NewReader(conn)
		await := func(status int) {
			t.Helper()
			if res, err := http.ReadResponse(answers, nil); err != nil || res.StatusCode != status {
				t.Fatalf("got %v, %v; want status %d", res, err, status)
			}
		}

		// "100 Continue" shows that the request is in flight.
		fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: crm\r\nAuthorization: Bearer demo\r\nIdempotency-Key: k\r\n"+
			"Content-Type: application/json\r\nContent-Length: %d\r\nExpect: 100-continue\r\n\r\n", r.Path, len(r.Body))
		await(http.StatusContinue)
		app.Terminate(t)
		app.Await(t, "shutting down")
		fmt.Fprint(conn, r.Body)
		await(http.StatusCreated)
		if err := app.Wait(); err != nil {
			t.Fatal(err)
		}

		if !start(t, framework, "-db", db).Send(t, r, http.StatusCreated).Replayed() {
			t.Error("the response was not stored")
		}
	})
}

func TestABadSettingIsNamedAndNoSecretIs(t *testing.T) {
	for want, program := range map[string]exampletest.Program{
		"choose gin, echo or fiber":       {Args: []string{"-framework", "chi"}},
		"choose qx, rumo, stripe or ietf": {Args: []string{"-policy", "none"}},
		"-rate is 0":                      {Args: []string{"-rate", "0"}},
		"only flags":                      {Args: []string{"fiber"}},
		"Lease":                           {Args: []string{"-lease", "-1s"}},
		"missing":                         {Args: []string{"-db", "missing/crm.db"}},
		"invalid port":                    {Args: []string{"-db", "postgres://crm:s3cret@127.0.0.1:99999/crm"}},
		"entry 2 of CRM_TOKENS":           {Env: []string{"CRM_TOKENS=a:b,s3cret"}},
	} {
		app := program.Start(t)
		err, output := app.Wait(), string(app.Output())
		if err == nil || !strings.Contains(output, want) || strings.Contains(output, "s3cret") {
			t.Errorf("%v ended with %v and %q, want a failure that says %q", program, err, output, want)
		}
	}
}
