package crashtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// A kill leaves the page cache whole, so only the order of the system calls can
// show that a response would survive a power loss.
func TestTheLogIsSyncedBeforeTheResponseIsWritten(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	if _, err := exec.LookPath("strace"); err != nil && os.Getenv("CI") == "" {
		t.Skip("install strace to run this test")
	}
	for _, r := range []role{{}, {Atomic: true}, {SkipSync: true}} {
		r.DB = testdb.SQLite(t)
		prepare(t, r.DB)
		p, trace := listen(t), filepath.Join(t.TempDir(), "trace")
		// -z prints a call as one line, once it has returned.
		server := start(t, r, p.file, "strace", "-fyz", "-s", "8192", "-e", "trace=pwrite64,fsync,fdatasync,write", "-o", trace).ready()
		var answers []answer
		for i := range 5 {
			answers = append(answers, p.post(fmt.Sprint(i)))
		}
		testdb.Must(t, server.end())
		text, err := os.ReadFile(trace)
		testdb.Must(t, err)
		for _, a := range answers {
			const synced = "stored synced sent"
			if got := order(string(text), a.body); (got == synced) == r.SkipSync || a.status != 201 {
				t.Errorf("%+v: %+v was %s", r, a, got)
			}
		}
	}
}

// order tells what happened to a response from its last write to the log until it was sent.
func order(trace, receipt string) string {
	var steps []string
	for line := range strings.Lines(trace) {
		switch toLog := strings.Contains(line, "-wal>"); {
		case toLog && strings.Contains(line, receipt), toLog && strings.Contains(line, "pwrite64(") && len(steps) > 0:
			steps = []string{"stored"}
		case toLog && strings.Contains(line, "sync("):
			steps = append(steps, "synced")
		case strings.Contains(line, "HTTP/1.1 201") && strings.Contains(line, receipt):
			return strings.Join(append(steps, "sent"), " ")
		}
	}
	return "never sent"
}

func TestADiskThatRefusesWritesGivesNoFalseSuccess(t *testing.T) {
	t.Parallel()
	db, p := testdb.SQLite(t), listen(t)
	prepare(t, db)
	server := start(t, role{DB: db, Atomic: true}, p.file).ready()
	limitFiles := func(size uint64) {
		testdb.Must(t, unix.Prlimit(server.cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil))
	}
	const keys = 60
	var first [keys]answer
	limitFiles(300_000)
	for i := range first {
		if first[i] = p.post(fmt.Sprint(i)); first[i].status != 201 && first[i].status != 503 {
			t.Errorf("key %d got %+v", i, first[i])
		}
	}
	if first[0].status != 201 || first[keys-1].status != 503 || !p.post("0").replayed {
		t.Fatalf("want successes, then 503, and still replays: %+v", first)
	}

	limitFiles(unix.RLIM_INFINITY)
	var second [keys]answer
	for i := range second {
		testdb.Eventually(t, "the key works", func() bool { second[i] = p.post(fmt.Sprint(i)); return second[i].status == 201 })
	}
	rows := rowsOf(t, db, orders)
	for i, a := range second {
		if !slices.Equal(rows[fmt.Sprint(i)], []string{a.body}) || first[i].status == 201 && first[i].body != a.body {
			t.Errorf("key %d got %+v, then %+v, and has rows %q", i, first[i], a, rows[fmt.Sprint(i)])
		}
	}
}
