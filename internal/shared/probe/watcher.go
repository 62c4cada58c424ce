package probe

import (
	"math/rand/v2"
	"net/netip"
	"sync"

	"warmline/internal/engine"
	"warmline/internal/upstream/balance"
	"warmline/internal/upstream/pool"
)

// A watcher keeps one prober running for each server of a check's block.
type watcher struct {
	check    *Check
	upstream string
	pool     *pool.Pool
	records  *records
	config   *engine.Config
	shards   []*engine.Shard

	mu      sync.Mutex
	probers map[*balance.Peer]*prober
	stopped bool
}

func (w *watcher) follow(members []*balance.Member) {
	w.mu.Lock()
	defer w.mu.Unlock()
	earlier := w.probers
	w.probers = map[*balance.Peer]*prober{}
	for _, m := range members {
		if p := earlier[m.Peer]; p != nil && !m.Down {
			w.probers[m.Peer] = p
			delete(earlier, m.Peer)
		} else if !m.Down && !w.stopped {
			w.probers[m.Peer] = w.start(m)
		}
	}
	for peer, p := range earlier {
		w.records.release(peer, w.check)
		p.shard.Post(p.stop)
	}
}

func (w *watcher) stop() {
	w.mu.Lock()
	w.stopped = true
	w.mu.Unlock()
	w.follow(nil)
}

func (w *watcher) start(m *balance.Member) *prober {
	p := &prober{watcher: w, peer: m.Peer, record: w.records.acquire(m.Peer, w.check), shard: w.shards[rand.IntN(len(w.shards))]}
	server := balance.DefaultServer(m.Name, m.Addr)
	if w.check.Port != 0 && !m.Addr.IsUnix() {
		server.Addr.IP = netip.AddrPortFrom(m.Addr.IP.Addr(), w.check.Port)
	}
	p.server.Name = w.upstream
	p.server.State = balance.NewState(w.pool)
	p.server.SetServers([]balance.Server{server})
	p.shard.Post(func() {
		p.timer.Init(p.shard.Loop, p)
		p.created = p.shard.Now()
		p.schedule(0)
	})
	return p
}
