package main_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	idemkit "github.com/idemkit/idemkit/cmd/idemkit"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// asCommand makes the test binary run as the command, in a process of its own.
const asCommand = "IDEMKIT_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		idemkit.Main()
		return
	}
	m.Run()
}

// operator runs the command on one database, in an empty folder.
type operator struct {
	*testing.T
	db         testdb.Database
	dir, stdin string
}

func newOperator(t *testing.T, db testdb.Database) operator {
	return operator{T: t, db: db, dir: t.TempDir()}
}

func (o operator) run(args []string) (stdout, stderr string, err error) {
	var out, errOut bytes.Buffer
	binary, err := os.Executable()
	testdb.Must(o, err)
	cmd := exec.CommandContext(o.Context(), binary, append([]string{"--db", string(o.db)}, args...)...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = o.dir, strings.NewReader(o.stdin), &out, &errOut
	cmd.Env = append(os.Environ(), asCommand+"=1", "GORACE=atexit_sleep_ms=0")
	err = cmd.Run()
	return out.String(), errOut.String(), err
}

// sees wants success, and output that has each of want, whatever its padding.
func (o operator) sees(args []string, want ...string) string {
	o.Helper()
	stdout, stderr, err := o.run(args)
	if err != nil || stderr != "" {
		o.Fatalf("%q: %v\n%s", args, err, stderr)
	}
	for _, text := range want {
		if !strings.Contains(strings.Join(strings.Fields(stdout), " "), text) {
			o.Errorf("%q does not print %q:\n%s", args, text, stdout)
		}
	}
	return stdout
}

// fails wants a non-zero exit, nothing on standard output, and an error that names cause.
func (o operator) fails(args []string, cause string) string {
	o.Helper()
	stdout, stderr, err := o.run(args)
	if err == nil || stdout != "" || !strings.HasPrefix(stderr, "idemkit: ") || !strings.Contains(stderr, cause) {
		o.Errorf("%q: got %v, %q and %q; want a failure that says %q", args, err, stdout, stderr, cause)
	}
	return stderr
}

func decode[T any](o operator, args ...string) (value T) {
	o.Helper()
	testdb.Must(o, json.Unmarshal([]byte(o.sees(append([]string{"--json"}, args...))), &value))
	return value
}

func with(args ...string) []string { return args }

func TestBadInputNamesItsCauseAndCreatesNothing(t *testing.T) {
	for _, c := range []struct {
		cause string
		args  []string
	}{
		{"does not exist", with("stats")},
		{"does not exist", with("copy", "--to", "new.db")},
		{"--db: give a SQLite path", with("--db=", "list")},
		{"unknown command", with("stat")},
		{"unknown flag: --forse", with("release", "--forse")},
		{"no arguments", with("purge", "--scope", "s", "k")},
		{"one KEY", with("find")},
		{"does not exist", with("backup", "--to", "new.db")},
		{"one KEY", with("show", "--scope", "s")},
		{"either --scope or --scope-hash", with("purge")},
		{"either --scope or --scope-hash", with("purge", "--scope", "s", "--scope-hash", strings.Repeat("0", 32))},
		{"32 hexadecimal digits", with("purge", "--scope-hash", "abcd")},
		{"standard input is empty", with("purge", "--scope", "-")},
	} {
		t.Run(c.cause, func(t *testing.T) {
			o := newOperator(t, "missing.db")
			o.fails(c.args, c.cause)
			if files, err := os.ReadDir(o.dir); err != nil || len(files) > 0 {
				t.Errorf("the folder now has %v (%v)", files, err)
			}
		})
	}
}

func TestADatabaseThatIsNotOursIsLeftAlone(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		if !db.IsPostgres() {
			testdb.Must(t, os.WriteFile(string(db), nil, 0o600))
		}
		for range 2 {
			newOperator(t, db).fails(with("stats"), "no idemkit tables")
		}
	})
}

func TestASecretNeverReachesAnError(t *testing.T) {
	source := testdb.SQLite(t)
	source.Open(t)
	o := newOperator(t, source)
	// The host is a socket folder of this test's, in which nothing listens.
	nowhere := "host=" + o.dir
	var attempts [][]string
	for _, url := range []string{
		"postgres://app:hunter2@/app?" + nowhere,
		"postgresql:///app?" + nowhere + "&password=hunter2",
		"postgres://app:hunter2@/app?" + nowhere + "&connect_timeout=soon",
		"postgres://app@/app?" + nowhere + "&connect_timeout=soon&password=hunter2",
		"postgres://app:hunter2%zz@/app?" + nowhere,
		"postgres://app:1/hunter2@/app?" + nowhere,
		"postgres://app:a@hunter2@/app?" + nowhere,
		"postgres://app:a#hunter2@/app?" + nowhere,
		"postgres://app:hunter2/app",
		"postgres:/app:hunter2@db/app",
		"mysql://app:hunter2@db/app",
		"app:hunter2@db/app",
		nowhere + " password=hunter2",
	} {
		attempts = append(attempts, with("--db", url, "stats"), with("copy", "--to", url), with("backup", "--to", url))
	}
	for _, slip := range []string{"%s", "-db=%s", "-scope=%s", "--dbb=%s", "--json=%s", "---db=%s"} {
		arg := fmt.Sprintf(slip, "postgres://app:hunter2@db/app")
		attempts = append(attempts, with(arg), with("stats", arg))
	}
	attempts = append(attempts, with("show", "--scope", "hunter2", "k"), with("show", "--scope-hash", "hunter2", "k"))
	for _, args := range attempts {
		if stderr := o.fails(args, ""); strings.Contains(stderr, "hunter2") {
			t.Errorf("%q prints %s", args, stderr)
		}
	}
	o.fails(with("--db", "postgres://app:hunter2@/app?"+nowhere+"&connect_timeout=soon", "stats"), "invalid connect_timeout")
}
