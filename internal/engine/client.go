package engine

import (
	"time"

	"warmline/internal/list"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/netaddr"
	"warmline/internal/wire/proxyproto"
)

// A ClientState is what a client's connection is doing.
type ClientState uint8

// The states. In the first two a client may be closed to make room for others.
const (
	// Silent has sent nothing yet.
	Silent ClientState = iota
	// Idle is between requests.
	Idle
	// Reading has sent part of a request's header.
	Reading
	// Greeting is before the protocol itself, as in a TLS handshake.
	Greeting
	// Serving has a request in progress.
	Serving
	// Streaming is a session of the stream block.
	Streaming
	// Lingering is read from and ignored, so that closing it does not destroy its response.
	Lingering
	ended
	stateCount
)

// An Owner is a protocol's state for one client. It embeds the [Client].
type Owner interface {
	// OnEvent is called when the socket is ready.
	loop.Handler
	// OnAccept is called first.
	OnAccept()
	// OnAbort must close the socket now, and call [Client.End] once its work has stopped.
	OnAbort()
	// OnReload tells that a newer configuration has started, or that the worker is stopping.
	OnReload()

	// Embedded comes with the embedded Client, and returns it.
	Embedded() *Client
}

// A Client is a client's connection, whatever it speaks. It belongs to one
// loop. It refers to a configuration only through its listener, which it
// follows from one reload to the next.
type Client struct {
	loop.Conn
	Shard *Shard
	// Remote is the peer. A session may see another address, from a trusted proxy.
	Remote netaddr.Addr
	// ID is $connection.
	ID     uint64
	Opened loop.Instant
	// Requests counts the requests begun on the connection.
	Requests int
	// Proxied is set if a PROXY protocol header named the client.
	Proxied *proxyproto.Header
	// Timer is the owner's. For an Idle client it is brought forward when its listener closes.
	Timer loop.Timer
	// SparedUntil is how long the client is safe from being closed for being idle.
	SparedUntil loop.Instant

	owner    Owner
	acceptor *acceptor
	link     list.Link[Client]
	extras   *clientExtras
	// generation is that of the configuration on which its latest work began.
	generation int32
	state      ClientState
	// newcomer tells that it has not been served yet.
	newcomer bool
}

// clientExtras are kept apart because most clients have none, and idle ones are many.
type clientExtras struct {
	local   *netaddr.Addr
	onClose []func()
	// passes counts the services that have handed the connection on.
	passes int
}

// Embedded implements [Owner].
func (c *Client) Embedded() *Client { return c }

func (c *Client) needExtras() *clientExtras {
	if c.extras == nil {
		c.extras = new(clientExtras)
	}
	return c.extras
}

func (c *Client) begin() {
	c.link.Item = c
	c.BeginWork()
	c.SparedUntil = c.Shard.After(time.Second) // its request is probably on the way
	c.BeginsWork = true
	c.newcomer = true
	c.Shard.admission.newcomers.add(c.Opened)
	c.Shard.Clients++
	c.Shard.Stats.states[Silent]++
	c.Shard.idle.Push(&c.link)
	c.owner.OnAccept()
}

// BeginWork notes that what the client does from now on runs on the current configuration.
// worker_shutdown_timeout closes only the clients whose work began on an earlier one.
func (c *Client) BeginWork() { c.generation = int32(c.Config().generation) }

// State returns what the connection is doing.
func (c *Client) State() ClientState { return c.state }

// Enter changes the state.
func (c *Client) Enter(state ClientState) {
	states := &c.Shard.Stats.states
	states[c.state]--
	states[state]++
	if from, to := c.Shard.listFor(c.state), c.Shard.listFor(state); from != to {
		from.Remove(&c.link)
		to.Push(&c.link)
	}
	c.state = state
	c.BeginsWork = state <= Idle
	if c.newcomer && state >= Serving {
		c.newcomer = false
		c.Shard.admission.newcomers.remove(c.Opened)
	}
	if c.Shard.admission.held > 0 && (state == Idle || state == ended) {
		c.Shard.noteRoom()
	}
}

// Local returns the address that the client connected to.
func (c *Client) Local() netaddr.Addr {
	bound := c.acceptor.socket.Addr
	if bound.IsUnix() || !bound.IP.Addr().IsUnspecified() || c.Network() == UDP && (c.extras == nil || c.extras.local == nil) {
		return bound
	}
	extras := c.needExtras()
	if extras.local == nil {
		extras.local = new(c.LocalAddr())
	}
	return *extras.local
}

// Config returns the configuration that the client's next work would run on.
func (c *Client) Config() *Config { return c.acceptor.socket.config }

// Service returns what that configuration serves where the client connected.
func (c *Client) Service() Service {
	socket := c.acceptor.socket
	if socket.Specific != nil {
		if service := socket.Specific[c.Local()]; service != nil {
			return service
		}
	}
	return socket.Service
}

// Secure tells that the connection has TLS.
func (c *Client) Secure() bool { return c.Layer != nil }

// ListenerClosed tells that the server no longer listens where the client connected, so it must not be kept.
func (c *Client) ListenerClosed() bool { return c.acceptor.closed() }

// OnClose registers a function for when the connection ends.
func (c *Client) OnClose(f func()) {
	extras := c.needExtras()
	extras.onClose = append(extras.onClose, f)
}

// HasOnClose tells that [Client.OnClose] has been called.
func (c *Client) HasOnClose() bool { return c.extras != nil && len(c.extras.onClose) > 0 }

// Abort closes the connection now, whatever it is doing.
func (c *Client) Abort() {
	if c.state != Greeting {
		c.owner.OnAbort()
	} else if greeter := c.Handler; greeter != nil {
		c.Close()
		greeter.OnEvent() // it fails, and ends the client
	}
}

// CloseIfIdle closes a connection that is between requests.
func (c *Client) CloseIfIdle() {
	if c.state == Idle {
		c.Abort()
	}
}

// End closes the connection, on which nothing may run any more. Ending it again does nothing.
func (c *Client) End() {
	if c.state == ended {
		return
	}
	c.Close()
	c.Timer.Cancel()
	c.Enter(ended)
	c.Shard.busy.Remove(&c.link)
	c.Shard.Clients--
	if c.Network() == UDP {
		c.Shard.admission.socketless--
	}
	if c.extras != nil {
		for _, f := range c.extras.onClose {
			f()
		}
	}
	c.acceptor.clients--
	c.acceptor.releaseIfUnused()
}

// Logf writes to the error log about the connection itself, outside any request.
func (c *Client) Logf(level logging.Level, format string, args ...any) {
	if log := c.Service().ErrorLog(); log.Wants(level) {
		log.Printf(level, "*%d "+format+", client: %s, server: %s",
			append(append([]any{c.ID}, args...), c.Remote.AppendHost(nil), c.acceptor.socket.Addr)...)
	}
}

// NoClient returns a client without a socket or addresses, for work that the
// server does by itself. It returns nil if the loop does not serve the configuration.
func (s *Shard) NoClient(config *Config) *Client {
	if s.config != config || s.draining {
		return nil
	}
	return &Client{Shard: s, acceptor: &acceptor{socket: &Socket{config: config}}, Opened: s.Now()}
}
