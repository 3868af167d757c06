//go:build !linux

package sqlitestore

import (
	"errors"
	"os"
)

// flush is F_FULLFSYNC on macOS.
var flush = (*os.File).Sync

func lockByte(*os.File, int64) error { return errors.ErrUnsupported }

func bytesAreFree(*os.File, int64, int64) bool { return false }
