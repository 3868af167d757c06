//go:build cgo

package main

import "github.com/idemkit/idemkit/sqlitestore"

var openSQLite = sqlitestore.Open
