//go:build linux && (amd64 || arm64)

package powerloss

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// This file is the plumbing of seccomp_unotify(2), through which the test stands
// in for a server's disk. It catches SQLite's calls and Go's alike. strace could
// watch them too, but cannot fail one file's sync, nor tell each descriptor once.

// trapped are the system calls that stop until the test has answered them.
var trapped = []uint32{unix.SYS_PWRITE64, unix.SYS_FTRUNCATE, unix.SYS_FSYNC, unix.SYS_FDATASYNC, unix.SYS_CLOSE}

// trapOwnCalls runs in a server, and sends its trap through a unix socket.
func trapOwnCalls(socket int) error {
	program := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}} // the call's number
	for i, number := range trapped {
		program = append(program, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: number, Jt: uint8(len(trapped) - i)})
	}
	program = append(program,
		unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF})
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	// Without WAIT_KILLABLE_RECV a signal would restart a sync that has failed, and hide the error.
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV |
		unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH
	filter := unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&filter)))
	if errno != 0 {
		return fmt.Errorf("seccomp: %w", errno)
	}
	return unix.Sendmsg(socket, []byte{0}, unix.UnixRights(int(listener)), nil, 0)
}

// trap is the descriptor on which a server's calls arrive.
type trap int

func receiveTrap(socket int) (trap, error) {
	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := unix.Recvmsg(socket, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return 0, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:n])
	if len(messages) == 0 {
		return 0, errors.Join(errors.New("the server sent no trap"), err)
	}
	descriptors, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return 0, err
	}
	return trap(descriptors[0]), nil
}

// systemCall is the kernel's struct seccomp_notif.
type systemCall struct {
	id     uint64
	_      [2]uint32
	number uint32
	_      uint32
	_      uint64
	args   [6]uint64
}

// next waits for a call, and reports false once the server is gone.
func (t trap) next() (call systemCall, ok bool) {
	for {
		poll := []unix.PollFd{{Fd: int32(t), Events: unix.POLLIN}}
		if _, err := unix.Poll(poll, -1); errors.Is(err, unix.EINTR) {
			continue
		}
		if poll[0].Revents&unix.POLLHUP != 0 {
			return call, false
		}
		// This fails if a signal has taken the call back. It will then be made again.
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(t), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&call))); errno == 0 {
			return call, true
		}
	}
}

// reply is the kernel's struct seccomp_notif_resp.
type reply struct {
	id     uint64
	result int64
	errno  int32 // negated
	flags  uint32
}

var (
	// leaveToKernel lets a call go on as if it had not been trapped.
	leaveToKernel = reply{flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
	ioError       = reply{errno: -int32(unix.EIO)}
)

// answer ends a call. It can fail only because the server has been killed.
func (t trap) answer(call systemCall, r reply) {
	r.id = call.id
	for errno := unix.EINTR; errno == unix.EINTR; {
		_, _, errno = unix.Syscall(unix.SYS_IOCTL, uintptr(t), unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&r)))
	}
}
