//go:build (!cgo || modernc) && !glebarez

package testdb

import _ "modernc.org/sqlite" // registers DriverName

const (
	// Driver is the SQLite driver of this build: "mattn", "modernc" or "glebarez".
	Driver = "modernc"
	// DriverName is its name for sql.Open.
	DriverName = "sqlite"
)
