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

// transport is a Conn as the [net.Conn] below crypto/tls. It only moves bytes
// to and from memory, since crypto/tls holds locks while it calls here.
type transport Conn

func (t *transport) Read(p []byte) (int, error) {
	c := (*Conn)(t)
	size := c.nextRecord()
	for ; size == 0; size = c.nextRecord() {
		if c.handshake == nil {
			return 0, errNoRecord
		}
		if !c.handshake.yield(nil) {
			return 0, net.ErrClosed
		}
	}
	n := copy(p, c.in.Bytes()[:size])
	c.in.Consume(n)
	c.feeding = int32(size - n)
	return n, nil
}

func (t *transport) Write(p []byte) (int, error) {
	if h := t.handshake; h != nil {
		h.flight = append(h.flight, p...) // off the loop, so not into its buffers
	} else {
		t.out.Append(t.socket.Loop, p)
	}
	return len(p), nil
}

func (*transport) Close() error                     { return nil }
func (*transport) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (*transport) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (*transport) SetDeadline(time.Time) error      { return nil }
func (*transport) SetReadDeadline(time.Time) error  { return nil }
func (*transport) SetWriteDeadline(time.Time) error { return nil }
