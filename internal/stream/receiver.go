package stream

import (
	"net/netip"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/netaddr"
)

// datagramsPerTurn is how many are read from one socket before others get a turn.
const datagramsPerTurn = 32

// A receiver reads a UDP socket, and finds each datagram's session. One loop does
// that for the whole socket, so that a client's datagrams stay together and in order.
type receiver struct {
	listener loop.Conn
	socket   *engine.DatagramSocket
	shard    *engine.Shard
	fd       int
	peers    map[loop.Route]*peer
	// users counts the sessions that may still send, and the receiver itself until it stops.
	users   int
	stopped bool
}

// receivers counts those that were made, which take the loops in turn.
var receivers atomic.Uint32

// NewReceiver implements [engine.DatagramService].
func (*service) NewReceiver(socket *engine.DatagramSocket, fd int) (engine.Receiver, error) {
	own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	shards := socket.Runtime.Shards
	r := &receiver{socket: socket, shard: shards[int(receivers.Add(1))%len(shards)], fd: own, peers: map[loop.Route]*peer{}, users: 1}
	r.shard.Call(func() {
		err = r.listener.ListenForDatagrams(r.shard.Loop, own, r)
		if err != nil {
			r.stop()
		}
	})
	return r, err
}

// Stop implements [engine.Receiver].
func (r *receiver) Stop() { r.shard.Call(r.stop) }

func (r *receiver) stop() {
	if !r.stopped {
		r.stopped = true
		r.listener.Close()
		r.release()
	}
}

func (r *receiver) release() {
	r.users--
	if r.users == 0 {
		_ = unix.Close(r.fd)
	}
}

// OnEvent reads datagrams. The socket is level-triggered, so those that are left raise the next event.
func (r *receiver) OnEvent() {
	if r.socket.Closed(r.shard) { // they are for the next worker
		r.stop()
		return
	}
	var buffer loop.Buffer
	defer buffer.Release(r.shard.Loop)
	room := buffer.Room(r.shard.Loop, loop.MaxDatagram)
	for range datagramsPerTurn {
		n, route, err := loop.ReceiveFrom(r.fd, r.socket.Addr, room)
		if err != nil {
			r.report(err)
			return
		}
		if p := r.peers[route]; p != nil {
			p.receive(room[:n])
		} else if r.admit(route, room[:n]) {
			return // the new session runs first, as it may be over before its client's next datagram
		}
	}
}

func (r *receiver) report(err error) {
	if err != loop.ErrAgain {
		r.shard.Runtime.ErrorLog().Printf(logging.Alert, "recvmsg() on %s failed (%s)", r.socket.Addr, conf.Cause(err))
	}
}

// admit begins a session, unless there is no room for one. A refusal allocates nothing.
func (r *receiver) admit(route loop.Route, datagram []byte) bool {
	local := r.socket.Addr
	if route.Local.IsValid() {
		local = netaddr.Addr{IP: netip.AddrPortFrom(route.Local, local.IP.Port())}
	}
	if !r.socket.MakeRoom(r.shard) {
		return false
	}
	c := new(conn)
	p := &peer{s: &c.session, receiver: r, route: route}
	c.session.peer = p
	if !r.socket.Admit(r.shard, c, route.Remote, local) {
		return false
	}
	r.peers[route] = p
	r.users++
	p.receive(datagram)
	return true
}
