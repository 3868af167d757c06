//go:build !cgo

package anydriver

import "errors"

// Default returns the driver of a store that was given none.
func Default() (Driver, error) {
	return Driver{}, errors.New(`this program was built without cgo, which Open needs: import modernc.org/sqlite and call ` +
		`sqlitestore.OpenDriver("sqlite", ...), or install a C compiler and build with CGO_ENABLED=1`)
}

func mattnCode(error) int { return 0 }
