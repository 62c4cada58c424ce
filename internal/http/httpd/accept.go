package httpd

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
	worker    *Worker
	socket    *Socket
	fd        int
	pause     loop.Timer
	conns     int
	handovers loop.Spares[handover]
}

const acceptPause = 100 * time.Millisecond

func newAcceptor(w *Worker, socket *Socket, fd int) *acceptor {
	a := &acceptor{worker: w, socket: socket, fd: fd}
	socket.config.hold(w)
	a.pause.Init(w.Loop, loop.HandlerFunc(a.listen))
	a.listen()
	return a
}

func (a *acceptor) listen() {
	if err := a.Listen(a.worker.Loop, a.fd, a); err != nil {
		a.worker.logf(logging.Alert, "epoll_ctl() on %s failed (%s)", a.socket.Addr, conf.Cause(err))
		a.pause.Set(a.worker.After(10 * acceptPause))
	}
}

// use moves to a new configuration, and to its descriptor for the same socket.
func (a *acceptor) use(socket *Socket, fd int) {
	a.pause.Cancel()
	a.Close()
	a.fd = fd
	a.listen()
	socket.config.hold(a.worker)
	a.socket.config.release(a.worker)
	a.socket = socket
}

// Closed tells that the server no longer listens here, so clients must not be kept.
func (a *acceptor) Closed() bool { return a.fd < 0 }

func (a *acceptor) close() {
	a.pause.Cancel()
	a.Close()
	a.fd = -1
	a.releaseIfUnused()
}

func (a *acceptor) releaseIfUnused() {
	if a.Closed() && a.conns == 0 {
		a.socket.config.release(a.worker)
	}
}

// OnEvent accepts one client. The socket is level-triggered, so any others raise the next event.
func (a *acceptor) OnEvent() {
	w := a.worker
	fd, remote, err := a.Accept()
	switch err {
	case nil:
		w.Stats.Accepted++
		if other := w.lessBusy(); other != nil {
			a.passOn(other, fd, remote)
		} else {
			a.admit(fd, remote)
		}
	case loop.ErrAgain, unix.ECONNABORTED:
	default:
		if (err == unix.EMFILE || err == unix.ENFILE) && w.Reclaim() {
			return
		}
		w.reportShortage(logging.Crit, "accept4() failed (%s); raise worker_rlimit_nofile if descriptors ran out", conf.Cause(err))
		a.Close()
		a.pause.Set(w.After(acceptPause))
	}
}

func (a *acceptor) admit(fd int, remote netaddr.Addr) {
	w := a.worker
	if !w.MakeRoom() {
		w.reportShortage(logging.Alert, "%d worker_connections are not enough", w.Budget)
		_ = unix.Close(fd)
		return
	}
	c := &Conn{Worker: w, acceptor: a, Remote: remote, Opened: w.Now(), ID: w.Runtime.connections.Add(1)}
	if err := c.Attach(w.Loop, fd, c); err != nil {
		w.reportShortage(logging.Alert, "epoll_ctl() failed (%s)", conf.Cause(err))
		return
	}
	w.Stats.Handled++
	a.conns++
	c.begin()
}
