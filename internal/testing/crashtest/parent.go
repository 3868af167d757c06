//go:build unix

package crashtest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// child is a process of this test binary.
type child struct {
	t       *testing.T
	cmd     *exec.Cmd
	stdin   io.WriteCloser
	stdout  *bufio.Reader
	stderr  bytes.Buffer
	wait    func() error
	isReady bool
}

// start runs a child on listener, if there is one, and under the given command.
func start(t *testing.T, r role, listener *os.File, under ...string) *child {
	t.Helper()
	encoded, err := json.Marshal(r)
	testdb.Must(t, err)
	under = append(under, os.Args[0])
	c := &child{t: t, cmd: exec.Command(under[0], under[1:]...)}
	c.cmd.Env = append(os.Environ(), roleVariable+"="+string(encoded), "GORACE=atexit_sleep_ms=0")
	c.cmd.ExtraFiles, c.cmd.Stderr = []*os.File{listener}, &c.stderr
	c.stdin, err = c.cmd.StdinPipe()
	testdb.Must(t, err)
	stdout, err := c.cmd.StdoutPipe()
	testdb.Must(t, err)
	c.stdout, c.wait = bufio.NewReader(stdout), sync.OnceValue(c.cmd.Wait)
	testdb.Must(t, c.cmd.Start())
	t.Cleanup(func() { _ = c.end() })
	return c
}

// end lets the child exit, without closing its store.
func (c *child) end() error {
	_ = c.stdin.Close()
	return c.wait()
}

func (c *child) ready() *child {
	c.t.Helper()
	if c.isReady {
		return c
	}
	if _, err := c.stdout.ReadString('\n'); err != nil {
		c.t.Fatalf("the child did not start: %v\n%s", c.end(), &c.stderr)
	}
	c.isReady = true
	return c
}

// killed waits for the child to die, and fails if SIGKILL was not the cause.
func (c *child) killed() {
	c.t.Helper()
	err := c.wait()
	if c.cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL || strings.Contains(c.stderr.String(), "DATA RACE") {
		c.t.Fatalf("the child ended with %v:\n%s", err, &c.stderr)
	}
}

// port outlives the children that serve it, so that connections wait for the next.
type port struct {
	file   *os.File
	url    string
	client *http.Client
}

func listen(t *testing.T) port {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	testdb.Must(t, err)
	defer listener.Close()
	file, err := listener.File()
	testdb.Must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return port{file, "http://" + listener.Addr().String(), &http.Client{Timeout: time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: 64}}}
}

// answer has status zero if none arrived.
type answer struct {
	status   int
	body     string
	replayed bool
}

func (a answer) stillRunning() bool { return strings.Contains(a.body, "idempotency_key_in_progress") }

func (a answer) outcomeUnknown() bool { return strings.Contains(a.body, "idempotency_outcome_unknown") }

func (p port) post(key string) answer { return p.send(key, key) }

// send asks once for an order, with no Idempotency-Key if key is empty.
func (p port) send(order, key string) answer { return p.ask(http.MethodPost, "/?order="+order, key) }

func (p port) ask(method, path, key string) answer {
	// A body that cannot be rewound keeps the transport from resending unseen.
	request, _ := http.NewRequest(method, p.url+path, io.MultiReader(strings.NewReader("an order")))
	if key != "" {
		request.Header.Set("Idempotency-Key", key)
	}
	response, err := p.client.Do(request)
	if err != nil {
		return answer{}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return answer{}
	}
	return answer{response.StatusCode, string(body), response.Header.Get("Idempotent-Replayed") != ""}
}

// prepare creates the app's tables, and leaves the database to the children.
func prepare(t *testing.T, db testdb.Database) {
	store := db.Open(t)
	for _, table := range []string{orders, reservations, receipts} {
		testdb.Exec(t, store.DB(), `CREATE TABLE `+table+` (key text, receipt text)`)
	}
	testdb.Must(t, store.Close())
}

// rowsOf returns the receipts in table by key, once the file has passed its own check.
func rowsOf(t *testing.T, db testdb.Database, table string) map[string][]string {
	t.Helper()
	store := db.Open(t)
	defer store.Close()
	if !db.IsPostgres() {
		var verdict string
		if err := store.DB().QueryRow(`PRAGMA integrity_check`).Scan(&verdict); verdict != "ok" {
			t.Errorf("integrity_check: %s, %v", verdict, err)
		}
	}
	rows, err := store.DB().Query(`SELECT key, receipt FROM ` + table)
	testdb.Must(t, err)
	defer rows.Close()
	byKey := map[string][]string{}
	for rows.Next() {
		var key, receipt string
		testdb.Must(t, rows.Scan(&key, &receipt))
		byKey[key] = append(byKey[key], receipt)
	}
	testdb.Must(t, rows.Err())
	return byKey
}
