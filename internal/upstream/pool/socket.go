package pool

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// What follows asks the kernel about a connection. Its answers do not depend on how busy this process is.

// tcpInfo returns nil for a Unix socket and for a stream.
func (c *Conn) tcpInfo() *unix.TCPInfo {
	if c.Shared() || c.dest.Addr.IsUnix() {
		return nil
	}
	info, err := unix.GetsockoptTCPInfo(c.FD(), unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return nil
	}
	return info
}

// CrossedRequest tells that the last thing heard from the backend came about a
// round trip after the request, so that it may have been sent before the request arrived.
func (c *Conn) CrossedRequest() bool {
	info := c.tcpInfo()
	if info == nil {
		return c.Loop.Now()-c.lent <= presumedSafe
	}
	sentAgo := time.Duration(info.Last_data_sent) * time.Millisecond
	heardAgo := time.Duration(min(info.Last_data_recv, info.Last_ack_recv)) * time.Millisecond
	if acknowledged := info.Bytes_acked+info.Bytes_retrans >= info.Bytes_sent; acknowledged && c.Broken() {
		heardAgo = 0 // the kernel keeps no time for a reset, which has just woken us
	}
	roundTrip := time.Duration(info.Rtt) * time.Microsecond
	// The allowance is for relays on the way, whose own round trips the kernel does not see.
	return sentAgo-heardAgo <= 2*roundTrip+presumedSafe
}

// WasReset tells whether a read's error came of a reset, which is how a backend's kernel ends a connection with a request unread.
func (c *Conn) WasReset(readErr error) bool {
	// TLS may report the peer's goodbye, and not the reset that followed it.
	return errors.Is(readErr, unix.ECONNRESET) || !c.Shared() && !c.dest.Addr.IsUnix() && c.Broken()
}

// Unacknowledged tells whether sent bytes await the backend's acknowledgement, and how often in a row they were sent again.
func (c *Conn) Unacknowledged() (pending bool, retransmissions int) {
	if c.Shared() {
		c = c.sharedConn.Conn
	}
	info := c.tcpInfo()
	if info == nil {
		return false, 0
	}
	return info.Unacked > 0 || info.Notsent_bytes > 0, int(info.Retransmits)
}

// Acknowledge ends the kernel's delay of acknowledgements, which begins once a
// connection has been used. A backend without TCP_NODELAY holds the rest of a
// response back until its first part is acknowledged, which would take 40 ms.
func (c *Conn) Acknowledge() {
	if !c.Fresh && !c.Shared() && !c.dest.Addr.IsUnix() {
		_ = unix.SetsockoptInt(c.FD(), unix.IPPROTO_TCP, unix.TCP_QUICKACK, 1) // at worst the delay stays
	}
}

// stillWorking tells that the process behind an exclusive connection has
// answered but is not yet back to read, as after PHP's fastcgi_finish_request.
// php-fpm reads a request's last, empty record only when it turns to the next
// request; and a Unix socket, unlike TCP, shows what its peer has not read.
func (c *Conn) stillWorking() bool {
	if !c.key.Exclusive || !c.dest.Addr.IsUnix() || c.key.Owner != 0 {
		return false
	}
	unread, err := unix.IoctlGetInt(c.FD(), unix.SIOCOUTQ)
	return err == nil && unread > 0
}
