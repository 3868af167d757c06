//go:build unix

package pgtest

import (
	"os"
	"os/user"
	"strconv"
	"syscall"
)

// unprivileged returns how to start the server's programs: in a process group of
// their own and, since PostgreSQL refuses root, perhaps as nobody, who then gets dir.
func unprivileged(dir string) (*syscall.SysProcAttr, error) {
	process := &syscall.SysProcAttr{Setpgid: true}
	if os.Geteuid() != 0 {
		return process, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, _ := strconv.Atoi(nobody.Uid) // decimal on every unix
	gid, _ := strconv.Atoi(nobody.Gid)
	process.Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return process, os.Chown(dir, uid, gid)
}
