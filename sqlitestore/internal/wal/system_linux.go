package wal

import (
	"os"

	"golang.org/x/sys/unix"
)

// flush leaves out the file's times, which would cost a second write to the disk.
func flush(f *os.File) error { return unix.Fdatasync(int(f.Fd())) }

// lockByte takes a lock that belongs to f and not to the process, so that two
// stores in one process see each other's. The byte may lie past the file's end.
func lockByte(f *os.File, at int64) error {
	return unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: at, Len: 1})
}

// bytesAreFree reports false if another open file locks one of them, or on any doubt.
func bytesAreFree(f *os.File, start, count int64) bool {
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: start, Len: count}
	return unix.FcntlFlock(f.Fd(), unix.F_OFD_GETLK, &lock) == nil && lock.Type == unix.F_UNLCK
}

// fileID tells a file from another that has taken its path.
type fileID struct{ inode uint64 }

func (f fileID) is(other fileID) bool { return f == other }

// identify does not ask for the file's times, as os.Stat would. Once they have
// been asked for, Linux updates them at the next write, and fsync must then
// write the inode too.
func identify(path string) (fileID, error) {
	var info unix.Statx_t
	if err := unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO, &info); err != nil {
		return fileID{}, &os.PathError{Op: "statx", Path: path, Err: err}
	}
	return fileID{info.Ino}, nil
}
