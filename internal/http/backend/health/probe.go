package health

import (
	"errors"
	"math/rand/v2"
	"net/netip"
	"sync"
	"time"

	"warmline/internal/engine"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/upstream"
)

// A watcher keeps one prober running for each server of a check's block.
type watcher struct {
	*check
	records *records
	runtime *engine.Runtime

	mu      sync.Mutex
	probers map[*upstream.Peer]*prober
	stopped bool
}

func (w *watcher) follow(members []*upstream.Member) {
	w.mu.Lock()
	defer w.mu.Unlock()
	earlier := w.probers
	w.probers = map[*upstream.Peer]*prober{}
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
		p.worker.Post(p.stop)
	}
}

func (w *watcher) stop() {
	w.mu.Lock()
	w.stopped = true
	w.mu.Unlock()
	w.follow(nil)
}

func (w *watcher) start(m *upstream.Member) *prober {
	workers := w.runtime.Shards
	p := &prober{watcher: w, peer: m.Peer, record: w.records.acquire(m.Peer, w.check), worker: workers[rand.IntN(len(workers))]}
	server := upstream.DefaultServer(m.Name, m.Addr)
	if w.port != 0 && !m.Addr.IsUnix() {
		server.Addr.IP = netip.AddrPortFrom(m.Addr.IP.Addr(), w.port)
	}
	p.group.Name, p.group.State = w.relay.Block.Name, upstream.NewState(w.pool)
	p.group.SetServers([]upstream.Server{server})
	p.worker.Post(func() {
		p.timer.Init(p.worker.Loop, p)
		p.created = p.worker.Now()
		p.schedule(0)
	})
	return p
}

// mostBody is how much of a response's body is examined.
const mostBody = 256 << 10

// A prober checks one server. It belongs to one loop, and has a task only during a check.
type prober struct {
	watcher *watcher
	peer    *upstream.Peer
	record  *record
	worker  *engine.Shard
	group   upstream.Group
	timer   loop.Timer
	task    *loop.Task
	created loop.Instant
	body    []byte
	stopped bool
}

func (p *prober) schedule(after time.Duration) {
	p.timer.Set(p.worker.After(after + rand.N(p.watcher.jitter+1)))
}

// OnEvent begins a check. During one it wakes the task now and then, so that a silent server cannot delay a shutdown.
func (p *prober) OnEvent() {
	p.timer.Set(p.worker.After(time.Second))
	if p.task == nil {
		p.task = p.worker.Go(p)
	} else {
		p.task.Wake()
	}
}

func (p *prober) stop() {
	p.stopped = true
	p.timer.Cancel()
	p.group.Stop()
	if p.task != nil {
		p.task.Wake()
	}
}

// Run makes one check.
func (p *prober) Run(t *loop.Task) {
	w, pause := p.watcher, p.watcher.interval
	defer func() {
		p.task = nil
		p.body = nil
		if !p.stopped {
			p.schedule(pause)
		}
	}()
	request := w.request
	request.Client = p
	r := request.Begin(p.worker, t)
	if r == nil { // the configuration is about to start, or to stop
		pause = min(pause, p.worker.Now()-p.created+time.Millisecond)
		return
	}
	defer r.Release()
	err := p.examine(r)
	switch {
	case r.Cancelled() != nil || !w.records.note(p.peer, w.check, p.record, err == nil):
	case err == nil:
		r.Loc.ErrorLog.Printf(logging.Notice, `server %s of upstream "%s" passes the health check in %s`, p.peer.Label, p.group.Name, w.at)
	default:
		r.Loc.ErrorLog.Printf(logging.Warn, `server %s of upstream "%s" is unhealthy by the check in %s: %v`, p.peer.Label, p.group.Name, w.at, err)
	}
}

func (p *prober) examine(r *httpd.Request) error {
	switch resp, whole := p.watcher.relay.Probe(r, &p.group, p.watcher.keepalive > 0); {
	case resp == nil:
		return errors.New("it gave no valid response")
	case !whole && len(p.body) < mostBody:
		return errors.New("its response was cut short")
	default:
		return p.watcher.judge.judge(r, resp, p.body)
	}
}

var errEnough = errors.New("the rest of the body is not examined")

// Write takes the response's body.
func (p *prober) Write(part []byte, _ httpd.Mode) error {
	p.body = append(p.body, part[:min(len(part), mostBody-len(p.body))]...)
	if len(p.body) == mostBody {
		return errEnough
	}
	return nil
}

// Cancelled ends a check that is no longer wanted.
func (p *prober) Cancelled() error {
	if p.stopped {
		return session.ErrClientGone
	}
	return nil
}
