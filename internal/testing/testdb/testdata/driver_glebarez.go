package testdb

import _ "github.com/glebarez/go-sqlite" // registers DriverName

const (
	// Driver is the SQLite driver of this build: "mattn", "modernc" or "glebarez".
	Driver = "glebarez"
	// DriverName is its name for sql.Open.
	DriverName = "sqlite"
)
