package block

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/netaddr"
)

// ListenFlag makes listen accept a parameter, such as "ssl", for [Address.Has].
func (b *Builder) ListenFlag(flag string) { b.listenFlags = append(b.listenFlags, flag) }

// DatagramFlag is [Builder.ListenFlag] for the parameter that makes an address UDP: "udp" or "quic".
// The service for such an address must be an [engine.DatagramService].
func (b *Builder) DatagramFlag(flag string) {
	b.datagramFlag = flag
	b.ListenFlag(flag)
}

// Addresses lists the addresses of all listen directives. They are complete from [Builder.Prepare] on.
func (b *Builder) Addresses() []*Address { return b.addressList }

type listenLine struct {
	at         conf.Pos
	network    engine.Network
	options    engine.SocketOptions
	hasOptions bool
	isDefault  bool
	flags      []string
}

func (b *Builder) addListen(_ *struct{}, c *conf.Call) error {
	server := b.servers[c.Scope]
	server.listens = true
	addrs, err := b.listenAddrs(c, c.Args[0])
	if err != nil {
		return err
	}
	line, err := b.parseListenParams(c)
	for i := 0; err == nil && i < len(addrs); i++ {
		err = b.listenOn(addrs[i], server, line)
	}
	return err
}

// listenAddrs reads an address with a port, or a range of ports.
func (b *Builder) listenAddrs(c *conf.Call, text string) ([]netaddr.Addr, error) {
	written, lastPort := text, uint16(0)
	if strings.Trim(text, "0123456789-") == "" {
		text = "*:" + text
	}
	if dash := strings.LastIndexByte(text, '-'); !strings.HasPrefix(text, "unix:") &&
		strings.Contains(text, ":") && dash > strings.LastIndexByte(text, ':') {
		var ok bool
		lastPort, ok = netaddr.ParsePort(text[dash+1:])
		if ok {
			text = text[:dash]
		}
	}
	if rest, ok := strings.CutPrefix(text, "*"); ok {
		text = "0.0.0.0" + rest
	}
	e, err := netaddr.ParseEndpoint(text)
	if err == nil && lastPort != 0 && lastPort < e.Port {
		err = netaddr.ErrInvalidPort
	}
	if err != nil {
		return nil, c.Errorf(`%v in "%s" of the "listen" directive`, err, written)
	}
	if b.Kind == Stream && e.Port == 0 && !strings.HasPrefix(text, "unix:") {
		return nil, c.Errorf(`no port in "%s" of the "listen" directive`, written)
	}
	e.Port = cmp.Or(e.Port, 80)
	addrs, ok := b.Resolve(e)
	if !ok {
		return nil, c.Errorf(`host not found in "%s" of the "listen" directive`, written).Hint("write an IP address")
	}
	for _, first := range addrs {
		for port := int(e.Port) + 1; port <= int(lastPort); port++ {
			addrs = append(addrs, netaddr.Addr{IP: netip.AddrPortFrom(first.IP.Addr(), uint16(port))})
		}
	}
	return addrs, nil
}

func (b *Builder) parseListenParams(c *conf.Call) (listenLine, error) {
	line := listenLine{at: c.Pos}
	o := &line.options
	params := conf.Params{
		"backlog=":      conf.Into(&o.Backlog, conf.ParseNumber),
		"fastopen=":     conf.Into(&o.FastOpen, conf.ParseNumber),
		"rcvbuf=":       conf.Into(&o.ReceiveBuffer, conf.ParseSize),
		"sndbuf=":       conf.Into(&o.SendBuffer, conf.ParseSize),
		"deferred":      conf.Present(&o.Deferred),
		"reuseport":     conf.Present(&o.ReusePort),
		"multipath":     conf.Present(&o.Multipath),
		"bind":          conf.Present(&line.hasOptions),
		"so_keepalive=": func(value string) bool { return parseKeepAlive(o, value) },
		"ipv6only=": func(value string) bool {
			only, ok := conf.ParseFlag(value)
			o.DualStack = !only
			return ok
		},
	}
	for _, arg := range c.Args[1:] {
		switch {
		case arg == "default_server" || arg == "default":
			line.isDefault = true
		case slices.Contains(b.listenFlags, arg):
			line.flags = append(line.flags, arg)
		default:
			if err := c.Params([]string{arg}, params); err != nil {
				return line, err
			}
			line.hasOptions = true
		}
	}
	if slices.Contains(line.flags, b.datagramFlag) {
		line.network = engine.UDP
		return line, b.refuseTCPParams(c)
	}
	return line, nil
}

func (b *Builder) refuseTCPParams(c *conf.Call) error {
	tcpOnly := append([]string{"backlog", "fastopen", "deferred", "multipath", "so_keepalive"}, b.listenFlags...)
	for _, arg := range c.Args[1:] {
		if name, _, _ := strings.Cut(arg, "="); name != b.datagramFlag && slices.Contains(tcpOnly, name) {
			return c.Errorf(`"listen" directive parameter "%s" is incompatible with "%s"`, name, b.datagramFlag).
				Hint("it is for TCP: remove it, or write a second listen directive")
		}
	}
	return nil
}

func parseKeepAlive(o *engine.SocketOptions, value string) (ok bool) {
	o.KeepAlive, ok = conf.ParseFlag(value)
	if ok {
		return true
	}
	idle, rest, _ := strings.Cut(value, ":")
	interval, count, _ := strings.Cut(rest, ":")
	var valid [3]bool
	o.ProbeAfter, valid[0] = conf.ParseDuration("0" + idle)
	o.ProbeInterval, valid[1] = conf.ParseDuration("0" + interval)
	o.ProbeCount, valid[2] = conf.ParseNumber("0" + count)
	o.KeepAlive = true
	return valid == [3]bool{true, true, true} && idle+interval+count != ""
}

func (b *Builder) listenOn(addr netaddr.Addr, s *Server, line listenLine) error {
	id := engine.SocketID{Network: line.network, Addr: addr}
	a := b.addresses[id]
	if a == nil {
		a = &Address{SocketID: id, Default: s, config: b.Config(), variables: b.Variables(), at: line.at, flags: map[string]bool{}}
		b.addresses[id], b.addressList = a, append(b.addressList, a)
	}
	switch {
	case len(a.Servers) > 0 && a.Servers[len(a.Servers)-1] == s:
		return line.at.Errorf("a duplicate listen %s", addr).Hint("keep one of them in this server")
	case line.hasOptions && a.hasOptions:
		return line.at.Errorf("duplicate listen options for %s", addr).Hint("write socket options in one server only")
	case line.isDefault && a.hasDefault:
		return line.at.Errorf("a duplicate default server for %s", addr).
			Hint("the server at %s is the default already", a.Default.Scope.Pos())
	}
	a.Servers = append(a.Servers, s)
	if line.hasOptions {
		a.options = line.options
		a.hasOptions = true
	}
	if line.isDefault {
		a.Default = s
		a.hasDefault = true
	}
	for _, flag := range line.flags {
		a.flags[flag] = true
	}
	return nil
}

// listenByDefault gives a server without a listen directive nginx's default.
func (b *Builder) listenByDefault(s *Server) error {
	if b.Kind == Stream {
		return s.Scope.Pos().Errorf(`no "listen" is defined for server`).Hint("add a line such as: listen 5432;")
	}
	port := uint16(8000)
	if b.Privileged {
		port = 80
	}
	return b.listenOn(netaddr.Addr{IP: netip.AddrPortFrom(netip.IPv4Unspecified(), port)}, s, listenLine{at: s.Scope.Pos()})
}
