package engine

import (
	"time"

	"warmline/internal/conf"
	"warmline/internal/logging"
	"warmline/internal/metric"
	"warmline/internal/netaddr"
)

// A DatagramService is the [Service] of a UDP socket. The engine does not read
// such a socket, since only the protocol knows which datagrams make up a client.
type DatagramService interface {
	Service
	// NewReceiver begins to serve a socket that the previous configuration did not have. It runs
	// off the loops, once all of them have the configuration. fd is valid only during the call:
	// the receiver makes a copy, and closes that when it has stopped and its last client has gone.
	NewReceiver(socket *DatagramSocket, fd int) (Receiver, error)
}

// A Receiver reads a UDP socket, from one configuration to the next.
type Receiver interface {
	// Stop is called, off the loops, when a configuration without the socket has started or the
	// worker drains. No client is admitted any more, and each has had its [Owner.OnReload].
	Stop()
}

// A DatagramSocket is a UDP socket as its [Receiver] sees it. Its methods run on the loop that they are given.
type DatagramSocket struct {
	SocketID
	Runtime *Runtime

	block    string
	receiver Receiver
	// acceptors never listen. They tie each loop's clients to the current configuration.
	acceptors []*acceptor
}

// Service returns what the current configuration serves at the address that a datagram was sent to.
func (d *DatagramSocket) Service(s *Shard, local netaddr.Addr) Service {
	socket := d.acceptors[s.ID].socket
	if service := socket.Specific[local]; service != nil {
		return service
	}
	return socket.Service
}

// Closed tells that the server no longer listens on the socket. [Receiver.Stop] follows.
func (d *DatagramSocket) Closed(s *Shard) bool { return d.acceptors[s.ID].closed() }

// MakeRoom tells whether one more client fits, and counts it as dropped if not. Nobody fits once the socket has closed.
func (d *DatagramSocket) MakeRoom(s *Shard) bool {
	if d.Closed(s) {
		return false
	}
	if s.makeRoomForClient(true) {
		return true
	}
	s.Stats.Accepted++
	s.Stats.Outcomes.Count(metric.Dropped, s.Now())
	if s.Now()-s.lastShortage >= time.Second { // this may happen for every datagram of a flood, and must not allocate then
		s.reportFull(logging.Alert, "")
	}
	return false
}

// Admit makes owner a client without a socket of its own, and calls its [Owner.OnAccept]. It takes a
// place of worker_connections until [Client.End]. Admit returns false if [DatagramSocket.MakeRoom] does.
func (d *DatagramSocket) Admit(s *Shard, owner Owner, remote, local netaddr.Addr) bool {
	if !d.MakeRoom(s) {
		return false
	}
	a := d.acceptors[s.ID]
	s.Stats.Accepted++
	c := owner.Embedded()
	*c = Client{Shard: s, owner: owner, acceptor: a, Remote: remote, Opened: s.Now(), ID: s.Runtime.connections.Add(1)}
	c.Loop = s.Loop
	if local != d.Addr {
		c.needExtras().local = new(local)
	}
	s.Stats.Handled++
	s.admission.socketless++
	a.clients++
	c.begin()
	return true
}

// SetLocal names the address that a client of a UDP socket came to, if that was not known to [DatagramSocket.Admit].
func (c *Client) SetLocal(local netaddr.Addr) {
	if local != c.Local() {
		c.needExtras().local = new(local)
	}
}

// Network returns the kind of socket that the client came by.
func (c *Client) Network() Network { return c.acceptor.socket.Network }

// serveDatagrams keeps the receivers of the sockets that stay, stops the others, and starts the new ones.
func (rt *Runtime) serveDatagrams(sockets []*Socket, listeners map[SocketID]int) {
	previous := rt.datagrams
	rt.datagrams = map[SocketID]*DatagramSocket{}
	var added []*Socket
	for _, socket := range sockets {
		if d := previous[socket.SocketID]; d != nil && d.block == socket.Block {
			delete(previous, socket.SocketID)
			rt.datagrams[socket.SocketID] = d
		} else if socket.Network == UDP {
			added = append(added, socket)
		}
	}
	for _, d := range previous {
		d.receiver.Stop()
	}
	for _, socket := range added {
		if err := rt.startReceiver(socket, listeners[socket.SocketID]); err != nil {
			rt.ErrorLog().Printf(logging.Alert, "cannot receive datagrams on %s (%s); reload to try again", socket.Addr, conf.Cause(err))
		}
	}
}

func (rt *Runtime) startReceiver(socket *Socket, fd int) (err error) {
	d := &DatagramSocket{SocketID: socket.SocketID, Runtime: rt, block: socket.Block}
	for _, s := range rt.Shards {
		s.Call(func() { d.acceptors = append(d.acceptors, s.acceptors[socket.SocketID]) })
	}
	d.receiver, err = socket.Service.(DatagramService).NewReceiver(d, fd)
	if err == nil {
		rt.datagrams[socket.SocketID] = d
	}
	return err
}
