package sqlitestore

import (
	"os"
	"syscall"
)

// flush leaves out the file's times, which would cost a second write to the disk.
func flush(f *os.File) error { return syscall.Fdatasync(int(f.Fd())) }
