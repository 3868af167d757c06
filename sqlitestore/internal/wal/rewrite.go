package wal

import (
	"io"
	"os"
	"runtime"
	"sync"
)

// Rewrite repairs what a failed sync may have dropped, while the kernel still
// serves it from memory; see halt.go. It writes the log over itself, so that the
// next sync covers all of it, and makes the next checkpoint start from the log's
// beginning. The caller holds SQLite's write lock.
func (l *Log) Rewrite() error {
	info, err := l.file.Stat()
	if err != nil {
		return err
	}
	if _, err := io.Copy(io.NewOffsetWriter(l.file, 0), io.NewSectionReader(l.file, 0, info.Size())); err != nil {
		return err
	}
	// Only a checkpoint that is half done is in doubt: SQLite syncs the database
	// before it counts the last page as copied.
	if p, err := l.checkpoint("NOOP"); err != nil || p.copied == 0 || p.left() == 0 {
		return err
	}
	return forgetCheckpoint(l.database + "-shm")
}

// indexes are the -shm files that this process has opened. They stay open,
// because closing one would drop SQLite's locks on it.
var indexes struct {
	sync.Mutex // guards files
	files      []*os.File
}

// forgetCheckpoint overwrites the checksum of the header in the -shm file, as a
// writer does that dies while it updates it. The next connection to read then
// rebuilds that file from the log, with no page counted as copied. See
// https://sqlite.org/walformat.html.
func forgetCheckpoint(path string) error {
	const checksumAt, checksumSize = 40, 8
	index, err := openIndex(path)
	if err != nil {
		return err
	}
	if !closingDropsLocks {
		defer index.Close() // or SQLite could not delete it
	}
	_, err = index.WriteAt(make([]byte, checksumSize), checksumAt)
	return err
}

// closingDropsLocks is true of POSIX locks.
const closingDropsLocks = runtime.GOOS != "windows"

func openIndex(path string) (*os.File, error) {
	if !closingDropsLocks {
		return os.OpenFile(path, os.O_WRONLY, 0)
	}
	indexes.Lock()
	defer indexes.Unlock()
	wanted, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	for _, file := range indexes.files {
		if info, err := file.Stat(); err == nil && os.SameFile(info, wanted) {
			return file, nil
		}
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err == nil {
		indexes.files = append(indexes.files, file)
	}
	return file, err
}
