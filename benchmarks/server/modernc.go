//go:build modernc

package main

// The build tag keeps this second SQLite out of the other contenders' memory.
import _ "modernc.org/sqlite" // the driver "sqlite"
