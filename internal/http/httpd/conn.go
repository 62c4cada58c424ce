package httpd

import (
	"time"

	"warmline/internal/list"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/netaddr"
	"warmline/internal/wire/proxyproto"
)

type connState uint8

const (
	opened   connState = iota // nothing received yet
	idle                      // between requests
	reading                   // part of a request's head received
	greeting                  // before HTTP, as in a TLS handshake
	serving
	lingering
	closed
	stateCount
)

// A Conn is a client's connection. Only while serving does it have a task, and
// only with unread input a buffer.
type Conn struct {
	loop.Conn
	Worker *Worker
	// Remote is the peer. A request may see another address, from a trusted proxy.
	Remote netaddr.Addr
	// ID is $connection.
	ID       uint64
	Opened   loop.Instant
	Requests int
	// Proxied is set if a PROXY protocol header named the client.
	Proxied *proxyproto.Header

	acceptor *acceptor
	link     list.Link[Conn]
	timer    loop.Timer
	request  *Request
	http2    *http2Conn
	rarities *rarities
	in       loop.Buffer
	// since is when the request began to arrive, or when lingering must end.
	since loop.Instant
	// sparedUntil is keepalive_min_timeout's end.
	sparedUntil loop.Instant
	scanned     int32
	generation  int32
	state       connState
	greeted     bool
	pipelined   bool
	nagle       bool
}

// rarities are kept apart because most connections have none, and idle ones are many.
type rarities struct {
	local   *netaddr.Addr
	onClose []func()
	// named is the server that a TLS client asked for, until HTTP/2 has taken its settings.
	named *Server
	// lingerTimeout is copied so that the connection does not keep a configuration alive.
	lingerTimeout time.Duration
}

func (c *Conn) rare() *rarities {
	if c.rarities == nil {
		c.rarities = new(rarities)
	}
	return c.rarities
}

// connTimeout is a Conn as the handler of its timer.
type connTimeout Conn

func (c *Conn) begin() {
	w := c.Worker
	c.link.Item, c.generation = c, int32(c.acceptor.socket.config.generation)
	c.timer.Init(w.Loop, (*connTimeout)(c))
	c.sparedUntil = w.After(time.Second) // its request is probably on the way
	c.Patient = true
	w.Stats.states[opened]++
	w.idle.Push(&c.link)
	c.timer.Set(w.After(c.Address().Default.Core.HeaderTimeout))
}

func (c *Conn) listFor(state connState) *list.List[Conn] {
	if state <= idle {
		return &c.Worker.idle
	}
	return &c.Worker.conns
}

func (c *Conn) enter(state connState) {
	states := &c.Worker.Stats.states
	states[c.state]--
	states[state]++
	if from, to := c.listFor(c.state), c.listFor(state); from != to {
		from.Remove(&c.link)
		to.Push(&c.link)
	}
	c.state, c.Patient = state, state <= idle
}

// Local returns the address that the client connected to.
func (c *Conn) Local() netaddr.Addr {
	if bound := c.acceptor.socket.Addr; bound.IsUnix() || !bound.IP.Addr().IsUnspecified() {
		return bound
	}
	rare := c.rare()
	if rare.local == nil {
		rare.local = new(c.LocalAddr())
	}
	return *rare.local
}

// Address returns what the current configuration serves where the client connected.
func (c *Conn) Address() *Address {
	socket := c.acceptor.socket
	if socket.specific != nil {
		if address := socket.specific[c.Local()]; address != nil {
			return address
		}
	}
	return socket.address
}

// OnClose registers a function for when the connection ends.
func (c *Conn) OnClose(f func()) { c.rare().onClose = append(c.rare().onClose, f) }

// OnEvent moves the connection on when its socket is ready.
func (c *Conn) OnEvent() {
	switch c.state {
	case opened, idle, reading:
		if !c.awaitsGreeting() && c.readHead() {
			c.Worker.Go(c)
		}
	case serving:
		if c.request != nil {
			c.request.onClientEvent()
		}
	case lingering:
		c.dropInput()
	}
}

func (t *connTimeout) OnEvent() {
	c := (*Conn)(t)
	if waited := c.state; c.Patient && c.Readable() {
		// Its request has come in time, and stands in the loop's line.
		if c.OnEvent(); c.state != waited {
			return
		}
	}
	switch c.state {
	case reading:
		c.enter(serving)
		c.Worker.Go(loop.JobFunc(func(t *loop.Task) { c.abandonHead(t, StatusRequestTimeout) }))
	case opened:
		c.logf(logging.Info, "client timed out (110: Connection timed out) while waiting for request")
		c.end()
	case idle:
		// A request that has just arrived would be answered with a reset.
		if c.Poll(); c.acceptor.Closed() && c.readHead() {
			c.Worker.Go(c)
		} else if c.state == idle {
			c.end()
		}
	case lingering:
		c.end()
	}
}

// Abort closes the connection now, whatever it is doing.
func (c *Conn) Abort() {
	if c.http2 != nil {
		c.http2.abort()
		return
	}
	if c.state == greeting {
		c.abortGreeting()
		return
	}
	if c.state != serving {
		c.end()
		return
	}
	c.Close()
	c.OnEvent()
}

// end closes the connection, which must have no request.
func (c *Conn) end() {
	if c.state == closed {
		return
	}
	c.Close()
	c.timer.Cancel()
	c.in.Release(c.Worker.Loop)
	c.enter(closed)
	c.Worker.conns.Remove(&c.link)
	if c.rarities != nil {
		for _, f := range c.rarities.onClose {
			f()
		}
	}
	c.acceptor.conns--
	c.acceptor.releaseIfUnused()
}

// linger closes without destroying the response: closing a socket with unread
// input sends a reset, which makes the client drop what it has not read yet.
func (c *Conn) linger(core *Core) {
	c.in.Release(c.Worker.Loop)
	if c.CloseWrite() != nil {
		c.end()
		return
	}
	c.enter(lingering)
	c.since, c.rare().lingerTimeout = c.Worker.After(core.LingeringTime), core.LingeringTimeout
	c.dropInput()
}

func (c *Conn) dropInput() {
	const readsPerTurn = 64
	l := c.Worker.Loop
	var scratch loop.Buffer
	defer scratch.Release(l)
	c.timer.Set(min(c.since, l.After(c.rare().lingerTimeout)))
	for range readsPerTurn {
		if _, err := c.ReadSocket(scratch.Room(l, 32<<10)); err == loop.ErrAgain {
			return
		} else if err != nil {
			c.end()
			return
		}
	}
	l.Post(c.OnEvent)
}

func (c *Conn) logf(level logging.Level, format string, args ...any) {
	if log := c.Address().Default.ErrorLog; log.Wants(level) {
		log.Printf(level, "*%d "+format+", client: %s, server: %s",
			append(append([]any{c.ID}, args...), c.Remote.AppendHost(nil), c.acceptor.socket.Addr)...)
	}
}

// CloseIfIdle closes a connection that is between requests.
func (c *Conn) CloseIfIdle() {
	if c.state == idle {
		c.Abort()
	}
}
