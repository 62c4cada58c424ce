package engine

import (
	"errors"
	"slices"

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
	passes := c.needExtras().passes + 1
	if passes > mostPasses {
		return ErrPassCycle
	}
	a := s.acceptors[id]
	if a == nil && !to.IsUnix() {
		a = s.acceptors[id.Wildcard()]
	}
	if a == nil && c.ListenerClosed() {
		a = closedAcceptor(s, c.Config(), id)
	}
	if a == nil {
		return ErrNoListener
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

// closedAcceptor stands for a configuration's socket that no longer listens, as while the worker drains.
// It holds the configuration for one client, which the caller must add. It is nil if there is no such socket.
func closedAcceptor(s *Shard, config *Config, id SocketID) *acceptor {
	find := func(wanted SocketID) int {
		return slices.IndexFunc(config.Sockets, func(socket *Socket) bool { return socket.SocketID == wanted })
	}
	i := find(id)
	if i < 0 && !id.Addr.IsUnix() {
		i = find(id.Wildcard())
	}
	if i < 0 {
		return nil
	}
	config.Hold(s)
	return &acceptor{shard: s, socket: config.Sockets[i], fd: -1}
}
