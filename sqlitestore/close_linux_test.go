package sqlitestore_test

import (
	"crypto/rand"
	"database/sql"
	"database/sql/driver"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// notifying is a driver that calls closed after one of its connections has closed.
type notifying struct {
	driver.Driver
	closed func()
}

type notifyingConn struct {
	standardConn
	closed func()
}

func (d notifying) Open(dsn string) (driver.Conn, error) {
	conn, err := d.Driver.Open(dsn)
	if err != nil {
		return nil, err
	}
	return notifyingConn{conn.(standardConn), d.closed}, nil
}

func (c notifyingConn) Close() error {
	defer c.closed()
	return c.standardConn.Close()
}

// descriptors counts those of this process that lead to path, also if that is deleted.
func descriptors(path string) (n int32) {
	links, _ := filepath.Glob("/proc/self/fd/*")
	for _, link := range links {
		if target, _ := os.Readlink(link); strings.HasPrefix(target, path) {
			n++
		}
	}
	return n
}

// Windows does not let the last connection delete a log that the store still has open.
func TestTheStoreClosesTheLogBeforeItsLastConnection(t *testing.T) {
	path, name := string(testdb.SQLite(t)), rand.Text()
	var afterLatestClose atomic.Int32
	sql.Register(name, notifying{outsider(t, path).Driver(), func() { afterLatestClose.Store(descriptors(path + "-wal")) }})
	store := openDriver(t, name, path)
	testdb.Finish(t, store, testdb.NewClaim("key"), nil)
	if descriptors(path+"-wal") == 0 {
		t.Fatal("the test does not see the log's descriptors")
	}
	testdb.Must(t, store.Close())
	if n := afterLatestClose.Load(); n != 0 {
		t.Errorf("the log still had %d descriptors when the last connection closed", n)
	}
}
