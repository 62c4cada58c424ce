package pool

import "warmline/internal/netaddr"

// Addr returns the backend's address.
func (c *Conn) Addr() netaddr.Addr { return c.dest.Addr }
