package upstreams

import (
	"net/netip"
	"sync/atomic"

	"warmline/internal/carry"
	"warmline/internal/upstream/resolve"
)

// knownTargets is what DNS last said. It survives reloads and the worker, since DNS may be down then.
type knownTargets struct {
	atomic.Pointer[[]resolve.Target]
	carried *carry.Store
	key     string
}

// A carriedTarget is a [resolve.Target] as the next worker, which may be a newer program, reads it.
type carriedTarget struct {
	Host     string       `json:"host"`
	Port     uint16       `json:"port"`
	Priority uint16       `json:"priority"`
	Weight   uint16       `json:"weight"`
	Addrs    []netip.Addr `json:"addresses"`
}

func newKnownTargets(carried *carry.Store, key string) *knownTargets {
	k := &knownTargets{carried: carried, key: key}
	if earlier, found := carry.Take[[]carriedTarget](carried, key); found {
		targets := make([]resolve.Target, len(earlier))
		for i, t := range earlier {
			targets[i] = resolve.Target{Host: t.Host, Port: t.Port, Priority: t.Priority, Weight: t.Weight, Addrs: t.Addrs}
		}
		k.Store(&targets)
	}
	return k
}

func (k *knownTargets) set(targets []resolve.Target) {
	k.Store(&targets)
	kept := make([]carriedTarget, len(targets))
	for i, t := range targets {
		kept[i] = carriedTarget{t.Host, t.Port, t.Priority, t.Weight, t.Addrs}
	}
	carry.Put(k.carried, k.key, kept)
}

// Close is called when no configuration has the name any more.
func (k *knownTargets) Close() { k.carried.Delete(k.key) }
