package site

import (
	"cmp"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"warmline/internal/conf"
	"warmline/internal/tools/compare/probe"
)

// A HostPort is an address as it is written.
type HostPort struct {
	Host string
	Port uint16
}

// SplitAddress reads "host" or "host:port".
func SplitAddress(text string, defaultPort uint16) HostPort {
	host, portText, err := net.SplitHostPort(text)
	if err != nil {
		return HostPort{strings.Trim(text, "[]"), defaultPort}
	}
	port, _ := strconv.ParseUint(portText, 10, 16)
	return HostPort{host, uint16(port)}
}

type listen struct {
	probe.Endpoint
	isDefault, datagrams, http2 bool
}

func listensOf(server *conf.Node) (all []listen) {
	written := false
	for n := range Directives(server, "listen") {
		written = true
		if len(n.Args) == 0 {
			continue
		}
		has := func(word string) bool { return slices.Contains(n.Args[1:], word) }
		l := listen{isDefault: has("default_server") || has("default"), datagrams: has("quic") || has("udp"), http2: has("http2")}
		l.Endpoint = endpointAt(n.Args[0])
		l.TLS = has("ssl")
		l.ProxyProtocol = has("proxy_protocol")
		if l.Socket != "" || l.Addr.IsValid() {
			all = append(all, l)
		}
		if has("ipv6only=off") && l.Addr.Addr().IsUnspecified() {
			l.Addr = netip.AddrPortFrom(netip.IPv4Unspecified(), l.Addr.Port())
			all = append(all, l)
		}
	}
	switch {
	case written:
		return all
	case os.Geteuid() == 0:
		return []listen{{Endpoint: endpointAt("80")}}
	}
	return []listen{{Endpoint: endpointAt("8000")}}
}

// endpointAt asks no name server. A name other than localhost gives no endpoint, and its server is not reached.
func endpointAt(text string) probe.Endpoint {
	if socket, ok := strings.CutPrefix(text, "unix:"); ok {
		return probe.Endpoint{Socket: socket}
	}
	if _, isPort := conf.ParseNumber(text); isPort {
		text = "*:" + text
	}
	written := SplitAddress(text, 80)
	addr, _ := netip.ParseAddr(cmp.Or(map[string]string{"*": "0.0.0.0", "localhost": "127.0.0.1"}[written.Host], written.Host))
	return probe.Endpoint{Addr: netip.AddrPortFrom(addr, written.Port)}
}

// A port is the servers on one address. What one of them says of it holds for all.
type port struct {
	listen
	fallback *Server
	// names has the exact names and the wildcards; patterns has the servers with the rest.
	names    map[string]*Server
	patterns []*Server
}

func bare(e probe.Endpoint) probe.Endpoint { return probe.Endpoint{Socket: e.Socket, Addr: e.Addr} }

func (c *Config) addListen(s *Server, l listen) {
	key := bare(l.Endpoint)
	p := c.ports[key]
	if p == nil {
		p = &port{listen: l, fallback: s, names: map[string]*Server{}}
		c.ports[key] = p
	}
	p.TLS = p.TLS || l.TLS
	p.ProxyProtocol = p.ProxyProtocol || l.ProxyProtocol
	p.http2 = p.http2 || l.http2
	if l.isDefault {
		p.fallback = s
	}
	s.Endpoints = append(s.Endpoints, key)
	for _, name := range s.Names {
		name = strings.ToLower(name)
		switch {
		case strings.HasPrefix(name, "~"):
			p.patterns = append(p.patterns, s)
		case strings.HasPrefix(name, "."):
			p.names[name[1:]] = cmp.Or(p.names[name[1:]], s)
			p.names["*"+name] = cmp.Or(p.names["*"+name], s)
		default:
			p.names[name] = cmp.Or(p.names[name], s)
		}
	}
}

// Spoken completes one of a server's endpoints with how it is spoken to.
func (c *Config) Spoken(e probe.Endpoint) probe.Endpoint { return c.ports[bare(e)].Endpoint }

// OffersHTTP2 tells whether a server is set to speak that on an endpoint.
func (c *Config) OffersHTTP2(s *Server, e probe.Endpoint) bool {
	on := slices.ContainsFunc(s.Inherited("http2"), func(n *conf.Node) bool { return n.Args[0] == "on" })
	return on || c.ports[bare(e)].http2
}

// ServerFor returns the server that a name selects on an endpoint, and whether it is one of its names.
func (c *Config) ServerFor(e probe.Endpoint, host string) (s *Server, named bool) {
	p := c.ports[bare(e)]
	if p == nil {
		return nil, false
	}
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	s = p.names[host]
	for i := 0; s == nil && i < len(host); i++ {
		if host[i] == '.' {
			s = p.names["*"+host[i:]]
		}
	}
	for i := len(host) - 1; s == nil && i >= 0; i-- {
		if host[i] == '.' {
			s = p.names[host[:i+1]+"*"]
		}
	}
	for i := 0; s == nil && i < len(p.patterns); i++ {
		if slices.ContainsFunc(p.patterns[i].Names, func(name string) bool { return strings.HasPrefix(name, "~") && Matches(c.Compile(name), host) }) {
			s = p.patterns[i]
		}
	}
	return cmp.Or(s, p.fallback), s != nil
}

// Endpoints lists where the HTTP servers listen, in the order written.
func (c *Config) Endpoints() (all []probe.Endpoint) {
	seen := map[probe.Endpoint]bool{}
	for _, s := range c.Servers {
		for _, e := range s.Endpoints {
			if !seen[e] {
				seen[e] = true
				all = append(all, c.Spoken(e))
			}
		}
	}
	return all
}
