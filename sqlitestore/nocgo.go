//go:build !cgo

package sqlitestore

import "errors"

func checkBuild() error {
	return errors.New("this program was built without cgo, which SQLite needs: install a C compiler and build with CGO_ENABLED=1")
}

func isBusy(error) bool { return false }

func isFailedSync(error) bool { return false }
