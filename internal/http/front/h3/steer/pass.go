package steer

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"
)

// longestMessage has room for any packet that quic-go reads, with its address and control messages.
const longestMessage = 2048

// A passedPacket is one that another worker has read.
type passedPacket struct {
	from      netip.AddrPort
	oob, data cryptobyte.String
}

// nameOf has the version of the messages' format, since the other worker may be another release.
func (c *Conn) nameOf(place int) string {
	return fmt.Sprintf("@warmline/quic/1/%d/%d", c.inode, place)
}

func (c *Conn) takePlace() {
	for c.place = 0; c.place < places; c.place++ {
		listener, err := net.ListenUnix("unixpacket", &net.UnixAddr{Name: c.nameOf(c.place)})
		if err == nil {
			c.listener = listener
			go c.acceptLinks()
			return
		}
	}
}

// isOurUser keeps other users out, since anyone may bind or connect to an abstract socket.
func isOurUser(fd int) bool {
	peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	return err == nil && int(peer.Uid) == os.Geteuid()
}

func (c *Conn) acceptLinks() {
	var accepted []*net.UnixConn
	defer func() {
		for _, link := range accepted {
			_ = link.Close() // it may be closed already
		}
	}()
	for {
		link, err := c.listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(100 * time.Millisecond) // descriptors have run out
			continue
		}
		trusted := false
		if raw, err := link.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { trusted = isOurUser(int(fd)) }) // a failure leaves it untrusted
		}
		if !trusted {
			_ = link.Close()
			continue
		}
		accepted = append(accepted, link)
		go c.readLink(link)
	}
}

func (c *Conn) readLink(link *net.UnixConn) {
	defer func() { _ = link.Close() }()
	for {
		message := make([]byte, longestMessage)
		n, err := link.Read(message)
		if err != nil {
			return
		}
		packet, ok := parseMessage(message[:n])
		if !ok {
			return
		}
		select {
		case c.passed <- packet:
			_ = c.SetReadDeadline(time.Unix(1, 0)) // it interrupts ReadBatch, unless that has ended
		default: // it is sent again, like any lost packet
		}
	}
}

func appendMessage(dst []byte, m *ipv4.Message) []byte {
	from, _ := m.Addr.(*net.UDPAddr).AddrPort().MarshalBinary() // it never fails
	dst = append(append(dst, byte(len(from))), from...)
	dst = append(append(dst, byte(m.NN)), m.OOB[:m.NN]...)
	return append(dst, m.Buffers[0][:m.N]...)
}

func parseMessage(message cryptobyte.String) (p passedPacket, ok bool) {
	var from cryptobyte.String
	ok = message.ReadUint8LengthPrefixed(&from) && p.from.UnmarshalBinary(from) == nil && message.ReadUint8LengthPrefixed(&p.oob)
	p.data = message
	return p, ok
}

func (c *Conn) takePassed(messages []ipv4.Message) (n int) {
	for ; n < len(messages) && len(c.passed) > 0; n++ {
		p, m := <-c.passed, &messages[n]
		m.Addr = net.UDPAddrFromAddrPort(p.from)
		m.N = copy(m.Buffers[0], p.data)
		m.NN = copy(m.OOB, p.oob)
	}
	return n
}

// links are the connections to other workers, by their place. Only ReadBatch uses them.
type links struct {
	fds     map[int]int
	message []byte
}

func (l *links) close() {
	for _, fd := range l.fds {
		_ = unix.Close(fd)
	}
	clear(l.fds)
}

// pass never waits. It returns false if no worker has the place.
func (c *Conn) pass(place int, m *ipv4.Message) bool {
	l := &c.links
	l.message = appendMessage(l.message[:0], m)
	if fd, linked := l.fds[place]; linked {
		if send(fd, l.message) {
			return true
		}
		_ = unix.Close(fd) // that worker has gone, but another may have the place now
		delete(l.fds, place)
	}
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return true // the packet is lost, which does less harm than a reset from the wrong worker
	}
	if unix.Connect(fd, &unix.SockaddrUnix{Name: c.nameOf(place)}) != nil || !isOurUser(fd) {
		_ = unix.Close(fd)
		return false
	}
	if l.fds == nil {
		l.fds = map[int]int{}
	}
	l.fds[place] = fd
	return send(fd, l.message)
}

// send tells whether the other worker is still there. If it is behind, the packet is lost.
func send(fd int, message []byte) bool {
	err := unix.Send(fd, message, unix.MSG_NOSIGNAL)
	return err == nil || err == unix.EAGAIN
}
