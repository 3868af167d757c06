//go:build !linux

package wal

import (
	"errors"
	"os"
)

// flush is F_FULLFSYNC on macOS.
var flush = (*os.File).Sync

func lockByte(*os.File, int64) error { return errors.ErrUnsupported }

func bytesAreFree(*os.File, int64, int64) bool { return false }

// fileID tells a file from another that has taken its path.
type fileID struct{ info os.FileInfo }

func (f fileID) is(other fileID) bool { return os.SameFile(f.info, other.info) }

func identify(path string) (fileID, error) {
	info, err := os.Stat(path)
	return fileID{info}, err
}
