package balance

import "math/rand/v2"

type leastConn struct{ *Rotation }

// LeastConn chooses the server with the fewest requests for its weight. Ties go round robin.
func LeastConn(r *Rotation) Balancer { return leastConn{r} }

func (b leastConn) Choose(p *Pick) *Member {
	var best *Member
	fewest, tied := 0, false
	for _, m := range b.Members {
		if !p.eligible(m) {
			continue
		}
		if active := m.Active(); best == nil || active*best.Weight < fewest*m.Weight {
			best = m
			fewest = active
			tied = false
		} else if active*best.Weight == fewest*m.Weight {
			tied = true
		}
	}
	if tied {
		if m := b.chooseAmong(p, func(m *Member) bool { return m.Active()*best.Weight <= fewest*m.Weight }); m != nil {
			return m
		}
	}
	return best
}

// mostDraws is how often a hash or a random draw may miss before round robin takes over.
const mostDraws = 20

type random struct {
	*Rotation
	two, byTime bool
}

// Random chooses a server at random, by weight.
func Random(r *Rotation) Balancer { return random{Rotation: r} }

// RandomTwo draws two servers and chooses the less busy.
func RandomTwo(r *Rotation) Balancer { return random{Rotation: r, two: true} }

// RandomTwoByTime draws two servers and chooses as [LeastTime] does.
func RandomTwoByTime(r *Rotation) Balancer { return random{Rotation: r, two: true, byTime: true} }

func (b random) Choose(p *Pick) *Member {
	var first *Member
	for range mostDraws {
		switch m := b.byWeight(rand.IntN(b.TotalWeight)); {
		case m == first || !p.eligible(m):
		case !b.two || len(b.Members) == 1:
			return m
		case first == nil:
			first = m
		case b.byTime && m.delay(p.now) < first.delay(p.now),
			!b.byTime && m.Active()*first.Weight < first.Active()*m.Weight:
			return m
		default:
			return first
		}
	}
	return b.Rotation.Choose(p)
}
