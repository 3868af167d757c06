//go:build cgo && !modernc

package testdb

import _ "github.com/mattn/go-sqlite3" // registers DriverName

// Driver is the SQLite driver of this build: "mattn", "modernc" or "glebarez".
// DriverName is its name for sql.Open.
const Driver, DriverName = "mattn", "sqlite3"
