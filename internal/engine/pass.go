package engine

import (
	"errors"

	"warmline/internal/netaddr"
)

// mostPasses is nginx's limit.
const mostPasses = 10

// The ways in which [Client.Pass] fails.
var (
	ErrNoListener = errors.New("port not found")
	ErrPassCycle  = errors.New("stream pass cycle")
)

// Pass gives a TCP connection to the service that listens on another address, as if
// remote had connected there. onClose is called when it ends there, which may be at once.
// c is left without a socket, and its owner must still call [Client.End].
func (c *Client) Pass(to, remote netaddr.Addr, onClose func()) error {
	s, id := c.Shard, SocketID{Network: TCP, Addr: to}
	a := s.acceptors[id]
	if a == nil && !to.IsUnix() {
		a = s.acceptors[id.Wildcard()]
	}
	passes := c.needExtras().passes + 1
	switch {
	case a == nil:
		return ErrNoListener
	case passes > mostPasses:
		return ErrPassCycle
	}
	owner := a.socket.Service.NewOwner()
	next := owner.Embedded()
	*next = Client{
		Shard: s, owner: owner, acceptor: a, Remote: remote, Opened: s.Now(), ID: c.ID, Proxied: c.Proxied,
		extras: &clientExtras{local: &to, onClose: []func(){onClose}, passes: passes},
	}
	c.MoveTo(&next.Conn, owner)
	a.clients++
	next.begin()
	if !next.Closed() {
		next.Handler.OnEvent() // for what has arrived already
	}
	return nil
}
