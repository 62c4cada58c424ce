package loop

// Virtualize makes c a connection without a socket, whose bytes all go through
// the layer, as those of an HTTP/2 stream do. Closing it does nothing.
func (c *Conn) Virtualize(l *Loop, layer Layer) {
	*c = Conn{Loop: l, Layer: layer, fd: -1, noDelay: true}
}

// OpenWithoutSocket is [Conn.Virtualize] for a connection that is not [Conn.Closed] until it is closed. layer may be nil.
func (c *Conn) OpenWithoutSocket(l *Loop, layer Layer) {
	c.Virtualize(l, layer)
	c.open = true
}
