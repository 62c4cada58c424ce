package loop

// A movableLayer can be told that its socket is now in another Conn.
type movableLayer interface{ MoveTo(*Conn) }

// MoveTo puts an open socket, with its Layer and what is known of its readiness, into
// another Conn on the same loop. c is closed afterwards. The handler is not told of past events.
func (c *Conn) MoveTo(to *Conn, handler Handler) {
	*to = *c
	to.Handler = handler
	to.deferred = false
	c.Loop.conns[c.fd] = to
	if c.Layer != nil {
		c.Layer.(movableLayer).MoveTo(to)
	}
	*c = Conn{Loop: c.Loop, fd: -1, readable: true, writable: true, hungUp: true, broken: true}
}
