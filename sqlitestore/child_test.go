package sqlitestore_test

import (
	"bufio"
	"context"
	"database/sql"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/sqlitestore"
)

// HoldOffOuter implements [txctx.Work].
func (lone) HoldOffOuter(*sql.DB) bool { return true }

// TestMain is also the other process of a test, which claims a key and holds it
// until its input ends.
func TestMain(m *testing.M) {
	sqlitestore.TestDriver = testdb.DriverName
	path := os.Getenv("CHILD_DB")
	if path == "" {
		os.Exit(m.Run())
	}
	if name := os.Getenv("CHILD_DRIVER"); name != "" {
		sql.Register(name, otherDriver{})
	}
	store, err := testdb.OpenSQLite(path, sqlitestore.Options{})
	if err != nil {
		log.Fatal(err)
	}
	c := testdb.NewClaim(os.Getenv("CHILD_KEY"))
	if lease, err := time.ParseDuration(os.Getenv("CHILD_LEASE")); err == nil {
		c.Lease = lease
	}
	record, err := store.Claim(context.Background(), c)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(record.State)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

type child struct {
	*exec.Cmd
	input io.Closer
	log   journal
}

// claimInChild returns once another process, started through wrapper, holds key.
func claimInChild(t *testing.T, path, key string, env []string, wrapper ...string) *child {
	t.Helper()
	self, err := os.Executable()
	testdb.Must(t, err)
	wrapper = append(wrapper, self)
	c := &child{Cmd: exec.Command(wrapper[0], wrapper[1:]...)}
	c.Env, c.Stderr = append(append(os.Environ(), env...), "CHILD_DB="+path, "CHILD_KEY="+key), &c.log
	c.input, err = c.StdinPipe()
	testdb.Must(t, err)
	output, err := c.StdoutPipe()
	testdb.Must(t, err)
	testdb.Must(t, c.Start())
	t.Cleanup(c.kill)
	if line, _ := bufio.NewReader(output).ReadString('\n'); line != "claimed\n" {
		c.kill()
		t.Fatalf("the child said %q\n%s", line, &c.log)
	}
	return c
}

func (c *child) kill() {
	_ = c.Process.Kill()
	_ = c.Wait()
}

// exit ends the process without closing its store.
func (c *child) exit() {
	_ = c.input.Close()
	_ = c.Wait()
}

func TestASecondCopyOfSQLiteIsWarnedOf(t *testing.T) {
	// On the other drivers the name "sqlite" is that of the store's own copy.
	warned := map[string]bool{"": false}
	if testdb.Driver == "mattn" {
		warned["sqlite"] = true
	}
	for name, want := range warned {
		c := claimInChild(t, string(testdb.SQLite(t)), "key", []string{"CHILD_DRIVER=" + name})
		c.kill()
		if c.log.says("a second copy of SQLite") != want {
			t.Errorf("with the driver %q, the log is:\n%s", name, &c.log)
		}
	}
}
