package pgtest

import (
	"database/sql"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

const bouncerConfig = `[databases]
* = host=127.0.0.1 port=%s user=postgres

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = %d
logfile = %s
`

// BehindPgBouncer starts a PgBouncer in transaction mode, with this many connections
// to the database at direct, which is from [URL]. It returns the address to use instead.
// It skips the test if PgBouncer is not installed, and in CI fails it.
func BehindPgBouncer(t testing.TB, direct string, connections int) string {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/pgbouncer") // Debian keeps it off a user's PATH.
	}
	if err != nil {
		skipOutsideCI(t, fmt.Errorf("PgBouncer is not installed: run `apt-get install pgbouncer`: %w", err))
	}
	address, err := url.Parse(direct)
	must(err)
	port, err := freePort()
	must(err)
	dir, err := os.MkdirTemp("", "idemkit-pgbouncer-*")
	must(err)
	config, log := filepath.Join(dir, "pgbouncer.ini"), filepath.Join(dir, "log")
	must(os.WriteFile(config, fmt.Appendf(nil, bouncerConfig, address.Port(), port, connections, log), 0o644)) //nolint:gosec // Another user may run it.

	// The shell's input ends when this process does, however that happens.
	shell := exec.Command("sh", "-c", `"$0" -q "$1" & read -r _; kill -9 $!; rm -rf "$2"`, program, config, dir)
	shell.Dir = "/"
	shell.SysProcAttr, err = unprivileged(dir)
	must(err)
	lifeline, err := shell.StdinPipe()
	must(err)
	must(shell.Start())
	t.Cleanup(func() { _, _ = lifeline.Close(), shell.Wait() })

	// PgBouncer has no prepared statements before version 1.21.
	address.Host, address.RawQuery = net.JoinHostPort("127.0.0.1", fmt.Sprint(port)), address.RawQuery+"&default_query_exec_mode=exec"
	db, err := sql.Open("pgx", address.String())
	must(err)
	defer db.Close()
	for start := time.Now(); db.Ping() != nil; time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > 30*time.Second {
			text, _ := os.ReadFile(log)
			t.Fatalf("PgBouncer does not answer: %v\n%s", db.Ping(), text)
		}
	}
	return address.String()
}
