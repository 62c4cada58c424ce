package loop

// SocketReadable is Readable below any Layer.
func (c *Conn) SocketReadable() bool { return c.readable }

// NegotiatedProtocol returns what TLS's ALPN chose, or "".
func (c *Conn) NegotiatedProtocol() string {
	if secured, ok := c.Layer.(interface{ NegotiatedProtocol() string }); ok {
		return secured.NegotiatedProtocol()
	}
	return ""
}
