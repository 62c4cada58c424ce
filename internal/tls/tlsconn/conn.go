// Package tlsconn runs stock crypto/tls over a loop's socket.
//
// A handshake runs on the caller's task, when the loop's [Queue] gives it a turn;
// only slow private keys are used off the loop. After it, a [Conn] is a
// [loop.Layer] that never parks, so an idle connection holds no coroutine and
// none of the loop's buffers. That rests on crypto/tls carrying on after a
// temporary read error, which it does not promise and a test pins.
package tlsconn

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"

	"warmline/internal/loop"
)

const (
	// MaxRecord is the most plaintext in one record.
	MaxRecord = 16 << 10
	minRecord = 512

	headerSize    = 5
	maxCiphertext = MaxRecord + 2048
	readSize      = 32 << 10
	// batchSize is how much plaintext is encrypted for one system call. With its framing it fits 64 KiB.
	batchSize = 3 * MaxRecord
	// maxBacklog limits the answers to key updates that a peer asks for and does not read.
	maxBacklog = 256 << 10
)

// The types of records.
const (
	changeCipherRecord = 20
	handshakeRecord    = 22
	dataRecord         = 23
)

var errBacklog = errors.New("tls: peer asks for key updates without reading them")

// A Conn is TLS on one socket. It is meant to be embedded, and must not be copied once in use.
type Conn struct {
	socket *loop.Conn
	tls    *tls.Conn
	// adopted is set instead of the two above by [Conn.Adopt].
	adopted *tls.ConnectionState
	// in and out hold ciphertext.
	in, out loop.Buffer
	// handshake is nil once that has ended.
	handshake *handshake
	// clientConfig is nil on a server's side.
	clientConfig *tls.Config
	// renegotiation is nil unless one is under way.
	renegotiation *renegotiation
	// ramp is nil unless records are ramped.
	ramp *rampProgress
	// failure is what ended the input, after the plaintext that was returned with it.
	failure error
	// feeding is how much of the record at the front of in crypto/tls has still to take.
	feeding    int32
	recordSize int32
	// leftover tells that crypto/tls may hold plaintext.
	leftover    bool
	established bool
	closing     bool
	// Protocol is what ALPN chose, or "".
	Protocol string
}

// MoveTo follows [loop.Conn.MoveTo].
func (c *Conn) MoveTo(socket *loop.Conn) { c.socket = socket }

// State describes the connection, once it is established.
func (c *Conn) State() tls.ConnectionState {
	if c.adopted != nil {
		return *c.adopted
	}
	return c.tls.ConnectionState()
}

// Adopt makes c describe a handshake that was made elsewhere, as QUIC's is. It carries no bytes.
func (c *Conn) Adopt(state tls.ConnectionState) {
	c.adopted = &state
	c.established = true
	c.closing = true
	c.Protocol = state.NegotiatedProtocol
}

// Established tells that the handshake has succeeded.
func (c *Conn) Established() bool { return c.established }

// NegotiatedProtocol returns what ALPN chose, or "".
func (c *Conn) NegotiatedProtocol() string { return c.Protocol }

// LimitRecords lowers the most plaintext in each record that is sent, to no less than 512 bytes.
func (c *Conn) LimitRecords(n int) { c.recordSize = int32(min(max(n, minRecord), int(c.recordSize))) }

// nextRecord returns how many bytes crypto/tls may be given: a whole record,
// so that it never holds input that [Conn.Buffered] does not know of.
func (c *Conn) nextRecord() int {
	data := c.in.Bytes()
	switch {
	case c.feeding > 0:
		return int(c.feeding)
	case len(data) < headerSize:
		return 0
	}
	length := int(binary.BigEndian.Uint16(data[3:]))
	switch {
	case data[0] < changeCipherRecord || data[0] > dataRecord || length > maxCiphertext:
		return len(data) // crypto/tls will say what is wrong with it
	case len(data) < headerSize+length:
		return 0
	}
	return headerSize + length
}

