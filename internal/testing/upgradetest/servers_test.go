package upgradetest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/release"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

const (
	caller       = "Bearer ana"
	byOld, byNew = "by the old server", "by the new server"
	secret       = "thirty-two bytes that seal a key"
)

// built is a release, with its two programs: server and idemkit.
type built struct{ commit, programs string }

// building makes the second build wait for the first, whose SQLite it then finds compiled.
var building sync.Mutex

func build(t *testing.T, commit string) built {
	if testing.Short() {
		t.Skip("builds a release")
	}
	building.Lock()
	defer building.Unlock()
	source, programs := t.TempDir(), t.TempDir()
	err := release.Extract(commit, source)
	if errors.Is(err, release.ErrNoHistory) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	testdb.Must(t, err)
	testdb.Must(t, os.CopyFS(source, os.DirFS("testdata")))
	args := []string{"build", "-buildvcs=false", "-ldflags=-w", "-o", programs}
	if commit == release.First {
		args = append(args, "-tags=first")
	}
	cmd := exec.CommandContext(t.Context(), "go", append(args, "./server", "./cmd/idemkit")...)
	cmd.Dir, cmd.Env = source, append(os.Environ(), "GOWORK=off")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, output)
	}
	return built{commit, programs}
}

// deploy is one database, and what runs on it.
type deploy struct {
	*testing.T
	old built
	db  testdb.Database
}

// startOld starts the release's server, with the flags of testdata/server. stop lets it shut down.
func (d deploy) startOld(flags ...string) (s server, stop func()) {
	cmd := exec.Command(filepath.Join(d.old.programs, "server"), append(flags, string(d.db))...)
	cmd.Stderr = d.Output()
	stdin, err := cmd.StdinPipe()
	testdb.Must(d, err)
	stdout, err := cmd.StdoutPipe()
	testdb.Must(d, err)
	testdb.Must(d, cmd.Start())
	stop = sync.OnceFunc(func() {
		_ = stdin.Close()
		if err := cmd.Wait(); err != nil {
			d.Errorf("the old server ended with %v", err)
		}
	})
	d.Cleanup(stop)
	s.T = d.T
	_, err = fmt.Fscanln(stdout, &s.url)
	testdb.Must(d, err)
	return s, stop
}

// oldCommand runs the release's idemkit, and returns what it printed.
func (d deploy) oldCommand(args ...string) string {
	d.Helper()
	output, err := exec.Command(filepath.Join(d.old.programs, "idemkit"), append([]string{"--db", string(d.db)}, args...)...).CombinedOutput()
	if err != nil {
		d.Fatalf("the old idemkit %q: %v\n%s", args, err, output)
	}
	return string(output)
}

// startNew serves what testdata/server does, but with today's code.
func (d deploy) startNew(config core.Config) (server, *core.Engine) {
	engine := d.newEngine(config)
	return d.serve(engine, func(w http.ResponseWriter, r *http.Request) {
		prepared, err := prepare(r.Context())
		if err == nil && r.Header.Get("Then") != "fail" {
			err = recordRun(r.Context(), r.Header.Get("Idempotency-Key"))
		}
		if err != nil || r.Header.Get("Then") == "fail" {
			http.Error(w, fmt.Sprint("failed: ", err, prepared), http.StatusBadGateway)
			return
		}
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, byNew, prepared)
	}), engine
}

func (d deploy) newEngine(config core.Config) *core.Engine {
	config.Atomic, config.Logger = true, slog.New(slog.NewTextHandler(d.Output(), nil))
	engine, err := core.New(config)
	testdb.Must(d, err)
	return engine
}

func (d deploy) serve(engine *core.Engine, handler http.HandlerFunc) server {
	s := httptest.NewServer(idemhttp.New(engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})(handler))
	d.Cleanup(s.Close)
	return server{d.T, s.URL}
}

// prepare is the step of testdata/server. Its result has its downstream key.
func prepare(ctx context.Context) (string, error) {
	return core.Step(ctx, "prepare", func(_ context.Context, key string) (string, error) {
		return ", after a step of the new one with key " + key, nil
	})
}

func recordRun(ctx context.Context, key string) error {
	tx, err := core.Tx(ctx)
	if err == nil {
		_, err = tx.ExecContext(ctx, `INSERT INTO runs VALUES ($1)`, key)
	}
	return err
}

type server struct {
	*testing.T
	url string
}

// post returns a status of zero if no answer came. then steers the handler, and is not compared.
func (s server) post(key, then string) (status int, body string) {
	request, err := http.NewRequest(http.MethodPost, s.url+"/orders?b=2&a=1", strings.NewReader(`{"item": "é"}`))
	if err != nil {
		return 0, err.Error()
	}
	request.Header = http.Header{
		"Authorization": {caller}, "Idempotency-Key": {key}, "Content-Type": {"application/json"}, "Then": {then},
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(text)
}

func (s server) answers(key string, status int, says string) {
	s.Helper()
	if got, body := s.post(key, ""); got != status || !strings.Contains(body, says) {
		s.Errorf("%s got %d %s, want %d with %q", key, got, body, status, says)
	}
}

// leaveHalfDone leaves key abandoned after its step, and returns the step's result.
func (s server) leaveHalfDone(key string) string {
	s.Helper()
	got, body := s.post(key, "fail")
	prepared, stepped := strings.CutPrefix(strings.TrimSpace(body), "failed: <nil>")
	if got != http.StatusBadGateway || !stepped || prepared == "" {
		s.Fatalf("%s got %d %s", key, got, body)
	}
	return prepared
}
