//go:build linux && (amd64 || arm64)

package powerloss

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// fileID is one of the two files that outlast a power cut. SQLite rebuilds the -shm file.
type fileID int

const (
	database fileID = iota
	wal
)

var suffixes = [...]string{database: "", wal: "-wal"}

type eventKind int

const (
	wrote eventKind = iota
	truncated
	syncBegan
	syncSucceeded
	syncFailed
	noted
)

// event is one entry of a trace, which has one order for all servers.
type event struct {
	kind   eventKind
	file   fileID
	offset int
	data   []byte
	// began is the index of the syncBegan that a syncSucceeded ends.
	began int
	note  note
}

// startsWAL reports a write of the WAL's header, which voids all of its frames.
func (e event) startsWAL() bool {
	const headerSize = 32
	return e.kind == wrote && e.file == wal && e.offset == 0 && len(e.data) == headerSize
}

// tally counts what a trace holds.
type tally struct {
	// checkpoints are the syncs of the database that followed writes to it.
	checkpoints, walStarts, failedSyncs int
	largestWAL                          int
	notes                               [noteKinds]int
}

type descriptor struct{ pid, fd int }

// recorder is the servers' disk. It makes their writes, decides their syncs, and
// keeps the trace. Since it does each under one lock, the order is exact.
type recorder struct {
	path string
	// fails, called under the lock as a sync ends, decides whether the disk fails it.
	fails func(pid int, file fileID) bool

	mu    sync.Mutex
	trace []event
	tally tally
	err   error
	files [len(suffixes)]*os.File
	// lastWrite is each file's latest write, until a sync of that file ends.
	lastWrite [len(suffixes)]*event
	pids      []int
	// untold are the descriptors that have yet to hear of a failed sync.
	untold map[descriptor]bool
}

// serve answers one server's calls until it is gone.
func (r *recorder) serve(pid int, t trap) {
	defer unix.Close(int(t))
	memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", pid))
	r.locked(func() { r.pids, r.err = append(r.pids, pid), errors.Join(r.err, err) })
	defer memory.Close()
	var syncing sync.WaitGroup
	for call, ok := t.next(); ok; call, ok = t.next() {
		d := descriptor{pid, int(int32(call.args[0]))}
		file, ours := r.fileOf(d)
		switch {
		case call.number == unix.SYS_CLOSE:
			r.locked(func() { delete(r.untold, d) })
			t.answer(call, leaveToKernel)
		case call.number == unix.SYS_PWRITE64 && (ours || d.fd == noteDescriptor):
			data := make([]byte, call.args[2])
			if _, err := memory.ReadAt(data, int64(call.args[1])); err != nil {
				t.answer(call, ioError)
				continue
			}
			e := event{kind: wrote, file: file, offset: int(call.args[3]), data: data}
			if !ours {
				e = event{kind: noted}
				err = json.Unmarshal(data, &e.note)
			}
			r.locked(func() { r.err = errors.Join(r.err, err, r.perform(e)) })
			t.answer(call, reply{result: int64(len(data))})
		case !ours:
			t.answer(call, leaveToKernel)
		case call.number == unix.SYS_FTRUNCATE:
			r.locked(func() {
				r.err = errors.Join(r.err, r.perform(event{kind: truncated, file: file, offset: int(call.args[1])}))
			})
			t.answer(call, reply{})
		default:
			syncing.Go(func() { t.answer(call, r.sync(d, file)) })
		}
	}
	syncing.Wait()
	r.locked(func() { r.pids = slices.DeleteFunc(r.pids, func(p int) bool { return p == pid }) })
}

func (r *recorder) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.noticeRemovals()
	f()
}

// noticeRemovals records a file that was removed as one that was emptied.
func (r *recorder) noticeRemovals() {
	for id, file := range r.files {
		var stat unix.Stat_t
		if file != nil && unix.Fstat(int(file.Fd()), &stat) == nil && stat.Nlink == 0 {
			r.trace = append(r.trace, event{kind: truncated, file: fileID(id)})
			r.err, r.files[id] = errors.Join(r.err, file.Close()), nil
		}
	}
}