// fill reads until a whole record has arrived.
func (c *Conn) fill() error {
	for c.nextRecord() == 0 {
		if !c.socket.SocketReadable() {
			return loop.ErrAgain
		}
		n, err := c.socket.ReadSocket(c.in.Room(c.socket.Loop, readSize-c.in.Len()))
		c.in.Grew(n)
		if err == io.EOF && c.in.Len() > 0 {
			return io.ErrUnexpectedEOF
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Buffered implements [loop.Layer].
func (c *Conn) Buffered() bool {
	return c.established && (c.leftover || c.failure != nil || c.nextRecord() > 0)
}

// TryRead implements [loop.Layer].
func (c *Conn) TryRead(p []byte) (total int, err error) {
	err = c.failure
	for total < len(p) && err == nil {
		var n int
		n, err = c.open(p[total:])
		total += n
	}
	if c.in.Len() == 0 {
		c.in.Release(c.socket.Loop)
	} else if err == loop.ErrAgain {
		c.in.Shrink(c.socket.Loop)
	}
	if err != loop.ErrAgain {
		c.failure = err
	}
	if total > 0 {
		return total, nil
	}
	return 0, err
}

// open decrypts up to one record.
func (c *Conn) open(p []byte) (int, error) {
	if c.renegotiation != nil {
		return 0, c.renegotiate()
	}
	if !c.leftover {
		if err := c.fill(); err != nil {
			return 0, err
		}
		if c.asksToRenegotiate() {
			c.beginRenegotiation()
			return 0, nil
		}
	}
	n, err := c.tls.Read(p)
	c.leftover = n == len(p)
	if err == errNoRecord {
		err = nil
	}
	if c.out.Len() > 0 && c.Flush() != nil && c.out.Len() > maxBacklog {
		err = errBacklog
	}
	return n, err
}

// TryWrite implements [loop.Layer]. Like the socket, it takes less than all only when an event will follow.
func (c *Conn) TryWrite(a, b []byte) (total int, err error) {
	if c.renegotiation != nil {
		if err := c.renegotiate(); err != nil {
			return 0, err
		}
	}
	err = c.Flush()
	for err == nil && len(a)+len(b) > 0 {
		var n int
		n, err = c.seal(a, b)
		if err == nil {
			err = c.Flush()
		}
		if err == nil || err == loop.ErrAgain {
			total += n
			a, b = a[min(n, len(a)):], b[max(n-len(a), 0):]
		}
	}
	if total > 0 && err == loop.ErrAgain {
		return total, nil
	}
	return total, err
}

// seal encrypts a batch from a and then b. Where the two meet they share a record.
func (c *Conn) seal(a, b []byte) (total int, err error) {
	const framing = 256
	l := c.socket.Loop
	c.out.Room(l, min(len(a)+len(b), batchSize)+framing)
	for total < batchSize && len(a)+len(b) > 0 && err == nil {
		var joined loop.Buffer
		if len(a) == 0 {
			a = b
			b = nil
		}
		size := c.nextRecordSize()
		record := a[:min(len(a), size)]
		a = a[len(record):]
		if len(record) < size && len(b) > 0 {
			n := min(len(b), size-len(record))
			record = append(append(joined.Begin(l, len(record)+n), record...), b[:n]...)
			b = b[n:]
		}
		_, err = c.tls.Write(record)
		total += len(record)
		joined.Release(l)
	}
	return total, err
}

// Flush implements [loop.Layer].
func (c *Conn) Flush() error {
	for c.out.Len() > 0 {
		// The goodbye shares a packet with the end of the stream.
		n, err := c.socket.WriteSocket(c.out.Bytes(), nil, c.closing)
		if err != nil {
			return err
		}
		c.out.Consume(n)
	}
	c.out.Release(c.socket.Loop)
	return nil
}

// CloseWrite implements [loop.Layer].
func (c *Conn) CloseWrite() {
	if c.established && !c.closing && c.renegotiation == nil {
		c.closing = true
		_ = c.tls.CloseWrite() // a peer that has gone needs no goodbye
		_ = c.Flush()
		c.out.Release(c.socket.Loop)
	}
}
