//go:build glebarez

package testdb

// This import also keeps the driver in the published go.mod. Our modernc lifts the libc
// of an app that uses this driver, and on that libc its older versions store a nil []byte as an empty blob.
import _ "github.com/glebarez/go-sqlite" // registers DriverName

const (
	// Driver is the SQLite driver of this build: "mattn", "modernc" or "glebarez".
	Driver = "glebarez"
	// DriverName is its name for sql.Open.
	DriverName = "sqlite"
)
