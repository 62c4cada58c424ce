package engine

import (
	"net/netip"
	"time"

	"warmline/internal/conf"
	"warmline/internal/logging"
	"warmline/internal/netaddr"
)

// A Network is the kind of a listening socket.
type Network uint8

// The networks. Either may have a Unix address.
const (
	TCP Network = iota
	UDP
)

// A SocketID tells listening sockets apart, in one configuration and across reloads and upgrades.
type SocketID struct {
	Network Network
	Addr    netaddr.Addr
}

// Wildcard returns the socket that has the same port on all IP addresses of the family.
func (id SocketID) Wildcard() SocketID {
	everywhere := netip.IPv4Unspecified()
	if id.Addr.IP.Addr().Is6() {
		everywhere = netip.IPv6Unspecified()
	}
	id.Addr = netaddr.Addr{IP: netip.AddrPortFrom(everywhere, id.Addr.IP.Port())}
	return id
}

// A Socket is a listening socket.
type Socket struct {
	SocketID
	Options SocketOptions
	// Pos is the listen directive, for errors.
	Pos conf.Pos
	// Block is "http" or "stream". Clients follow a socket to the next configuration only if this stays the same.
	Block string
	// Service is a [DatagramService] if the network is UDP.
	Service Service
	// Specific has the services of the addresses that a socket on a wildcard address also receives.
	Specific map[netaddr.Addr]Service

	config *Config
}

// SocketOptions are the parameters of listen that the supervisor applies. Zero means the system's default.
type SocketOptions struct {
	Backlog, FastOpen         int
	ReceiveBuffer, SendBuffer int64
	Deferred, ReusePort       bool
	DualStack, Multipath      bool
	KeepAlive                 bool
	ProbeAfter, ProbeInterval time.Duration
	ProbeCount                int
}

// A Service is what a listener hands its clients to: a protocol, with its settings for one address.
type Service interface {
	// NewOwner returns the protocol's state for one more client.
	NewOwner() Owner
	// ErrorLog takes the messages about a client that has not chosen a server yet.
	ErrorLog() logging.ErrorLog
}

// AddSocket adds a socket to the configuration.
func (b *Builder) AddSocket(s *Socket) error {
	if b.listening == nil {
		b.listening = map[SocketID]*Socket{}
	}
	if other := b.listening[s.SocketID]; other != nil {
		return s.Pos.Errorf(`"%s" and "%s" cannot both listen on %s`, other.Block, s.Block, s.Addr).
			Hint("the other listen directive is at %s; give one of them another port", other.Pos)
	}
	b.listening[s.SocketID] = s
	s.config = b.config
	b.config.Sockets = append(b.config.Sockets, s)
	return nil
}
