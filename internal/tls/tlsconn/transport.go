package tlsconn

import (
	"net"
	"time"
)

// noRecord is a temporary [net.Error], after which crypto/tls lets a read be tried again.
type noRecord struct{}

var errNoRecord error = noRecord{}

func (noRecord) Error() string   { return "no whole record has arrived" }
func (noRecord) Timeout() bool   { return false }
func (noRecord) Temporary() bool { return true }

// transport is a Conn as the [net.Conn] below crypto/tls. After the handshake it
// only moves bytes to and from memory, since crypto/tls holds locks while it calls here.
type transport Conn

func (t *transport) Read(p []byte) (int, error) {
	c := (*Conn)(t)
	if err := c.awaitRecord(); err != nil {
		return 0, err
	}
	size := c.nextRecord()
	n := copy(p, c.in.Bytes()[:size])
	c.in.Consume(n)
	c.feeding = int32(size - n)
	return n, nil
}

// awaitRecord returns nil once there is input for crypto/tls. Only a handshake waits for it.
func (c *Conn) awaitRecord() error {
	switch {
	case c.feeding > 0:
		return nil
	case c.renegotiation != nil:
		return c.renegotiation.awaitRecord(c)
	case c.handshake != nil && c.nextRecord() == 0:
		return c.awaitStep()
	case c.handshake == nil && (c.nextRecord() == 0 || c.asksToRenegotiate()):
		return errNoRecord
	}
	return nil
}

func (t *transport) Write(p []byte) (int, error) {
	if t.handshake != nil {
		t.handshake.stage = begun
	}
	t.out.Append(t.socket.Loop, p)
	return len(p), nil
}

func (*transport) Close() error                     { return nil }
func (*transport) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (*transport) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (*transport) SetDeadline(time.Time) error      { return nil }
func (*transport) SetReadDeadline(time.Time) error  { return nil }
func (*transport) SetWriteDeadline(time.Time) error { return nil }
