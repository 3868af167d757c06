// Package anydriver gives the store one view of the SQLite drivers that it runs
// on: github.com/mattn/go-sqlite3, modernc.org/sqlite and github.com/glebarez/go-sqlite.
//
// It imports neither of the last two, since both register the name "sqlite", and
// asks through SQL what it needs to know. It sets no hook: SQLite keeps one of
// each kind for a connection, and that one is the app's.
package anydriver

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"reflect"
	"slices"
)

// The import paths of the drivers that the store's tests run on.
const (
	Mattn    = "github.com/mattn/go-sqlite3"
	Modernc  = "modernc.org/sqlite"
	Glebarez = "github.com/glebarez/go-sqlite"
)

var supported = []string{Mattn, Modernc, Glebarez}

// Driver is a supported driver, or a wrapper around one, such as for tracing.
type Driver struct {
	driver.Driver
	// Package is one of [Mattn], [Modernc] and [Glebarez].
	Package string
}

// Find returns the driver that is registered under name, unless the store's
// guarantees are not known to hold on it.
func Find(name string) (Driver, error) {
	if !slices.Contains(sql.Drivers(), name) {
		return Driver{}, fmt.Errorf("no driver is registered as %q (forgotten import?); this program has %q", name, sql.Drivers())
	}
	db, err := sql.Open(name, ":memory:") // It connects to nothing, and is the only way to get at a driver.
	if err != nil {
		return Driver{}, unsupported(name)
	}
	defer db.Close()
	found := Driver{db.Driver(), packageOf(db.Driver())}
	if !slices.Contains(supported, found.Package) {
		found.Package = wrappedBy(found.Driver)
	}
	if !slices.Contains(supported, found.Package) {
		return Driver{}, unsupported(name)
	}
	return found, nil
}

func unsupported(name string) error {
	return fmt.Errorf("the driver %q is not supported: use %s, %s or %s, or a wrapper that passes on their errors and contexts",
		name, Mattn, Modernc, Glebarez)
}

// wrappedBy returns the package of the driver behind a wrapper, which the type of
// an SQL error gives away. It returns "" if the wrapper hides a method that we call.
func wrappedBy(wrapper driver.Driver) string {
	opened, err := wrapper.Open(":memory:")
	if err != nil {
		return ""
	}
	defer opened.Close()
	conn, ok := opened.(driverConn)
	if !ok {
		return ""
	}
	prepared, err := conn.PrepareContext(context.Background(), "SELECT 1")
	if err != nil {
		return ""
	}
	defer prepared.Close()
	if _, ok := prepared.(Stmt); !ok {
		return ""
	}
	_, err = conn.ExecContext(context.Background(), "not SQL", nil)
	for ; err != nil; err = errors.Unwrap(err) {
		if Code(err) != 0 && slices.Contains(supported, packageOf(err)) {
			return packageOf(err)
		}
	}
	return ""
}

// packageOf returns the import path of the package that declares v's type.
func packageOf(v any) string {
	t := reflect.TypeOf(v)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.PkgPath()
}

// codedError is an error of modernc.org/sqlite or of glebarez's driver.
type codedError interface {
	error
	Code() int
}

// Code returns the extended result code of SQLite's that err holds, or zero. See
// https://sqlite.org/rescode.html.
func Code(err error) int {
	if coded, ok := errors.AsType[codedError](err); ok {
		return coded.Code()
	}
	return mattnCode(err)
}
