//go:build unix

package deploytest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/idemkit/idemkit/internal/testing/testdb"
)

var changes = []Change{base, renamedStep, renamedJob, newFirstStep, newLastStep, renamedField, plainSteps, plainRenamedStep}

// executables links each build when it is first needed, and returns its path.
var executables = map[Change]func() (string, error){}

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "idemkit-builds-*")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	for _, change := range changes {
		executables[change] = sync.OnceValues(func() (string, error) { return link(dir, change) })
	}
	m.Run()
}

func link(dir string, change Change) (path string, err error) {
	path = filepath.Join(dir, string(change))
	build := exec.Command("go", "build", "-buildvcs=false", "-tags", testdb.Driver, "-ldflags", "-s -w -X main.change="+string(change), "-o", path, "./shop")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("link %s: %w\n%s", change, err, out)
	}
	return path, nil
}

func onEachStore(t *testing.T, test func(*testing.T, testdb.Database)) {
	if testing.Short() {
		t.Skip("linking the shop is slow")
	}
	testdb.Each(t, test)
}

// site is what outlives the servers: their database, provider and port.
type site struct {
	settings
	t        *testing.T
	provider *provider
	// While no server runs, connections to url wait in listener for the next.
	listener *os.File
	url      string
}

// newSite links the builds first, so that no client waits for the linker.
func newSite(t *testing.T, s settings, builds ...Change) *site {
	for _, change := range builds {
		_, err := executables[change]()
		testdb.Must(t, err)
	}
	store := s.DB.Open(t)
	// The tables have no constraint, so nothing but idemkit stops a second row.
	testdb.Exec(t, store.DB(), `CREATE TABLE orders (key text, payment text, cents integer)`)
	testdb.Exec(t, store.DB(), `CREATE TABLE notes (key text, step text)`)
	testdb.Must(t, store.Close())

	p := startProvider(t)
	s.Provider = p.url
	listener, url := listen(t)
	return &site{s, t, p, listener, url}
}

func listen(t *testing.T) (file *os.File, url string) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	testdb.Must(t, err)
	defer listener.Close()
	raw, err := listener.SyscallConn()
	testdb.Must(t, err)
	// Passing listener.File() to a new server would make the socket block under the old one.
	testdb.Must(t, raw.Control(func(fd uintptr) {
		duplicate, err := syscall.Dup(int(fd))
		testdb.Must(t, err)
		syscall.CloseOnExec(duplicate)
		file = os.NewFile(uintptr(duplicate), "listener")
	}))
	t.Cleanup(func() { _ = file.Close() })
	return file, "http://" + listener.Addr().String()
}

// server is a running build.
type server struct {
	t      *testing.T
	cmd    *exec.Cmd
	stderr bytes.Buffer
	wait   func() error
}

// start returns once the build takes requests.
func (s *site) start(change Change) *server {
	s.t.Helper()
	path, err := executables[change]()
	testdb.Must(s.t, err)
	argument, err := json.Marshal(s.settings)
	testdb.Must(s.t, err)
	started := &server{t: s.t, cmd: exec.Command(path, string(argument))}
	cmd := started.cmd
	cmd.ExtraFiles, cmd.Stderr, started.wait = []*os.File{s.listener}, &started.stderr, sync.OnceValue(cmd.Wait)
	stdin, err := cmd.StdinPipe()
	testdb.Must(s.t, err)
	stdout, err := cmd.StdoutPipe()
	testdb.Must(s.t, err)
	testdb.Must(s.t, cmd.Start())
	s.t.Cleanup(func() {
		_ = stdin.Close()
		_ = started.wait()
	})
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		s.t.Fatalf("%s did not start: %v\n%s", change, started.wait(), &started.stderr)
	}
	return started
}

// stop fails the test if the server had died by itself, or does not shut down cleanly on SIGTERM.
func (s *server) stop(signal syscall.Signal) {
	s.t.Helper()
	testdb.Must(s.t, s.cmd.Process.Signal(signal))
	err := s.wait()
	killed := s.cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL
	if err != nil && !killed || bytes.Contains(s.stderr.Bytes(), []byte("panic")) {
		s.t.Fatalf("%s ended with %v:\n%s", filepath.Base(s.cmd.Path), err, &s.stderr)
	}
	s.stderr = bytes.Buffer{} // The test's cleanup keeps each of hundreds of servers.
}

// row is an order as the shop wrote it.
type row struct {
	payment string
	cents   int
}

func ordersIn(t *testing.T, store testdb.Store) map[string][]row {
	rows, err := store.DB().Query(`SELECT key, payment, cents FROM orders`)
	testdb.Must(t, err)
	defer rows.Close()
	byKey := map[string][]row{}
	for rows.Next() {
		var key string
		var r row
		testdb.Must(t, rows.Scan(&key, &r.payment, &r.cents))
		byKey[key] = append(byKey[key], r)
	}
	testdb.Must(t, rows.Err())
	return byKey
}
