//go:build cgo

package anydriver

import (
	"errors"

	"github.com/mattn/go-sqlite3"
)

// Default returns the driver of a store that was given none.
func Default() (Driver, error) { return Driver{&sqlite3.SQLiteDriver{}, Mattn}, nil }

func mattnCode(err error) int {
	e, _ := errors.AsType[sqlite3.Error](err)
	return int(e.ExtendedCode)
}
