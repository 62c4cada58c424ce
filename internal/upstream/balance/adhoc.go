package balance

import (
	"slices"
	"strings"

	"warmline/internal/loop"
	"warmline/internal/lru"
	"warmline/internal/netaddr"
	"warmline/internal/upstream/pool"
)

// maxAdHoc is how many destinations from variables each loop remembers, least recently used out.
const maxAdHoc = 1024

// AdHocName is the name of the pool for destinations from variables.
const AdHocName = "(variables)"

// An AdHoc makes groups for the addresses that come from variables, so that they are pooled too.
type AdHoc struct {
	Pool  *pool.Pool
	loops []adHocCache
}

type adHocCache struct {
	groups lru.Map[string, *adHocGroup]
	_      [24]byte // a cache line of its own
}

type adHocGroup struct {
	Group
	addrs []netaddr.Addr
}

// NewAdHoc returns an AdHoc for the given number of loops.
func NewAdHoc(m *pool.Manager, loops int) *AdHoc {
	policy := pool.DefaultPolicy()
	policy.Implicit = true
	p := m.NewSummedPool(AdHocName)
	p.SetPolicy(policy)
	return &AdHoc{Pool: p, loops: make([]adHocCache, loops)}
}

// Group returns a loop's group for a name that now stands for the addresses. It keeps neither argument.
func (a *AdHoc) Group(l *loop.Loop, name string, addrs []netaddr.Addr) *Group {
	g := a.loops[l.ID].use(name, a.Pool)
	if !slices.Equal(g.addrs, addrs) {
		g.addrs = g.addrs[:0]
		servers := make([]Server, len(addrs))
		for i, addr := range addrs {
			addr = netaddr.Addr{IP: addr.IP, Path: strings.Clone(addr.Path)}
			g.addrs = append(g.addrs, addr)
			servers[i] = DefaultServer(g.Name, addr)
			servers[i].MaxFails = 0 // nginx keeps no record of such servers
		}
		g.SetServers(servers)
	}
	return &g.Group
}

func (c *adHocCache) use(name string, p *pool.Pool) *adHocGroup {
	if known := c.groups.Use(name); known != nil {
		return *known
	}
	if c.groups.Len() >= maxAdHoc {
		_, oldest := c.groups.Oldest()
		(*oldest).Stop()
		c.groups.RemoveOldest()
	}
	g := &adHocGroup{Group: Group{Name: strings.Clone(name), State: NewState(p)}}
	c.groups.Add(g.Name, g)
	return g
}
