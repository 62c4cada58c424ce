package tlsconn

import (
	"bytes"
	"crypto/tls"
	"iter"
	"net"
	"reflect"

	"warmline/internal/loop"
)

// A renegotiation is a further handshake that a server has asked for, below TLS 1.3.
//
// crypto/tls runs it inside one call of Read, which cannot be left and tried
// again, so that call gets a coroutine. Reads and writes both move it on.
type renegotiation struct {
	resume func() (struct{}, bool)
	stop   func()
	yield  func(struct{}) bool
	// last is the type of the record before, and finished tells that the server's last one has been taken.
	last     byte
	finished bool
	err      error

	// before is the connection as it was before request, the record that asked. It is nil once the server has answered our hello.
	before  *tls.Conn
	request []byte
}

// asksToRenegotiate tells that the next record is of the handshake. In TLS 1.3 none shows that.
func (c *Conn) asksToRenegotiate() bool {
	return c.clientConfig != nil && c.clientConfig.Renegotiation != tls.RenegotiateNever &&
		c.feeding == 0 && c.nextRecord() > 0 && c.in.Bytes()[0] == handshakeRecord
}

func (c *Conn) beginRenegotiation() {
	r := &renegotiation{before: copyOf(c.tls), request: bytes.Clone(c.in.Bytes()[:c.nextRecord()])}
	r.resume, r.stop = iter.Pull(func(yield func(struct{}) bool) {
		r.yield = yield
		// The transport stops at the handshake's end, so this reads no data.
		_, r.err = c.tls.Read(make([]byte, 1))
	})
	c.renegotiation = r
}

// copyOf copies a connection with its locks, on purpose: none is held, and only one of the
// two goes on. go vet reports that in an assignment, and has no way to mark one as meant.
func copyOf(conn *tls.Conn) *tls.Conn {
	copied := new(tls.Conn)
	reflect.ValueOf(copied).Elem().Set(reflect.ValueOf(conn).Elem())
	return copied
}

// abandonRenegotiation is for a server that goes on with its response after asking. TLS allows
// that, but crypto/tls would end the connection. So the copy from before declines the request,
// unheard, and reads what follows. Nothing can be sent any more.
//
// crypto/tls promises neither that a copy works, nor that it reads on after declining. A test pins both.
func (c *Conn) abandonRenegotiation() {
	r, l := c.renegotiation, c.socket.Loop
	r.stop()
	c.renegotiation = nil
	c.tls = r.before
	c.clientConfig.Renegotiation = tls.RenegotiateNever
	c.closing = true

	rest := c.in
	c.in = loop.Buffer{}
	c.in.Append(l, r.request)
	_, _ = c.tls.Read(make([]byte, 1)) // the error is our own refusal
	c.in.Release(l)
	c.out.Release(l)
	c.in = rest
}

// renegotiate takes what has arrived, and returns ErrAgain if more is needed.
func (c *Conn) renegotiate() error {
	r := c.renegotiation
	for {
		if err := c.fill(); err != nil {
			return err
		}
		if r.before != nil && r.last != 0 {
			if c.in.Bytes()[0] == dataRecord {
				c.abandonRenegotiation()
				return nil
			}
			r.before = nil
		}
		_, unfinished := r.resume()
		_ = c.Flush() // the rest goes when the socket has room, and the next read shows a failure
		if !unfinished {
			break
		}
	}
	c.renegotiation = nil
	if r.err == errNoRecord {
		return nil
	}
	c.failure = r.err
	return r.err
}

// awaitRecord is called by the transport, in the coroutine, before each record.
func (r *renegotiation) awaitRecord(c *Conn) error {
	if r.finished {
		return errNoRecord
	}
	// After the request, every record is first seen by [Conn.renegotiate].
	if r.last != 0 && !r.yield(struct{}{}) {
		return net.ErrClosed
	}
	kind := c.in.Bytes()[0]
	r.finished = r.last == changeCipherRecord && kind == handshakeRecord
	r.last = kind
	return nil
}

// Close implements [loop.Layer]. It ends the coroutine of a renegotiation that the server has left unfinished.
func (c *Conn) Close() {
	if r := c.renegotiation; r != nil {
		r.stop()
		c.renegotiation = nil
		c.failure = net.ErrClosed
		c.closing = true
	}
}
