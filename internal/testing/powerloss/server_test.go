//go:build linux && (amd64 || arm64)

package powerloss

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/sqlitestore"
)

const (
	roleVariable = "IDEMKIT_TEST_SERVER"
	// A server inherits these two descriptors.
	listenerDescriptor, trapSocketDescriptor = 3, 4
	// A write to noteDescriptor, which no file has, is a note for the trace.
	noteDescriptor = -1
)

// role is what a server is to do.
type role struct {
	Path     string
	SkipSync bool
	// UnsyncedClaims lets a handler of the default mode run before its claim is on disk.
	UnsyncedClaims bool
	// Reader keeps a read transaction open on DB() nearly all the time.
	Reader bool
	// MayNotOpen makes a server whose store does not open answer 503, and not exit.
	MayNotOpen bool
}

func TestMain(m *testing.M) {
	encoded := os.Getenv(roleVariable)
	if encoded == "" {
		os.Exit(m.Run())
	}
	var r role
	must(json.Unmarshal([]byte(encoded), &r))
	runtime.LockOSThread() // The right to set a trap is given to one thread.
	must(trapOwnCalls(trapSocketDescriptor))
	r.serve()
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// serve runs until its input ends, and then closes the store.
func (r role) serve() {
	listener, err := net.FileListener(os.NewFile(listenerDescriptor, "listener"))
	must(err)
	store, err := testdb.OpenSQLite(r.Path, sqlitestore.Options{SkipSync: r.SkipSync})
	if err != nil && r.MayNotOpen {
		refuse := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }
		go func() { _ = http.Serve(listener, http.HandlerFunc(refuse)) }()
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	must(err)
	a, err := newApp(store, nil, tell)
	must(err)
	a.unsyncedClaims = r.UnsyncedClaims
	server := http.Server{Handler: a}
	finishing, stopFinishing := context.WithCancel(context.Background())
	var finisher sync.WaitGroup
	finisher.Go(func() { _ = a.finish(finishing) })
	go func() { _ = server.Serve(listener) }()
	go watchSweep(store)
	if r.Reader {
		go keepReading(store)
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = server.Shutdown(ctx)
	stopFinishing()
	finisher.Wait()
	_, _ = store.DB().Exec(`UPDATE ballast SET content = randomblob(10)`) // So Close has something to checkpoint.
	if err := store.Close(); err != nil {
		slog.Error("close the store", "error", err) // as it may after a failed sync
	}
}

func tell(n note) {
	encoded, err := json.Marshal(n)
	must(err)
	_, err = unix.Pwrite(noteDescriptor, encoded, 0)
	must(err)
}

func watchSweep(store *sqlitestore.Store) {
	for range time.Tick(50 * time.Millisecond) {
		if stats, err := store.Admin().Stats(context.Background()); err == nil && stats.Expired < expiredRecords {
			tell(note{Kind: swept})
			return
		}
	}
}

func keepReading(store *sqlitestore.Store) {
	for range time.Tick(700 * time.Millisecond) {
		if rows, err := store.DB().Query(`SELECT name FROM sqlite_schema`); err == nil {
			rows.Next()
			time.Sleep(400 * time.Millisecond)
			_ = rows.Close()
		}
	}
}

// server is a process of this test binary, on the recorder's disk.
type server struct {
	cmd    *exec.Cmd
	stdin  io.Closer
	stderr bytes.Buffer
	// wait returns once the process and its calls have ended.
	wait   func()
	failed atomic.Bool
}

func startServer(t *testing.T, r role, listener *os.File, disk *recorder) *server {
	t.Helper()
	encoded, err := json.Marshal(r)
	testdb.Must(t, err)
	sockets, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	testdb.Must(t, err)
	defer unix.Close(sockets[0])
	theirs := os.NewFile(uintptr(sockets[1]), "trap socket")
	s := &server{cmd: exec.Command(os.Args[0])}
	s.cmd.Env = append(os.Environ(), roleVariable+"="+string(encoded), "GORACE=atexit_sleep_ms=0")
	s.cmd.ExtraFiles, s.cmd.Stderr = []*os.File{listener, theirs}, &s.stderr
	s.stdin, err = s.cmd.StdinPipe()
	testdb.Must(t, err)
	testdb.Must(t, s.cmd.Start())
	testdb.Must(t, theirs.Close())
	calls, err := receiveTrap(sockets[0])
	if err != nil {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait()
		stop := t.Skipf
		if os.Getenv("CI") != "" {
			stop = t.Fatalf
		}
		stop("this test needs seccomp as in Linux 5.19 or later: %v: %s", err, &s.stderr)
	}
	var running sync.WaitGroup
	running.Go(func() { disk.serve(s.cmd.Process.Pid, calls) })
	running.Go(func() {
		_ = s.cmd.Wait()
		if s.cmd.ProcessState.ExitCode() > 0 || strings.Contains(s.stderr.String(), "DATA RACE") {
			s.failed.Store(true)
			t.Errorf("a server ended with %v:\n%s", s.cmd.ProcessState, &s.stderr)
		}
	})
	s.wait = running.Wait
	t.Cleanup(s.kill)
	return s
}

func (s *server) hasFailed() bool { return s.failed.Load() }

func (s *server) kill() {
	_ = s.cmd.Process.Kill()
	s.wait()
}

func (s *server) shutDown() {
	_ = s.stdin.Close()
	s.wait()
}
