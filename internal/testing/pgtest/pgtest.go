// Package pgtest runs a throwaway PostgreSQL server on loopback, from the
// binaries that are installed.
package pgtest

import (
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver named "pgx"
)

var errNotInstalled = errors.New("PostgreSQL is not installed: run `apt-get install postgresql`, or put its initdb on PATH")

var shared = sync.OnceValues(Start)

// URL returns the address of a new, empty database, on a server that lasts as
// long as the process.
func URL(t testing.TB) string {
	t.Helper()
	Require(t)
	server, err := shared()
	if err != nil {
		t.Fatal(err)
	}
	url, err := server.NewDatabase()
	if err != nil {
		t.Fatal(err)
	}
	return url
}

// Require skips a test under -short, or if PostgreSQL is not installed. In CI
// the latter fails the test.
func Require(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("starting PostgreSQL is slow")
	}
	if _, err := binaries(); err != nil {
		skipOutsideCI(t, err)
	}
}

func skipOutsideCI(t testing.TB, missing error) {
	t.Helper()
	if os.Getenv("CI") == "" {
		t.Skip(missing)
	}
	t.Fatal(missing)
}

func freePort() (int, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}

func binaries() (dir string, err error) {
	if runtime.GOOS == "windows" {
		return "", errors.New("the tests start PostgreSQL only on Linux and macOS")
	}
	if initdb, err := exec.LookPath("initdb"); err == nil {
		return filepath.Dir(initdb), nil
	}
	dirs, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // Debian keeps them off PATH.
	if len(dirs) == 0 {
		return "", errNotInstalled
	}
	return filepath.Dir(dirs[len(dirs)-1]), nil
}

// Server is a running server with a folder of its own.
type Server struct {
	bin, dir  string
	port      int
	process   *syscall.SysProcAttr // how its programs are started
	databases atomic.Int64

	janitor  *exec.Cmd
	lifeline io.Closer
}

// Start returns a new server, which ends with Close or with this process.
func Start() (s *Server, err error) {
	s = new(Server)
	if s.bin, err = binaries(); err != nil {
		return nil, err
	}
	if s.dir, err = os.MkdirTemp("", "idemkit-pg-*"); err != nil {
		return nil, err
	}
	if s.process, err = unprivileged(s.dir); err != nil {
		return nil, err
	}
	// The janitor's input ends when this process does, however that happens.
	s.janitor = s.command("sh", "-c", `read -r _; "$0" stop -D "$1/data" -m immediate; rm -rf "$1"`, filepath.Join(s.bin, "pg_ctl"), s.dir)
	if s.lifeline, err = s.janitor.StdinPipe(); err != nil {
		return nil, err
	}
	if err := s.janitor.Start(); err != nil {
		return nil, err
	}
	if s.port, err = freePort(); err == nil {
		err = s.run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
	}
	if err == nil {
		err = s.Resume()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// NewDatabase returns the address of a new, empty database.
func (s *Server) NewDatabase() (url string, err error) {
	const address = "postgres://postgres@127.0.0.1:%d/%s?sslmode=disable"
	db, err := sql.Open("pgx", fmt.Sprintf(address, s.port, "postgres"))
	if err != nil {
		return "", err
	}
	defer db.Close()
	name := fmt.Sprint("test", s.databases.Add(1))
	_, err = db.Exec("CREATE DATABASE " + name)
	return fmt.Sprintf(address, s.port, name), err
}

// Stop ends the server as a crash would: it recovers from its log on Resume.
func (s *Server) Stop() error { return s.run("pg_ctl", "stop", "-m", "immediate") }

// Resume starts the server on the same port, and waits until it answers.
func (s *Server) Resume() error {
	return s.run("pg_ctl", "start", "-l", filepath.Join(s.dir, "log"), "-o",
		fmt.Sprintf("-h 127.0.0.1 -p %d -c unix_socket_directories= -c max_connections=300", s.port))
}

// Close stops the server and removes its folder.
func (s *Server) Close() error {
	return errors.Join(s.lifeline.Close(), s.janitor.Wait())
}

func (s *Server) run(program string, args ...string) error {
	out, err := s.command(filepath.Join(s.bin, program), append(args, "-D", filepath.Join(s.dir, "data"))...).CombinedOutput()
	if err != nil {
		log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
		return fmt.Errorf("%s: %w\n%s%s", program, err, out, log)
	}
	return nil
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = "/"
	cmd.SysProcAttr = s.process
	return cmd
}
