//go:build cgo

package main

import "github.com/idemkit/idemkit/sqlitestore"

// sqliteDriver is the driver that sqlitestore links.
const sqliteDriver = "sqlite3"

var openSQLite = sqlitestore.Open
