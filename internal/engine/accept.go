package engine

import (
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/conf"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/netaddr"
)

// An acceptor is one loop's side of a listening socket. Its connections follow
// it from one configuration to the next.
type acceptor struct {
	loop.Conn
	shard     *Shard
	socket    *Socket
	fd        int
	pause     loop.Timer
	clients   int
	handovers loop.Spares[handover]
}

const acceptPause = 100 * time.Millisecond

func newAcceptor(s *Shard, socket *Socket, fd int) *acceptor {
	a := &acceptor{shard: s, socket: socket, fd: fd}
	socket.config.Hold(s)
	a.pause.Init(s.Loop, loop.HandlerFunc(a.listen))
	a.listen()
	return a
}

func (a *acceptor) listen() {
	if err := a.Listen(a.shard.Loop, a.fd, a); err != nil {
		a.shard.logf(logging.Alert, "epoll_ctl() on %s failed (%s)", a.socket.Addr, conf.Cause(err))
		a.pause.Set(a.shard.After(10 * acceptPause))
	}
}

// use moves to a new configuration, and to its descriptor for the same socket.
func (a *acceptor) use(socket *Socket, fd int) {
	a.pause.Cancel()
	a.Close()
	a.fd = fd
	a.listen()
	socket.config.Hold(a.shard)
	a.socket.config.Release(a.shard)
	a.socket = socket
}

// closed tells that the server no longer listens here, so clients must not be kept.
func (a *acceptor) closed() bool { return a.fd < 0 }

func (a *acceptor) close() {
	a.pause.Cancel()
	a.Close()
	a.fd = -1
	a.releaseIfUnused()
}

func (a *acceptor) releaseIfUnused() {
	if a.closed() && a.clients == 0 {
		a.socket.config.Release(a.shard)
	}
}

// OnEvent accepts one client. The socket is level-triggered, so any others raise the next event.
func (a *acceptor) OnEvent() {
	s := a.shard
	fd, remote, err := a.Accept()
	switch err {
	case nil:
		s.Stats.Accepted++
		if other := s.lessBusy(); other != nil {
			a.passOn(other, fd, remote)
		} else {
			a.admit(fd, remote)
		}
	case loop.ErrAgain, unix.ECONNABORTED:
	default:
		if (err == unix.EMFILE || err == unix.ENFILE) && s.Reclaim() {
			return
		}
		s.reportShortage(logging.Crit, "accept4() failed (%s); raise worker_rlimit_nofile if descriptors ran out", conf.Cause(err))
		a.Close()
		a.pause.Set(s.After(acceptPause))
	}
}

func (a *acceptor) admit(fd int, remote netaddr.Addr) {
	s := a.shard
	if !s.MakeRoom() {
		s.reportShortage(logging.Alert, "%d worker_connections are not enough", s.Budget)
		_ = unix.Close(fd)
		return
	}
	owner := a.socket.Service.NewOwner()
	c := owner.client()
	*c = Client{Shard: s, owner: owner, acceptor: a, Remote: remote, Opened: s.Now(), ID: s.Runtime.connections.Add(1)}
	if err := c.Attach(s.Loop, fd, owner); err != nil {
		s.reportShortage(logging.Alert, "epoll_ctl() failed (%s)", conf.Cause(err))
		return
	}
	s.Stats.Handled++
	a.clients++
	c.begin()
}
