// Package steer gets each QUIC packet to the worker that has its connection.
//
// During an upgrade two workers read one UDP socket, and the kernel gives a packet to either.
// So each worker takes a numbered place at the socket, and begins its connection IDs with that
// number. A place is an abstract Unix socket, on which the others pass it what they have read.
package steer

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"
)

const (
	// IDSize is the length of a connection ID: the place, the socket's mark, and random bytes.
	IDSize   = 12
	markSize = 3
	// places is how many workers can share a socket. One that finds none free has noPlace.
	places  = 16
	noPlace = places
	// mostPassed is how many packets from other workers may wait.
	mostPassed = 256

	longHeaderBit = 0x80
	// paddedSize is the least size of a datagram with an Initial packet that asks for an answer.
	paddedSize = 1200
)

// A Conn is a UDP socket that yields only this worker's packets, through ReadBatch.
type Conn struct {
	*net.UDPConn
	batches *ipv4.PacketConn
	// inode is the same in all processes that have the socket.
	inode uint64
	// mark tells our connection IDs from those that clients make up.
	mark [markSize]byte

	place    int
	listener *net.UnixListener
	links    links
	passed   chan passedPacket
	leaving  atomic.Bool
}

// Open returns a Conn on a copy of fd.
func Open(fd int) (*Conn, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return nil, err
	}
	copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(copied), "udp")
	defer func() { _ = file.Close() }() // the connection has its own copy
	socket, err := net.FilePacketConn(file)
	if err != nil {
		return nil, err
	}
	c := &Conn{UDPConn: socket.(*net.UDPConn), batches: ipv4.NewPacketConn(socket), inode: stat.Ino}
	c.passed = make(chan passedPacket, mostPassed)
	copy(c.mark[:], binary.LittleEndian.AppendUint64(nil, stat.Ino))
	c.takePlace()
	return c, nil
}

// AddrPort returns a UDP address, with IPv4 in its own form.
func AddrPort(a net.Addr) netip.AddrPort {
	addr := a.(*net.UDPAddr).AddrPort()
	return netip.AddrPortFrom(addr.Addr().Unmap().WithZone(""), addr.Port())
}

// NewID returns a connection ID that leads to this worker.
func (c *Conn) NewID() (id [IDSize]byte) {
	id[0] = byte(c.place)
	copy(id[1:], c.mark[:])
	_, _ = rand.Read(id[1+markSize:]) // it never fails
	return id
}

// Leave passes new clients on to another worker from now on.
func (c *Conn) Leave() { c.leaving.Store(true) }

// Close gives up the place, and ends ReadBatch.
func (c *Conn) Close() error {
	if c.listener != nil {
		_ = c.listener.Close() // it fails only the second time
	}
	return c.UDPConn.Close()
}

// ReadBatch is for one goroutine. A packet that has gone to another worker is left empty.
func (c *Conn) ReadBatch(messages []ipv4.Message, flags int) (int, error) {
	for {
		if n := c.takePassed(messages); n > 0 {
			return n, nil
		}
		n, err := c.batches.ReadBatch(messages, flags)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded): // something was passed to us
			_ = c.SetReadDeadline(time.Time{}) // the next read reports a failure
			continue
		case err != nil:
			c.links.close()
			return 0, err
		}
		for i := range messages[:n] {
			if m := &messages[i]; !c.route(m) {
				m.N = 0
			}
		}
		return n, nil
	}
}

// route passes a packet on if need be, and tells whether this worker should have it.
func (c *Conn) route(m *ipv4.Message) bool {
	packet := m.Buffers[0][:m.N]
	owner, known := c.ownerOf(packet)
	if known && owner != c.place && c.pass(owner, m) {
		return false
	}
	if !c.leaving.Load() || !isInitial(packet) {
		return true
	}
	// One with our own ID may belong to a handshake under way, or follow a Retry and begin one.
	for place := range places {
		if place != c.place && c.pass(place, m) {
			break
		}
	}
	return known && owner == c.place
}

func (c *Conn) ownerOf(packet []byte) (place int, known bool) {
	const idLengthAt = 5 // after the first byte and the version
	start := 1
	if len(packet) > idLengthAt && packet[0]&longHeaderBit != 0 {
		if packet[idLengthAt] != IDSize {
			return 0, false
		}
		start = idLengthAt + 1
	}
	if len(packet) < start+IDSize {
		return 0, false
	}
	id := packet[start:]
	return int(id[0]), id[0] <= noPlace && [markSize]byte(id[1:]) == c.mark
}

func isInitial(packet []byte) bool {
	const typeBits = 0x30
	return len(packet) > 0 && packet[0]&(longHeaderBit|typeBits) == longHeaderBit
}

// WriteMsgUDP keeps a leaving worker from refusing a client whose first packet it had already read.
// The client then sends that again, to the successor. All else that is dropped is an acknowledgement.
func (c *Conn) WriteMsgUDP(packet, oob []byte, to *net.UDPAddr) (n, oobn int, err error) {
	if isInitial(packet) && len(packet) < paddedSize && c.leaving.Load() {
		return len(packet), len(oob), nil
	}
	return c.UDPConn.WriteMsgUDP(packet, oob, to)
}
