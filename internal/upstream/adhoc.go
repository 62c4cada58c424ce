package upstream

import (
	"slices"
	"strings"

	"warmline/internal/list"
	"warmline/internal/loop"
	"warmline/internal/netaddr"
	"warmline/internal/upstream/pool"
)

// MaxAdHoc is how many destinations from variables each loop remembers, least recently used out.
const MaxAdHoc = 1024

// AdHocName is the name of the pool for destinations from variables.
const AdHocName = "(variables)"

// An AdHoc makes groups for the addresses that come from variables, so that they are pooled too.
type AdHoc struct {
	Pool  *pool.Pool
	loops []adHocCache
}

type adHocCache struct {
	byName map[string]*adHocGroup
	byUse  list.List[adHocGroup]
	_      [32]byte
}

type adHocGroup struct {
	Group
	link  list.Link[adHocGroup]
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
	cache := &a.loops[l.ID]
	g := cache.byName[name]
	if g == nil {
		g = cache.add(strings.Clone(name), a.Pool)
	}
	cache.byUse.Remove(&g.link)
	cache.byUse.Push(&g.link)
	if !slices.Equal(g.addrs, addrs) {
		g.addrs = g.addrs[:0]
		servers := make([]Server, len(addrs))
		for i, addr := range addrs {
			addr = netaddr.Addr{IP: addr.IP, Path: strings.Clone(addr.Path)}
			g.addrs, servers[i] = append(g.addrs, addr), DefaultServer(g.Name, addr)
			servers[i].MaxFails = 0 // nginx keeps no record of such servers
		}
		g.SetServers(servers)
	}
	return &g.Group
}

func (c *adHocCache) add(name string, p *pool.Pool) *adHocGroup {
	if c.byName == nil {
		c.byName = map[string]*adHocGroup{}
	}
	if oldest := c.byUse.Oldest(); c.byUse.Len() >= MaxAdHoc {
		c.byUse.Remove(&oldest.link)
		delete(c.byName, oldest.Name)
		oldest.Stop()
	}
	g := &adHocGroup{Group: Group{Name: name, State: NewState(p)}}
	g.link.Item = g
	c.byName[name] = g
	return g
}
