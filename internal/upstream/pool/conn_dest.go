package pool

// Dest returns the address and pool that the connection belongs to.
func (c *Conn) Dest() *Dest { return c.dest }
