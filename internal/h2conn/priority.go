package h2conn

import (
	"cmp"
	"slices"
	"time"

	"warmline/internal/loop"
	"warmline/internal/wire/http2"
)

const (
	prioritySize  = 5
	defaultWeight = 15
	// mostPriorities bounds the tree. Streams beyond it have the default priority.
	mostPriorities = 256
	// starvation is how long a stream gives way to more urgent ones.
	starvation = time.Second
)

// priorities is the client's tree of dependencies, by ID. It matters only while streams wait to send.
type priorities struct {
	nodes  []node
	ranked bool
}

type node struct {
	id, parent uint32
	weight     uint8
	// depth is 1 below the root, and 0 until it is worked out.
	depth uint16
}

func (p *priorities) index(id uint32) (int, bool) {
	return slices.BinarySearchFunc(p.nodes, id, func(n node, id uint32) int { return cmp.Compare(n.id, id) })
}

func (p *priorities) find(id uint32) *node {
	if i, ok := p.index(id); ok {
		return &p.nodes[i]
	}
	return nil
}

func (p *priorities) ensure(id uint32) {
	if i, ok := p.index(id); !ok && len(p.nodes) < mostPriorities {
		p.nodes = slices.Insert(p.nodes, i, node{id: id, weight: defaultWeight})
	}
}

func (s *Session) prioritize(id uint32, payload []byte) error {
	parent, exclusive, p := http2.Uint31(payload), payload[0]&0x80 != 0, &s.priorities
	if parent == id {
		return http2.Violatef(http2.ProtocolError, "%v frame for stream %d with incorrect dependency", s.frame.Type, id)
	}
	if !s.Server || id <= s.lastID && s.find(id) == nil {
		return nil
	}
	if s.find(parent) != nil {
		p.ensure(parent)
	}
	p.ensure(id)
	if p.find(id) != nil {
		p.move(id, parent, payload[4], exclusive)
	}
	return nil
}

// move follows section 5.3.3 of RFC 7540.
func (p *priorities) move(id, parent uint32, weight uint8, exclusive bool) {
	n, above := p.find(id), p.find(parent)
	if above == nil && parent != 0 {
		parent = 0
		exclusive = false
	}
	for ancestor := above; ancestor != nil; ancestor = p.find(ancestor.parent) {
		if ancestor.parent == id {
			above.parent = n.parent
			break
		}
	}
	if exclusive {
		p.reparent(parent, id)
	}
	n.parent = parent
	n.weight = weight
	p.ranked = false
}

func (p *priorities) reparent(from, to uint32) {
	for i := range p.nodes {
		if p.nodes[i].parent == from {
			p.nodes[i].parent = to
		}
	}
}

func (p *priorities) remove(id uint32) {
	if i, ok := p.index(id); ok {
		p.reparent(id, p.nodes[i].parent)
		p.nodes = slices.Delete(p.nodes, i, i+1)
		p.ranked = false
	}
}

// rank is lower for a stream that should send first.
func (p *priorities) rank(id uint32) int {
	if !p.ranked {
		for i := range p.nodes {
			p.nodes[i].depth = 0
		}
		p.ranked = true
	}
	if n := p.find(id); n != nil {
		return int(p.depth(n))<<8 - int(n.weight)
	}
	return 1<<8 - defaultWeight
}

func (p *priorities) depth(n *node) uint16 {
	if n == nil {
		return 0
	}
	if n.depth == 0 {
		n.depth = 1 + p.depth(p.find(n.parent))
	}
	return n.depth
}

// wait queues the stream for the connection's window, or for room.
func (st *Stream) wait() {
	if s := st.session; st.waitingSince == loop.Never {
		st.waitingSince = s.socket.Loop.Now()
		s.waiting = append(s.waiting, st)
	}
}

// serveWaiting lets streams go on, the most urgent first and equals in turn. It tells whether any did.
func (s *Session) serveWaiting() bool {
	if len(s.waiting) == 0 || s.sendWindow <= 0 || !s.hasRoom() {
		return false
	}
	if len(s.priorities.nodes) > 0 {
		starved := s.socket.Loop.Now() - starvation
		slices.SortStableFunc(s.waiting, func(a, b *Stream) int {
			return cmp.Or(cmp.Compare(min(a.waitingSince, starved), min(b.waitingSince, starved)),
				cmp.Compare(s.priorities.rank(a.ID), s.priorities.rank(b.ID)))
		})
	}
	served := 0
	for n := len(s.waiting); served < n && s.sendWindow > 0 && s.hasRoom(); served++ {
		st := s.waiting[served]
		st.waitingSince = loop.Never
		st.handler.OnEvent()
	}
	s.waiting = slices.Delete(s.waiting, 0, served)
	return true
}
