//go:build !unix

package anyfiber

import "net"

// hungUp cannot tell here, so a duplicate waits out Config.Wait.
func hungUp(net.Conn) bool { return false }
