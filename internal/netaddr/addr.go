// Package netaddr holds socket addresses and reads nginx's ways of writing them.
package netaddr

import (
	"errors"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// An Addr is an IP address and port, or a Unix socket. It is comparable.
type Addr struct {
	IP netip.AddrPort
	// Path names a Unix socket. It is empty for an unnamed one, such as a client's.
	Path string
}

// IsUnix tells a Unix socket from an IP one.
func (a Addr) IsUnix() bool { return !a.IP.Addr().IsValid() }

func (a Addr) String() string {
	if a.IsUnix() {
		return "unix:" + a.Path
	}
	return a.IP.String()
}

// AppendHost appends the address without its port.
func (a Addr) AppendHost(dst []byte) []byte {
	if a.IsUnix() {
		return append(append(dst, "unix:"...), a.Path...)
	}
	return a.IP.Addr().AppendTo(dst)
}

// Family returns the socket's address family.
func (a Addr) Family() int {
	switch {
	case a.IsUnix():
		return unix.AF_UNIX
	case a.IP.Addr().Is4():
		return unix.AF_INET
	}
	return unix.AF_INET6
}

// Sockaddr converts the address for system calls.
func (a Addr) Sockaddr() unix.Sockaddr {
	switch a.Family() {
	case unix.AF_UNIX:
		return &unix.SockaddrUnix{Name: a.Path}
	case unix.AF_INET:
		return &unix.SockaddrInet4{Addr: a.IP.Addr().As4(), Port: int(a.IP.Port())}
	}
	return &unix.SockaddrInet6{Addr: a.IP.Addr().As16(), Port: int(a.IP.Port())}
}

// An Endpoint is an address as written, perhaps with a name still to resolve.
type Endpoint struct {
	// Host is a name or an IP address, without brackets. It is empty for a Unix socket.
	Host string
	// Port is 0 if none was written.
	Port uint16
	Path string
}

// Errors of [ParseEndpoint], in nginx's words.
var (
	ErrNoHost      = errors.New("no host")
	ErrInvalidHost = errors.New("invalid host")
	ErrInvalidPort = errors.New("invalid port")
	ErrInvalidIPv6 = errors.New("invalid IPv6 address")
	ErrNoPath      = errors.New("no path in the unix domain socket")
	ErrLongPath    = errors.New("too long path in the unix domain socket")
)

const longestSocketPath = 107

// ParseEndpoint reads "host", "host:port", "[ipv6]:port" or "unix:path".
func ParseEndpoint(s string) (Endpoint, error) {
	if len(s) >= len("unix:") && strings.EqualFold(s[:len("unix:")], "unix:") {
		path := s[len("unix:"):]
		switch {
		case path == "":
			return Endpoint{}, ErrNoPath
		case len(path) > longestSocketPath:
			return Endpoint{}, ErrLongPath
		}
		return Endpoint{Path: path}, nil
	}
	host, port, hasPort := strings.Cut(s, ":")
	if strings.HasPrefix(s, "[") {
		literal, rest, closed := strings.Cut(s[1:], "]")
		port, hasPort = strings.CutPrefix(rest, ":")
		if !closed || !hasPort && rest != "" {
			return Endpoint{}, ErrInvalidHost
		}
		if ip, ok := ParseIP(literal); !ok || ip.Is4() {
			return Endpoint{}, ErrInvalidIPv6
		}
		host = literal
	}
	e := Endpoint{Host: host}
	switch {
	case host == "":
		return e, ErrNoHost
	case strings.ContainsFunc(host, func(r rune) bool { return r <= ' ' || r == '/' || r == '?' || r == 0x7f }):
		return e, ErrInvalidHost
	case hasPort:
		var ok bool
		e.Port, ok = ParsePort(port)
		if !ok {
			return e, ErrInvalidPort
		}
	}
	return e, nil
}

// ParsePort reads a port from 1 to 65535.
func ParsePort(s string) (uint16, bool) {
	n, err := strconv.ParseUint(s, 10, 16)
	return uint16(n), err == nil && n > 0
}

// Literal returns the address of an endpoint that needs no resolving.
func (e Endpoint) Literal() (Addr, bool) {
	if e.Path != "" {
		return Addr{Path: e.Path}, true
	}
	ip, ok := ParseIP(e.Host)
	return Addr{IP: netip.AddrPortFrom(ip, e.Port)}, ok
}

// ParseIP reads an IP address without a zone. Refusing a name costs no allocation.
func ParseIP(s string) (netip.Addr, bool) {
	colon := strings.LastIndexByte(s, ':')
	if colon < 0 {
		return parseIPv4(s)
	}
	if tail, ok := parseIPv4(s[colon+1:]); ok {
		s = string(tail.AppendTo(append(make([]byte, 0, 64), s[:colon+1]...)))
	}
	ip, err := netip.ParseAddr(s)
	if err != nil || ip.Zone() != "" {
		return netip.Addr{}, false
	}
	return ip, true
}

// parseIPv4 reads four decimal numbers. As in nginx, and unlike in netip, one may have leading zeros, or be left out for 0.
func parseIPv4(s string) (netip.Addr, bool) {
	var octets [4]byte
	at := 0
	for i := range len(s) {
		if s[i] == '.' && at < len(octets)-1 {
			at++
			continue
		}
		digit := s[i] - '0'
		octet := int(octets[at])*10 + int(digit)
		if digit > 9 || octet > 255 {
			return netip.Addr{}, false
		}
		octets[at] = byte(octet)
	}
	if at != len(octets)-1 {
		return netip.Addr{}, false
	}
	return netip.AddrFrom4(octets), true
}

// ParseIPPort reads an IP address with an optional port.
func ParseIPPort(s string) (netip.AddrPort, bool) {
	if strings.HasPrefix(s, "[") || strings.Count(s, ":") == 1 {
		e, err := ParseEndpoint(s)
		addr, ok := e.Literal()
		return addr.IP, err == nil && ok && !addr.IsUnix()
	}
	ip, ok := ParseIP(s)
	return netip.AddrPortFrom(ip, 0), ok
}

func (e Endpoint) String() string {
	if e.Path != "" {
		return "unix:" + e.Path
	}
	return net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port)))
}
