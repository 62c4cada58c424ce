package probe

import (
	"math/rand/v2"
	"time"

	"warmline/internal/engine"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/session"
	"warmline/internal/shared/upstreams"
	"warmline/internal/upstream/balance"
)

// A Round is one check of one server. It has what [session.Common.Begin] and [upstreams.Attempts.Begin] need.
type Round struct {
	// Client has no socket and no addresses.
	Client *engine.Client
	Task   *loop.Task
	// Target has the server alone, with the check's own pool.
	Target upstreams.Target

	prober *prober
}

// Cancelled returns an error once the check is no longer wanted.
func (r *Round) Cancelled() error {
	if r.prober.stopped || r.prober.shard.Draining() {
		return session.ErrClientGone
	}
	return nil
}

// A prober checks one server. It belongs to one loop, and has a task only during a check.
type prober struct {
	watcher *watcher
	peer    *balance.Peer
	record  *record
	shard   *engine.Shard
	server  upstreams.Block
	timer   loop.Timer
	task    *loop.Task
	created loop.Instant
	stopped bool
}

func (p *prober) schedule(after time.Duration) {
	p.timer.Set(p.shard.After(after + rand.N(p.watcher.check.jitter+1)))
}

// OnEvent begins a check. During one it wakes the task now and then, so that a silent server cannot delay a shutdown.
func (p *prober) OnEvent() {
	p.timer.Set(p.shard.After(time.Second))
	if p.task == nil {
		p.task = p.shard.Go(p)
	} else {
		p.task.Wake()
	}
}

func (p *prober) stop() {
	p.stopped = true
	p.timer.Cancel()
	p.server.Stop()
	if p.task != nil {
		p.task.Wake()
	}
}

// Run makes one check, and schedules the next.
func (p *prober) Run(t *loop.Task) {
	w := p.watcher
	pause := w.check.interval
	defer func() {
		p.task = nil
		if !p.stopped {
			p.schedule(pause)
		}
	}()
	client := p.shard.NoClient(w.config)
	if client == nil { // the configuration is about to start, or to stop
		pause = min(pause, p.shard.Now()-p.created+time.Millisecond)
		return
	}
	w.config.Hold(p.shard) // for its error log
	defer w.config.Release(p.shard)
	round := &Round{Client: client, Task: t, Target: p.server.Target(), prober: p}
	err := w.check.Examine(round)
	if round.Cancelled() == nil {
		p.report(err)
	}
}

// report records a result, and logs it if it changes the verdict.
func (p *prober) report(fault error) {
	w, k := p.watcher, p.watcher.check
	changed := w.records.note(p.peer, k, p.record, fault == nil)
	switch {
	case !changed:
	case fault == nil:
		k.Log.Printf(logging.Notice, `server %s of upstream "%s" passes the health check in %s`, p.peer.Label, w.upstream, k.At)
	default:
		k.Log.Printf(logging.Warn, `server %s of upstream "%s" is unhealthy by the check in %s: %v`, p.peer.Label, w.upstream, k.At, fault)
	}
}
