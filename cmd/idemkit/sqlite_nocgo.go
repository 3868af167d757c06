//go:build !cgo

package main

import (
	_ "modernc.org/sqlite" // the "sqlite" driver

	"github.com/idemkit/idemkit/sqlitestore"
)

const sqliteDriver = "sqlite"

// openSQLite is [sqlitestore.Open] on a driver that needs no cgo.
func openSQLite(path string, options sqlitestore.Options) (*sqlitestore.Store, error) {
	uri, err := fileURI(path, "_pragma=foreign_keys(1)")
	if err != nil {
		return nil, err
	}
	return sqlitestore.OpenDriver(sqliteDriver, uri, options)
}
