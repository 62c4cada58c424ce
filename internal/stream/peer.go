package stream

import (
	"encoding/binary"
	"slices"
	"time"

	"warmline/internal/loop"
	"warmline/internal/upstream/balance"
)

const (
	// mostQueued is how many bytes of datagrams may wait, after the first, while a session looks for its backend.
	mostQueued = 16 << 10
	// lastReplies is how long a session still passes replies on once its client's datagrams go elsewhere.
	lastReplies = 2 * time.Second
)

// A peer is the client of a UDP session: its place in the receiver's table, and its datagrams until there is a backend.
type peer struct {
	s        *Session
	receiver *receiver
	route    loop.Route
	// relay is nil until the session has a backend.
	relay *datagramRelay
	// queue has each datagram after its length.
	queue loop.Buffer
	// requests counts the datagrams that were taken.
	requests int
	// retiresAt ends a session that a reload or a shutdown has left behind.
	retiresAt loop.Instant
}

const lengthSize = 4

func (p *peer) receive(datagram []byte) {
	s := p.s
	switch {
	case p.relay != nil && p.relay.upload.paused(s.Loop.Now()):
		return
	case p.relay == nil && p.requests > 0 && p.queue.Len()+lengthSize+len(datagram) > mostQueued:
		return
	}
	p.requests++
	s.countReceived(len(datagram))
	if proxy := s.Server.proxy; proxy == nil || p.requests == proxy.requests {
		p.detach()
	}
	if p.relay != nil {
		p.relay.receive(datagram)
		return
	}
	record := binary.BigEndian.AppendUint32(p.queue.Begin(s.Loop, lengthSize+len(datagram)), uint32(len(datagram)))
	p.queue.End(s.Loop, append(record, datagram...))
}

// takeQueued returns the oldest datagram, which is valid until the queue is released.
func (p *peer) takeQueued() []byte {
	record := p.queue.Bytes()
	end := lengthSize + int(binary.BigEndian.Uint32(record))
	p.queue.Consume(end)
	return record[lengthSize:end]
}

func (p *peer) send(datagram []byte) error { return loop.SendBack(p.receiver.fd, datagram, &p.route) }

// detach lets the client's next datagram begin a new session.
func (p *peer) detach() {
	if p.receiver.peers[p.route] == p {
		delete(p.receiver.peers, p.route)
	}
}

func (p *peer) release() {
	p.queue.Release(p.s.Loop)
	p.receiver.release()
}

// review follows a reload. A client that never pauses would otherwise stay for good with a backend that was removed.
func (p *peer) review() {
	s := p.s
	if s.status != 0 || p.retiresAt != loop.Never {
		return
	}
	if !s.Client.ListenerClosed() && p.keepsBackend(s.Client.Service().(*service).defaultServer().proxy) {
		return
	}
	p.detach()
	p.retiresAt = s.Loop.After(lastReplies)
	if p.relay != nil {
		p.relay.OnEvent()
	}
}

// keepsBackend tells whether a newer proxy_pass could have chosen the session's server.
func (p *peer) keepsBackend(next *proxy) bool {
	current, server := p.s.Server.proxy, p.s.attempts.Server()
	switch {
	case next == nil || current == nil || server == nil:
		return false
	case next.block == nil:
		return next.address.Source == current.address.Source
	}
	return slices.ContainsFunc(next.block.Members(), func(m *balance.Member) bool { return m.Addr == server.Addr && !m.Down })
}
