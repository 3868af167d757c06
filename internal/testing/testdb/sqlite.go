package testdb

import (
	"net/url"
	"path/filepath"
	"strings"

	"github.com/idemkit/idemkit/sqlitestore"
)

// A test binary has one SQLite driver, which its child processes inherit. The build chooses it:
//
//	go test ./sqlitestore                   # mattn
//	go test -tags modernc ./sqlitestore     # or CGO_ENABLED=0
//	go test -tags glebarez ./sqlitestore

// OpenSQLite is [sqlitestore.Open] on the driver of this build, so foreign keys are on.
func OpenSQLite(path string, options sqlitestore.Options) (*sqlitestore.Store, error) {
	if Driver == "mattn" {
		return sqlitestore.Open(path, options)
	}
	return sqlitestore.OpenDriver(DriverName, DSN(path), options)
}

// DSN is for sql.Open with [DriverName]. On every driver it turns foreign keys
// on, waits 5 s for a lock, and takes the write lock as a transaction begins.
func DSN(path string) string {
	name := (&url.URL{Path: filepath.ToSlash(path)}).EscapedPath()
	if filepath.IsAbs(path) {
		name = "///" + strings.TrimPrefix(name, "/")
	}
	if Driver == "mattn" {
		return "file:" + name + "?_foreign_keys=on&_txlock=immediate"
	}
	return "file:" + name + "?_pragma=foreign_keys(1)&_pragma=busy_timeout(5000)&_txlock=immediate"
}
