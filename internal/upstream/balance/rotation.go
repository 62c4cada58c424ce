package balance

import (
	"slices"
	"sync/atomic"
)

// longestRotation bounds the schedule; weights that add up to more are scaled down.
const longestRotation = 1 << 16

// A Rotation is smooth weighted round robin. The order is worked out once, so
// that all loops share it through one counter, without a lock.
type Rotation struct {
	Members []*Member
	// TotalWeight includes the servers that are down, so that hashes do not move.
	TotalWeight int

	schedule []*Member
	turn     *atomic.Uint64
}

// A weightClass is the servers with one weight, which simply take turns.
type weightClass struct {
	members []*Member
	weight  int
	next    int
	credit  int // of the member that is next
}

func newRotation(members []*Member, turn *atomic.Uint64) *Rotation {
	r := &Rotation{Members: members, turn: turn}
	divisor := 0
	for _, m := range members {
		r.TotalWeight += m.Weight
		for n := m.Weight; n != 0; {
			divisor, n = n, divisor%n
		}
	}
	divisor = max(divisor, (r.TotalWeight+longestRotation-1)/longestRotation)
	var classes []*weightClass
	total := 0
	for _, m := range members {
		if m.Down {
			continue
		}
		weight := max(m.Weight/divisor, 1)
		i := slices.IndexFunc(classes, func(c *weightClass) bool { return c.weight == weight })
		if i < 0 {
			i = len(classes)
			classes = append(classes, &weightClass{weight: weight})
		}
		classes[i].members = append(classes[i].members, m)
		total += weight
	}
	for range total {
		r.schedule = append(r.schedule, nextInTurn(classes, total))
	}
	return r
}

// nextInTurn adds each server's weight to its credit, picks the one with the most, and takes the total from that.
func nextInTurn(classes []*weightClass, total int) *Member {
	var best *weightClass
	for _, c := range classes {
		c.credit += c.weight
		if best == nil || c.credit > best.credit ||
			c.credit == best.credit && c.members[c.next].index < best.members[best.next].index {
			best = c
		}
	}
	m := best.members[best.next]
	best.next++
	if best.next == len(best.members) {
		best.next = 0
		best.credit -= total
	}
	return m
}

// Choose implements [Balancer].
func (r *Rotation) Choose(p *Pick) *Member { return r.chooseAmong(p, nil) }

// chooseAmong returns the next eligible member that accept, unless nil, accepts too.
func (r *Rotation) chooseAmong(p *Pick, accept func(*Member) bool) *Member {
	n := uint64(len(r.schedule))
	if n == 0 {
		return nil
	}
	start := uint64(0)
	if n > 1 {
		start = r.turn.Add(1) - 1
	}
	for skipped := range n {
		if m := r.schedule[(start+skipped)%n]; (accept == nil || accept(m)) && p.eligible(m) {
			if skipped > 0 {
				r.turn.Add(skipped) // or the next server would get its neighbour's share too
			}
			return m
		}
	}
	return nil
}

// byWeight returns the member that a number from 0 to TotalWeight falls on.
func (r *Rotation) byWeight(n int) *Member {
	if r.TotalWeight == len(r.Members) {
		return r.Members[n]
	}
	i := 0
	for ; n >= r.Members[i].Weight; i++ {
		n -= r.Members[i].Weight
	}
	return r.Members[i]
}
