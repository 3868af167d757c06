// Package testdrivers keeps glebarez's driver in this module's go.mod, and so in the
// workspace. The store's tests run on it, but the published module must not require it.
package testdrivers

import _ "github.com/glebarez/go-sqlite" // for internal/testing/testdb/testdata/glebarez.json
