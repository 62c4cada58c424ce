package process

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/netaddr"
)

const defaultBacklog = 511

// listeners are the listening sockets, by network and address.
type listeners map[engine.SocketID]int

// bindAll returns the sockets for a configuration, taking over those of current that it
// still wants. It leaves their options as they are, for [reconfigure].
func bindAll(sockets []*engine.Socket, current listeners) (listeners, conf.Errors) {
	next := listeners{}
	var errs conf.Errors
	for _, s := range sockets {
		if fd, open := current[s.SocketID]; open {
			next[s.SocketID] = fd
			errs.Add(s.Pos, listenError(s, tryOptions(s)))
			continue
		}
		fd, err := bind(s, true)
		if err == nil {
			next[s.SocketID] = fd
			err = listen(fd, s)
		}
		errs.Add(s.Pos, listenError(s, err))
	}
	if errs != nil {
		next.closeExcept(current)
		return nil, errs
	}
	return next, nil
}

// tryOptions tells whether the kernel takes a socket's options, without touching the one in use.
func tryOptions(s *engine.Socket) error {
	fd, err := newSocket(s)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	return setOptions(fd, s)
}

// reconfigure gives the sockets that were open already their new options.
func reconfigure(sockets []*engine.Socket, open listeners) (errs conf.Errors) {
	for _, s := range sockets {
		if fd, ok := open[s.SocketID]; ok {
			errs.Add(s.Pos, listenError(s, listen(fd, s)))
		}
	}
	return errs
}

func listenError(s *engine.Socket, err error) error {
	if err == nil {
		return nil
	}
	e := s.Pos.Errorf("bind() to %s failed (%s)", s.Addr, conf.Cause(err))
	switch {
	case errors.Is(err, unix.EADDRINUSE):
		return e.Hint("another program listens there: stop it, or choose another port")
	case errors.Is(err, unix.EACCES):
		return e.Hint("ports below 1024 need root or CAP_NET_BIND_SERVICE")
	}
	return e.Hint("check that this machine has the address")
}

func newSocket(s *engine.Socket) (int, error) {
	kind, protocol := unix.SOCK_STREAM, 0
	if s.Network == engine.UDP {
		kind = unix.SOCK_DGRAM
	}
	if s.Options.Multipath && !s.Addr.IsUnix() {
		protocol = unix.IPPROTO_MPTCP
	}
	return unix.Socket(s.Addr.Family(), kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, protocol)
}

func bind(s *engine.Socket, reuseAddress bool) (int, error) {
	fd, err := newSocket(s)
	if err != nil {
		return -1, err
	}
	if s.Addr.IsUnix() {
		removeIfStale(s.Addr)
	} else if reuseAddress {
		err = errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
			unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, oneIf(s.Options.ReusePort)))
	}
	if err == nil && s.Addr.Family() == unix.AF_INET6 {
		err = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, oneIf(!s.Options.DualStack))
	}
	if err == nil {
		err = unix.Bind(fd, s.Addr.Sockaddr())
	}
	if err == nil && s.Addr.IsUnix() {
		err = os.Chmod(s.Addr.Path, 0o666)
	}
	if err != nil {
		_ = unix.Close(fd)
	}
	return fd, err
}

// removeIfStale removes a Unix socket that a killed process left behind.
func removeIfStale(addr netaddr.Addr) {
	if info, err := os.Lstat(addr.Path); err != nil || info.Mode()&os.ModeSocket == 0 {
		return
	}
	if fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0); err == nil {
		if errors.Is(unix.Connect(fd, addr.Sockaddr()), unix.ECONNREFUSED) {
			_ = os.Remove(addr.Path) // binding reports a failure
		}
		_ = unix.Close(fd)
	}
}

func oneIf(on bool) int {
	if on {
		return 1
	}
	return 0
}

func listen(fd int, s *engine.Socket) error {
	if s.Network == engine.UDP {
		return setOptions(fd, s)
	}
	return errors.Join(setOptions(fd, s), unix.Listen(fd, cmp.Or(s.Options.Backlog, defaultBacklog)))
}

// setOptions applies the options that may change at a reload. Accepted sockets inherit them, which saves system calls.
func setOptions(fd int, s *engine.Socket) error {
	o := s.Options
	var errs []error
	set := func(level, name, value int, wanted bool) {
		if wanted && (level != unix.IPPROTO_TCP || !s.Addr.IsUnix()) {
			errs = append(errs, unix.SetsockoptInt(fd, level, name, value))
		}
	}
	set(unix.SOL_SOCKET, unix.SO_RCVBUF, int(o.ReceiveBuffer), o.ReceiveBuffer > 0)
	set(unix.SOL_SOCKET, unix.SO_SNDBUF, int(o.SendBuffer), o.SendBuffer > 0)
	if s.Network == engine.UDP {
		// A reply must come from the address that the datagram was sent to.
		ip := s.Addr.IP.Addr()
		set(unix.IPPROTO_IP, unix.IP_PKTINFO, 1, ip.IsUnspecified() && ip.Is4())
		set(unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO, 1, ip.IsUnspecified() && ip.Is6())
		return errors.Join(errs...)
	}
	set(unix.SOL_SOCKET, unix.SO_KEEPALIVE, oneIf(o.KeepAlive), true)
	set(unix.IPPROTO_TCP, unix.TCP_NODELAY, 1, true)
	set(unix.IPPROTO_TCP, unix.TCP_DEFER_ACCEPT, oneIf(o.Deferred), true)
	set(unix.IPPROTO_TCP, unix.TCP_FASTOPEN, o.FastOpen, o.FastOpen > 0)
	set(unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, int(o.ProbeAfter/time.Second), o.ProbeAfter > 0)
	set(unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, int(o.ProbeInterval/time.Second), o.ProbeInterval > 0)
	set(unix.IPPROTO_TCP, unix.TCP_KEEPCNT, o.ProbeCount, o.ProbeCount > 0)
	return errors.Join(errs...)
}

// closeExcept closes the sockets that are not in kept.
func (ls listeners) closeExcept(kept listeners) {
	for id, fd := range ls.without(kept) {
		_ = unix.Close(fd)
		if id.Addr.IsUnix() {
			_ = os.Remove(id.Addr.Path) // the next start removes it otherwise
		}
	}
}

func (ls listeners) without(others listeners) listeners {
	rest := maps.Clone(ls)
	for id := range others {
		delete(rest, id)
	}
	return rest
}

// closeKeepingFiles closes sockets that another supervisor has too.
func (ls listeners) closeKeepingFiles() { closeAll(slices.Collect(maps.Values(ls))) }

// checkBindable is for -t. An address in use is fine: it is probably the running server's.
func checkBindable(sockets []*engine.Socket) (errs conf.Errors) {
	for _, s := range sockets {
		if s.Addr.IsUnix() {
			continue
		}
		// A UDP socket that shared the address would take datagrams from that server.
		if fd, err := bind(s, s.Network == engine.TCP); err == nil {
			_ = unix.Close(fd)
		} else if !errors.Is(err, unix.EADDRINUSE) {
			errs.Add(s.Pos, listenError(s, err))
		}
	}
	return errs
}
