//go:build cgo && !modernc && !glebarez

package testdb

import _ "github.com/mattn/go-sqlite3" // registers DriverName

const (
	// Driver is the SQLite driver of this build: "mattn", "modernc" or "glebarez".
	Driver = "mattn"
	// DriverName is its name for sql.Open.
	DriverName = "sqlite3"
)
