//go:build !cgo || modernc

package testdb

import _ "modernc.org/sqlite" // registers DriverName

// Driver is the SQLite driver of this build: "mattn", "modernc" or "glebarez".
// DriverName is its name for sql.Open.
const Driver, DriverName = "modernc", "sqlite"
