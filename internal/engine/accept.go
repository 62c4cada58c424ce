package engine

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/conf"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/metric"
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
	// held wait for room: one, and any that another loop has sent back. It does not listen meanwhile.
	held    []arrival
	resting bool
}

const acceptPause = 100 * time.Millisecond

func newAcceptor(s *Shard, socket *Socket, fd int) *acceptor {
	a := &acceptor{shard: s, socket: socket, fd: fd}
	socket.config.Hold(s)
	a.pause.Init(s.Loop, loop.HandlerFunc(a.listen))
	a.listen()
	return a
}

// rest takes the socket off the loop until listen is called.
func (a *acceptor) rest() {
	a.pause.Cancel()
	a.Close()
	if !a.resting {
		a.resting = true
		a.shard.admission.resting++
	}
}

func (a *acceptor) endRest() {
	if a.resting {
		a.resting = false
		a.shard.admission.resting--
	}
}

func (a *acceptor) listen() {
	a.endRest()
	if a.socket.Network == UDP { // its [Receiver] reads it
		return
	}
	if err := a.Listen(a.shard.Loop, a.fd, a); err != nil {
		a.shard.logf(logging.Alert, "epoll_ctl() on %s failed (%s)", a.socket.Addr, conf.Cause(err))
		a.pause.Set(a.shard.After(10 * acceptPause))
	}
}

// use moves to a new configuration, and to its descriptor for the same socket.
func (a *acceptor) use(socket *Socket, fd int) {
	a.rest()
	a.fd = fd
	if len(a.held) == 0 {
		a.listen()
	}
	socket.config.Hold(a.shard)
	a.socket.config.Release(a.shard)
	a.socket = socket
}

// closed tells that the server no longer listens here, so clients must not be kept.
func (a *acceptor) closed() bool { return a.fd < 0 }

func (a *acceptor) close() {
	for len(a.held) > 0 {
		a.admitOrRefuse(a.takeHeld())
	}
	a.pause.Cancel()
	a.Close()
	a.endRest()
	a.fd = -1
	a.releaseIfUnused()
}

func (a *acceptor) releaseIfUnused() {
	if a.closed() && a.clients == 0 {
		a.socket.config.Release(a.shard)
	}
}

// OnEvent accepts clients. The socket is level-triggered, so any others raise the next event.
// A short turn takes one, which saves the call that finds no more. A long turn takes
// several, or else new clients would overflow the kernel's queue while old ones are served.
func (a *acceptor) OnEvent() {
	const eventsPerClient = 8
	for range 1 + a.shard.TurnSize()/eventsPerClient {
		next, ok := a.accept()
		if !ok {
			return
		}
		if other := a.shard.lessBusy(); other != nil {
			a.passOn(other, next)
		} else {
			a.admitOrHold(next)
		}
		if len(a.held) > 0 {
			return
		}
	}
}

func (a *acceptor) accept() (next arrival, ok bool) {
	s := a.shard
	fd, remote, err := loop.Accept(a.fd)
	switch err {
	case nil:
		s.Stats.Accepted++
		return arrival{fd: fd, remote: remote}, true
	case loop.ErrAgain, unix.ECONNABORTED:
	default:
		if (err == unix.EMFILE || err == unix.ENFILE) && s.Reclaim() {
			break
		}
		s.reportShortage(logging.Crit, "accept4() failed (%s); raise worker_rlimit_nofile if descriptors ran out", conf.Cause(err))
		a.rest()
		a.pause.Set(s.After(acceptPause))
	}
	return arrival{}, false
}

// An arrival is an accepted connection that is not a [Client] yet.
type arrival struct {
	fd     int
	remote netaddr.Addr
	// since is when it began to wait. It is known only once it is held.
	since loop.Instant
}

func (a *acceptor) admitOrHold(next arrival) {
	switch s := a.shard; {
	case len(a.held) == 0 && s.makeRoomForClient(true):
		a.admit(next)
	case a.closed():
		a.admitOrRefuse(next)
	default:
		a.hold(next)
		s.noteRoom()
	}
}

// hold stops listening, which leaves later clients in the kernel's queue, or to other loops.
func (a *acceptor) hold(next arrival) {
	waited, _ := loop.Silence(next.fd)
	next.since = a.shard.Now() - waited
	a.held = append(a.held, next)
	a.shard.admission.held++
	a.rest()
}

func (a *acceptor) takeHeld() arrival {
	next := a.held[0]
	a.held = slices.Delete(a.held, 0, 1)
	a.shard.admission.held--
	return next
}

// admitHeld works through those who wait, for as long as they fit or have waited too long.
func (a *acceptor) admitHeld() {
	const mostAtOnce = 32
	s := a.shard
	for range mostAtOnce {
		if len(a.held) == 0 {
			return
		}
		waited := s.Now() - a.held[0].since
		if waited >= crowdedAfter {
			s.admission.crowdedUntil = s.After(2 * retryInterval)
		}
		switch {
		case s.makeRoomForClient(true):
			a.admit(a.takeHeld())
		case waited >= longestWait:
			a.admitOrRefuse(a.takeHeld())
		default:
			return
		}
		if len(a.held) == 0 {
			a.holdNext()
		}
	}
	s.noteRoom()
}

func (a *acceptor) holdNext() {
	if next, ok := a.accept(); ok {
		a.hold(next)
	} else if a.pause.Due() == loop.Never {
		a.listen()
	}
}

func (a *acceptor) admitOrRefuse(next arrival) {
	if a.shard.makeRoomForClient(false) {
		a.admit(next)
		return
	}
	a.shard.reportFull(logging.Alert, "")
	a.shard.Stats.Outcomes.Count(metric.Dropped, a.shard.Now())
	_ = unix.Close(next.fd)
}

func (a *acceptor) admit(next arrival) {
	s := a.shard
	owner := a.socket.Service.NewOwner()
	c := owner.Embedded()
	*c = Client{Shard: s, owner: owner, acceptor: a, Remote: next.remote, Opened: s.Now(), ID: s.Runtime.connections.Add(1)}
	if err := c.Attach(s.Loop, next.fd, owner); err != nil {
		s.reportShortage(logging.Alert, "epoll_ctl() failed (%s)", conf.Cause(err))
		return
	}
	s.Stats.Handled++
	a.clients++
	c.begin()
}
