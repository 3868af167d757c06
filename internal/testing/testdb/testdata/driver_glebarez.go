package testdb

import _ "github.com/glebarez/go-sqlite" // registers DriverName

// Driver is the SQLite driver of this build: "mattn", "modernc" or "glebarez".
// DriverName is its name for sql.Open.
const Driver, DriverName = "glebarez", "sqlite"
