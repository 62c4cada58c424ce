package balance

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"warmline/internal/loop"
	"warmline/internal/netaddr"
	"warmline/internal/upstream/pool"
)

var methods = map[string]Method{
	"round robin": nil, "least_conn": LeastConn, "least_time": LeastTime, "ip_hash": IPHash, "hash": Hash,
	"consistent": ConsistentHash, "random": Random, "two": RandomTwo, "two by time": RandomTwoByTime,
}

func newGroup(method Method, servers []Server) *Group {
	g := &Group{State: NewState(pool.NewManager(nil, nil).NewPool("test")), Method: method, Routed: true}
	g.SetServers(servers)
	return g
}

func weighted(weights ...int) (servers []Server) {
	for i, weight := range weights {
		addr := netaddr.Addr{IP: netip.AddrPortFrom(netip.IPv6Loopback(), uint16(1000+i))}
		servers = append(servers, DefaultServer(addr.String(), addr))
		servers[i].Weight = weight
	}
	return servers
}

func drawServers(t *rapid.T) []Server {
	return weighted(rapid.SliceOfN(rapid.IntRange(1, 5), 1, 8).Draw(t, "weights")...)
}

// first returns the server that a request would get, and ends the request.
func first(g *Group, key string, now loop.Instant) *Member {
	var p Pick
	p.Begin(g)
	p.Key = key
	m := p.Next(now)
	m.Release()
	return m
}

func TestEveryMethodTriesEachUsableServerOnceAndBackupsLast(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const now = time.Hour
		servers := drawServers(t)
		states := rapid.SliceOfN(rapid.SampledFrom([]string{"up", "up", "down", "draining", "failed", "unhealthy", "full", "starting"}),
			len(servers), len(servers)).Draw(t, "states")
		for i := range servers {
			s := &servers[i]
			s.Backup = rapid.Bool().Draw(t, "backup")
			s.Down = states[i] == "down"
			s.Draining = states[i] == "draining"
			s.MaxConns = 1
			s.SlowStart = time.Minute
		}
		g := newGroup(methods[rapid.SampledFrom(slices.Sorted(maps.Keys(methods))).Draw(t, "method")], servers)
		var p Pick
		p.Begin(g)
		p.Key, p.Client = rapid.String().Draw(t, "key"), netip.AddrFrom4([4]byte{10, rapid.Byte().Draw(t, "client")})
		if bound := rapid.IntRange(-1, len(servers)-1).Draw(t, "bound"); bound >= 0 {
			p.Route = g.Members()[bound].Route
		}
		usable := map[*Member]bool{}
		for i, m := range g.Members() {
			switch state := states[i]; {
			case state == "failed" && m.Failed(now), state == "down", state == "draining" && m.Route != p.Route:
			case state == "unhealthy":
				m.ReportHealth(false, now)
			case state == "full":
				m.claim(now)
			case state == "starting":
				m.recovered.Store(int64(now))
				fallthrough
			default:
				usable[m] = true
			}
		}
		for m := p.Next(now); m != nil; m = p.Next(now) {
			for other := range usable {
				if m.Backup && !other.Backup || other != m && other.Backup == m.Backup && other.Route == p.Route {
					t.Fatalf("%s was chosen before %s", m.Label, other.Label)
				}
			}
			if !usable[m] {
				t.Fatalf("%s is %s, or was tried", m.Label, states[m.index])
			}
			delete(usable, m)
			m.Release()
			if p.Tries == 0 && slices.ContainsFunc(g.Members(), func(m *Member) bool { return usable[m] && !m.Draining }) {
				t.Fatal("the tries ran out early")
			}
		}
		if len(usable) > 0 {
			t.Fatalf("%d usable servers were not tried", len(usable))
		}
	})
}

func TestIdleServersGetExactlyTheirWeightsInEveryRound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		servers := append(drawServers(t), weighted(1, 1, 1, 1, 1, 1, 1, 1, 3)[8])
		g := newGroup(methods[rapid.SampledFrom([]string{"round robin", "least_conn", "least_time"}).Draw(t, "method")], servers)
		g.Members()[len(servers)-1].ReportHealth(false, 0)
		for range rapid.IntRange(0, 20).Draw(t, "earlier requests") {
			first(g, "", 0)
		}
		got, want := map[*Member]int{}, map[*Member]int{}
		for _, m := range g.Members()[:len(servers)-1] {
			want[m] = m.Weight
			for range m.Weight {
				got[first(g, "", 0)]++
			}
		}
		if !maps.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestHeldRequestsSpreadByWeight(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := newGroup(methods[rapid.SampledFrom([]string{"least_conn", "least_time"}).Draw(t, "method")], drawServers(t))
		for _, m := range g.Members() {
			for range 5 * m.Weight {
				var p Pick
				p.Begin(g)
				p.Next(0)
			}
		}
		for _, m := range g.Members() {
			if m.Active() != 5*m.Weight {
				t.Fatalf("%d requests for a weight of %d", m.Active(), m.Weight)
			}
		}
	})
}

func TestLosingAServerMovesOnlyItsOwnKeys(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		servers := append(drawServers(t), weighted(1, 1, 1, 1, 1, 1, 1, 1, 2)[8])
		method, last := methods["consistent"], len(servers)-1
		fewer := servers[:last]
		if rapid.Bool().Draw(t, "marked down") {
			method = methods[rapid.SampledFrom([]string{"hash", "consistent"}).Draw(t, "method")]
			fewer = slices.Clone(servers)
			fewer[last].Down = true
		}
		before, after := newGroup(method, servers), newGroup(method, fewer)
		for i := range 50 {
			if was, is := first(before, fmt.Sprint(i), 0), first(after, fmt.Sprint(i), 0); was.index != last && was.Addr != is.Addr {
				t.Fatalf("key %d moved from %s to %s", i, was.Label, is.Label)
			}
		}
	})
}

func TestSlowStartRaisesTheShareWithTime(t *testing.T) {
	servers := weighted(1, 1)
	servers[0].SlowStart = 100 * time.Second
	g := newGroup(nil, servers)
	g.Members()[0].ReportHealth(false, 0)
	g.Members()[0].ReportHealth(true, time.Hour)
	for since, share := range map[time.Duration]float64{0: 0, 25 * time.Second: 0.2, 50 * time.Second: 1. / 3, 100 * time.Second: 0.5} {
		const requests = 20000
		got := 0.0
		for range requests {
			got += float64(1-first(g, "", time.Hour+since).index) / requests
		}
		if got < share-0.03 || got > share+0.03 {
			t.Errorf("after %v its share is %.3f, want %.3f", since, got, share)
		}
	}
}

func TestLeastTimeCountsWaitingRequestsAndForgets(t *testing.T) {
	const began = 1000 * 24 * time.Hour
	g := newGroup(LeastTime, weighted(1, 1))
	g.Timing = Timing{LastByte, true}
	slow := g.Members()[0]
	slow.StartTiming(began)
	slow.StartTiming(began + 2*time.Second)
	if got := time.Duration(slow.responseTime(began + 4*time.Second)); got != 3*time.Second {
		t.Fatalf("requests that have waited 4s and 2s count as %v", got)
	}
	slow.StopTiming(began, began+4*time.Second, true)
	slow.StopTiming(began+2*time.Second, began+4*time.Second, false)
	for after, want := range map[time.Duration]int{5 * time.Second: 0, 2 * time.Minute: 2} {
		got := 0
		for range 4 {
			got += 1 - first(g, "", began+after).index
		}
		if got != want {
			t.Errorf("after %v the slow server got %d of 4 requests, want %d", after, got, want)
		}
	}
}
