package upgradetest

import (
	"bufio"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/idemkit/idemkit/internal/testing/release"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// build returns the path of testdata/shop, built against the release.
func (e edition) build(t *testing.T) string {
	source := t.TempDir()
	err := release.Extract(e.commit, source)
	if errors.Is(err, release.ErrNoHistory) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	testdb.Must(t, err)
	testdb.Must(t, os.CopyFS(filepath.Join(source, "shop"), os.DirFS("testdata/shop")))
	tags := map[edition]string{second: "steps", third: "steps,jobs"}[e]
	program := filepath.Join(source, "shop.exe")
	cmd := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-ldflags=-w", "-tags="+tags, "-o", program, "./shop")
	cmd.Dir, cmd.Env = source, append(os.Environ(), "GOWORK=off")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, output)
	}
	return program
}

// start runs program on db. sweepFailed is closed once it has logged that.
func start(t *testing.T, program string, db testdb.Database) (url string, sweepFailed <-chan struct{}) {
	cmd := exec.Command(program, string(db))
	stdin, err1 := cmd.StdinPipe()
	stdout, err2 := cmd.StdoutPipe()
	stderr, err3 := cmd.StderrPipe()
	testdb.Must(t, errors.Join(err1, err2, err3, cmd.Start()))
	t.Cleanup(func() {
		_ = stdin.Close()
		_ = cmd.Wait()
	})
	failed := make(chan struct{})
	go func() {
		for log, seen := bufio.NewScanner(stderr), false; log.Scan(); {
			if line := log.Text(); !seen && (strings.Contains(line, "sweep") || strings.Contains(line, "swept")) {
				seen = true
				close(failed)
			}
		}
	}()
	_, err := fmt.Fscanln(stdout, &url)
	testdb.Must(t, err)
	return url, failed
}

func TestAnOlderServerThatIsStillRunningFailsClosed(t *testing.T) {
	if testing.Short() {
		t.Skip("builds each release")
	}
	for _, e := range []edition{first, second, third} {
		t.Run(e.commit, func(t *testing.T) {
			program := e.build(t)
			testdb.Each(t, func(t *testing.T, db testdb.Database) { e.failsClosed(t, program, db) })
		})
	}
}

func (e edition) failsClosed(t *testing.T, program string, db testdb.Database) {
	url, sweepFailed := start(t, program, db)
	status := func(r *http.Request) int {
		response, err := http.DefaultClient.Do(r)
		testdb.Must(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	if got := status(newOrder(url, "ana", "before")); got != http.StatusCreated {
		t.Fatalf("before the migration it answers %d", got)
	}
	testdb.Must(t, db.Open(t).Close())
	withSQL(t, db, func(pool *sql.DB) { // bait for its sweep
		testdb.Exec(t, pool, `UPDATE idemkit_records SET kept_until = 1 WHERE key = 'before'`)
		if !db.IsPostgres() {
			testdb.Exec(t, pool, `UPDATE idemkit_records SET id = 1 WHERE key = 'before'`)
		}
	})
	everything := []string{`SELECT * FROM idemkit_records`, `SELECT * FROM idemkit_steps`, `SELECT * FROM calls`}
	if e == first { // Its purge still erases responses, as it was asked to, and their keys stay done.
		everything[0] = `SELECT digest, fingerprint, state, owner_token, lease_ends, kept_until, response IS NULL FROM idemkit_records`
	}
	before := dump(t, db, everything...)

	for _, key := range []string{"new", "before", "interrupted", "steps half", "job owed", "job parked", "job cancelled"} {
		// The first release replays from memory for a moment.
		if got := status(newOrder(url, "ana", key)); got != http.StatusServiceUnavailable && (key != "before" || e != first) {
			t.Errorf("%s got %d", key, got)
		}
	}
	operate, err := http.NewRequest(http.MethodPost, url+"/operate", nil)
	testdb.Must(t, err)
	if got := status(operate); got != http.StatusOK {
		t.Errorf("operate got %d", got)
	}
	testdb.Eventually(t, "its sweep has failed", func() bool {
		select {
		case <-sweepFailed:
			return true
		default:
			return false
		}
	})
	if after := dump(t, db, everything...); after != before {
		t.Errorf("it changed\n%s\ninto\n%s", before, after)
	}
}
