//go:build unix

package anyfiber

import (
	"crypto/tls"
	"errors"
	"net"
	"syscall"
)

// hungUp peeks at the socket, because fasthttp does not watch it while a
// handler runs. Go's sockets do not block, so neither does this.
func hungUp(conn net.Conn) (gone bool) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return false
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return false
	}
	err = raw.Control(func(fd uintptr) {
		n, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK)
		gone = n == 0 && err == nil || errors.Is(err, syscall.ECONNRESET)
	})
	return gone || err != nil
}
