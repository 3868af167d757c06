// Package exampletest runs an example as its user would: as a program, reached
// over loopback.
package exampletest

import (
	"bytes"
	"cmp"
	"errors"
	"flag"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"
)

// patience bounds each wait, so that a failure ends with the program's output.
const patience = time.Minute

// asProgram is set in the environment of a test binary that is to be the example.
const asProgram = "EXAMPLETEST_AS_PROGRAM"

// Main runs the tests, or the example's main function in a process that
// [Program.Start] made. So the example needs no build of its own, and has the
// race detector if its tests have.
func Main(m *testing.M, main func()) {
	if os.Getenv(asProgram) != "" {
		if text := os.Getenv(freezeAt); text != "" {
			log.SetOutput(freezer(text))
		}
		main()
		return
	}
	m.Run()
}

// built is the program that MainOnBuild has made, if any.
var built string

// MainOnBuild is Main for tests that lie outside their example, and so must build it.
// Under -short it runs none.
func MainOnBuild(m *testing.M, example string) {
	if flag.Parse(); testing.Short() {
		return
	}
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)
	built = filepath.Join(dir, "example.exe")
	if out, err := exec.Command("go", "build", "-o", built, example).CombinedOutput(); err != nil {
		log.Panicf("%v: %s", err, out)
	}
	m.Run()
}

// Program says how to run the example.
type Program struct {
	// Dir is its working directory. The default is a new one.
	Dir  string
	Env  []string
	Args []string
}

// Process is a running example. The end of the test kills it.
type Process struct {
	// URL is where it listens.
	URL string

	cmd    *exec.Cmd
	output output
	exited chan struct{}
	err    error
}

// Serve starts the example on a free port, and waits until it listens.
func (p Program) Serve(t *testing.T) *Process {
	t.Helper()
	p.Args = append([]string{"-addr", "127.0.0.1:0"}, p.Args...)
	process := p.Start(t)
	process.AwaitURL(t)
	return process
}

// Start starts the example and waits for nothing.
func (p Program) Start(t *testing.T) *Process {
	t.Helper()
	if p.Dir == "" {
		p.Dir = t.TempDir()
	}
	binary, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(cmp.Or(built, binary), p.Args...)
	process := &Process{cmd: cmd, exited: make(chan struct{}), output: output{grew: make(chan struct{}, 1)}}
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.Dir, &process.output, &process.output
	cmd.Env = append(append(os.Environ(), asProgram+"=1", "GORACE=atexit_sleep_ms=0"), p.Env...)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		process.err = cmd.Wait()
		close(process.exited)
	}()
	t.Cleanup(func() {
		process.Kill()
		if bytes.Contains(process.Output(), []byte("DATA RACE")) {
			t.Error("the example has a data race")
		}
		if t.Failed() {
			t.Logf("output of %q:\n%s", p.Args, process.Output())
		}
	})
	return process
}

// AwaitURL waits until the process says where it listens, and sets URL.
func (p *Process) AwaitURL(t *testing.T) {
	t.Helper()
	p.URL = p.Await(t, `http://127\.0\.0\.1:\d+`)
}

// Await returns the first match of pattern in the output, once there is one.
func (p *Process) Await(t *testing.T, pattern string) string {
	t.Helper()
	re, timeout := regexp.MustCompile(pattern), time.After(patience)
	for over := false; ; {
		if match := re.Find(p.Output()); match != nil {
			return string(match)
		}
		if over {
			t.Fatalf("the example never printed %s", pattern)
		}
		select {
		case <-p.output.grew:
		case <-p.exited:
			over = true
		case <-timeout:
			over = true
		}
	}
}

// Output returns all that the process has printed.
func (p *Process) Output() []byte {
	p.output.mu.Lock()
	defer p.output.mu.Unlock()
	return slices.Clone(p.output.text)
}

// Terminate asks the process to end. Windows has no signal for that, so there it skips the test.
func (p *Process) Terminate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs SIGTERM")
	}
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
}

// Kill ends the process as a crash would.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// Wait returns nil once the process has ended with status 0.
func (p *Process) Wait() error {
	select {
	case <-p.exited:
		return p.err
	case <-time.After(patience):
		return errors.New("the example is still running")
	}
}

type output struct {
	mu   sync.Mutex
	text []byte
	grew chan struct{}
}

func (o *output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.text = append(o.text, b...)
	select {
	case o.grew <- struct{}{}:
	default:
	}
	return len(b), nil
}
