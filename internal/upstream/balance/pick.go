package balance

import (
	"net/netip"

	"warmline/internal/loop"
)

// A Balancer chooses among the primary servers of a group, or among its backups.
type Balancer interface {
	// Choose returns a member that Pick.eligible accepts, or nil.
	Choose(p *Pick) *Member
}

// A Method builds a balancer. It is given the round robin over the same servers, to fall back on.
type Method func(*Rotation) Balancer

// A Pick is one request's way through a group.
type Pick struct {
	// Key is the value of the hash directive, and Client the address for ip_hash.
	Key    string
	Client netip.Addr
	// Route, if set, is that of the servers to which sticky has bound the request.
	Route string
	// Preferred, if set, is tried first.
	Preferred *Peer
	// Tries is how many more servers may be tried.
	Tries int

	group      *Group
	memberList *memberList
	now        loop.Instant
	tried      []uint64
	// hash and rehashes carry a hashing balancer on from one try to the next.
	hash     uint32
	rehashes int
	// ignoresSlowStart ignores slow_start, when there is no one else.
	ignoresSlowStart bool
}

// Begin starts a request's choices.
func (p *Pick) Begin(g *Group) {
	*p = Pick{group: g, tried: p.tried[:0]}
	p.loadMembers()
}

func (p *Pick) loadMembers() {
	if r := p.group.memberList.Load(); r != p.memberList {
		p.memberList = r
		p.Tries = r.tries
		p.tried = p.tried[:0]
		for range len(r.members)/64 + 1 {
			p.tried = append(p.tried, 0)
		}
	}
}

// Reset lets go of the group.
func (p *Pick) Reset() { *p = Pick{tried: p.tried[:0]} }

// eligible tells whether a member is available and has not been tried.
func (p *Pick) eligible(m *Member) bool {
	return !m.Draining && p.mayReturnTo(m) && (p.ignoresSlowStart || !m.holdsBack(p.now))
}

// mayReturnTo is eligible for a server that the client has a session on.
func (p *Pick) mayReturnTo(m *Member) bool {
	return p.tried[m.index/64]&(1<<(m.index%64)) == 0 && m.available(p.now)
}

// Next returns the server to try, or nil. The caller ends with [Member.Release].
func (p *Pick) Next(now loop.Instant) *Member {
	p.now = now
	for {
		m := p.choose()
		if m == nil {
			return nil
		}
		if m.claim(now) {
			p.tried[m.index/64] |= 1 << (m.index % 64)
			if !m.Draining {
				p.Tries--
			}
			return m
		}
	}
}

func (p *Pick) choose() *Member {
	if peer := p.Preferred; peer != nil {
		p.Preferred = nil
		for _, m := range p.memberList.members {
			if m.Peer == peer && p.mayReturnTo(m) {
				return m
			}
		}
	}
	for i := range p.memberList.tiers {
		tier := &p.memberList.tiers[i]
		if p.Route != "" {
			for _, m := range tier.byRoute[p.Route] {
				if p.mayReturnTo(m) {
					return m
				}
			}
		}
		for _, p.ignoresSlowStart = range [2]bool{false, true} {
			if m := tier.Choose(p); m != nil {
				return m
			}
		}
	}
	return nil
}
