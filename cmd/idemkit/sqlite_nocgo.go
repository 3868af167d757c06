//go:build !cgo

package main

import (
	"net/url"
	"path/filepath"
	"strings"

	_ "modernc.org/sqlite" // the "sqlite" driver

	"github.com/idemkit/idemkit/sqlitestore"
)

// openSQLite is [sqlitestore.Open] on a driver that needs no cgo.
func openSQLite(path string, options sqlitestore.Options) (*sqlitestore.Store, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: "_pragma=foreign_keys(1)"}
	return sqlitestore.OpenDriver("sqlite", uri.String(), options)
}