func (r *recorder) fileOf(d descriptor) (file fileID, ours bool) {
	target, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", d.pid, d.fd))
	for id, suffix := range suffixes {
		if target == r.path+suffix {
			return fileID(id), true
		}
	}
	return 0, false
}

// perform adds a note, a write or a truncation to the trace, and to the real file.
func (r *recorder) perform(e event) (err error) {
	r.trace = append(r.trace, e)
	if e.kind == noted {
		r.tally.notes[e.note.Kind]++
		return nil
	}
	if r.files[e.file] == nil {
		if r.files[e.file], err = os.OpenFile(r.path+suffixes[e.file], os.O_WRONLY, 0); err != nil {
			return err
		}
	}
	if e.kind == truncated {
		return r.files[e.file].Truncate(int64(e.offset))
	}
	if r.lastWrite[e.file] = &e; e.startsWAL() {
		r.tally.walStarts++
	}
	if e.file == wal {
		r.tally.largestWAL = max(r.tally.largestWAL, e.offset+len(e.data))
	}
	_, err = r.files[e.file].WriteAt(e.data, int64(e.offset))
	return err
}

// sync takes as long as a disk might, so that other work overtakes it.
func (r *recorder) sync(d descriptor, file fileID) (result reply) {
	var began int
	r.locked(func() { began, r.trace = len(r.trace), append(r.trace, event{kind: syncBegan, file: file}) })
	time.Sleep(rand.N(2 * time.Millisecond))
	r.locked(func() {
		switch {
		case r.fails(d.pid, file):
			r.trace = append(r.trace, event{kind: syncFailed, file: file})
			r.tally.failedSyncs++
			r.tellAll(file)
		case !r.untold[d]:
			r.trace = append(r.trace, event{kind: syncSucceeded, file: file, began: began})
			if file == database && r.lastWrite[file] != nil {
				r.tally.checkpoints++
			}
		}
		if r.lastWrite[file] = nil; r.untold[d] {
			delete(r.untold, d)
			result = ioError
		}
	})
	if result == ioError { // The other threads and servers go on before this one can act.
		time.Sleep(rand.N(10 * time.Millisecond))
	}
	return result
}

// tellAll makes each descriptor that is now open on file fail its next sync, in
// whichever server. One that is opened later hears nothing.
func (r *recorder) tellAll(file fileID) {
	for _, pid := range r.pids {
		entries, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid)) // A server that has died has none.
		for _, entry := range entries {
			fd, _ := strconv.Atoi(entry.Name())
			if id, ours := r.fileOf(descriptor{pid, fd}); ours && id == file {
				r.untold[descriptor{pid, fd}] = true
			}
		}
	}
}

// finish is for when the servers are gone. It fails unless the trace explains
// the real files, as it would not if a server wrote by a call that is not trapped.
func (r *recorder) finish(initial []byte) error {
	r.locked(func() {})
	d := newDisk(initial)
	for i, e := range r.trace {
		d.play(i, e)
	}
	for id, suffix := range suffixes {
		_ = r.files[id].Close()
		content, err := os.ReadFile(r.path + suffix)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if !bytes.Equal(content, d.files[id].cache) {
			return fmt.Errorf("%s was changed by a system call that the recorder does not trap", r.path+suffix)
		}
	}
	return r.err
}

// disk plays a trace to the model of each file.
type disk struct {
	files [len(suffixes)]*diskFile
	// covers holds what each sync covers, by the index of its syncBegan.
	covers map[int]int
}

func newDisk(initial []byte) disk {
	return disk{[...]*diskFile{database: newDiskFile(initial), wal: newDiskFile(nil)}, map[int]int{}}
}

func (d disk) play(index int, e event) {
	switch f := d.files[e.file]; e.kind {
	case wrote:
		f.write(e.offset, e.data)
	case truncated:
		f.truncate(e.offset)
	case syncBegan:
		d.covers[index] = f.beginSync()
	case syncSucceeded:
		f.syncSucceeded(d.covers[e.began])
	case syncFailed:
		f.syncFailed()
	}
}
