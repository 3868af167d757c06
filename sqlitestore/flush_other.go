//go:build !linux

package sqlitestore

import "os"

var flush = (*os.File).Sync
