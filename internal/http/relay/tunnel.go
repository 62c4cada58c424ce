package relay

import (
	"time"

	"warmline/internal/conf"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/upstream/pool"
	"warmline/internal/wire/header"
)

// A tunnel copies bytes both ways after an upgrade. It runs on the loop's
// events, so a quiet one holds no task and no buffer.
type tunnel struct {
	x        *Exchange
	up, down flow
	timer    loop.Timer
	active   loop.Instant
	over     bool
}

// A flow is one direction of a tunnel.
type flow struct {
	from, to *loop.Conn
	pending  loop.Buffer
	moved    int64
	// ended tells that the source has closed, or that either side has failed.
	ended bool
}

func (x *Exchange) upgrade() httpd.Result {
	r := x.R
	if r.CanTunnel() && r.Has(header.Upgrade) {
		return x.Tunnel()
	}
	r.Logf(logging.Error, "upstream switched protocols, which this request cannot do")
	x.SkipBody()
	if !r.CanTunnel() {
		r.Out.Clear()
		return httpd.StatusBadGateway
	}
	// As from nginx, a client that did not ask gets the header, but no tunnel.
	return r.SendHeader()
}

// Tunnel sends the header in r.Out, and then joins the client to the backend. The handler returns its result.
func (x *Exchange) Tunnel() httpd.Result {
	r := x.R
	r.Out.Tunnel = true
	r.Out.Length = -1
	if res := r.SendHeader(); res != httpd.Next {
		return res
	}
	if r.Outbox.Drain() != nil {
		return httpd.Abort
	}
	t := &tunnel{x: x, active: r.Loop.Now()}
	client := r.BeginTunnel(t, &t.up.pending)
	t.up.from = client
	t.up.to = &x.conn.Conn
	t.down = flow{from: &x.conn.Conn, to: client, pending: x.receiver.in}
	t.timer.Init(r.Loop, t)
	x.receiver.in = loop.Buffer{}
	x.receiver.state = tunnelling
	x.conn.Handler = t
	x.conn.SetNoDelay()
	return httpd.Done
}

// pump moves what it can, and tells whether it stopped only to let others run.
func (f *flow) pump(l *loop.Loop) (more bool) {
	const readsPerTurn = 16
	defer f.pending.Shrink(l)
	for reads := 0; ; reads++ {
		for f.pending.Len() > 0 {
			n, err := f.to.TryWrite(f.pending.Bytes(), nil, false)
			f.pending.Consume(n)
			f.moved += int64(n)
			if err == loop.ErrAgain {
				f.from.BoundReceiveBuffer()
				return false
			} else if err != nil {
				f.pending.Release(l)
				f.ended = true
			}
		}
		if f.ended || !f.from.Readable() || reads == readsPerTurn {
			return reads == readsPerTurn
		}
		n, err := f.from.TryRead(f.pending.Room(l, chunkSize))
		f.pending.Grew(n)
		f.ended = err != nil && err != loop.ErrAgain
	}
}

func (f *flow) finished() bool {
	return f.ended && f.pending.Len() == 0 && f.to.Flush() != loop.ErrAgain
}

// OnEvent is called for both sockets, and by the timer.
func (t *tunnel) OnEvent() {
	if t.over {
		return
	}
	r, l := t.x.R, t.x.R.Loop
	before := t.up.moved + t.down.moved
	if moreUp, moreDown := t.up.pump(l), t.down.pump(l); moreUp || moreDown {
		l.Post(t.OnEvent)
	}
	if t.up.moved+t.down.moved != before {
		t.active = l.Now()
	}
	deadline := t.active + t.timeout()
	switch {
	case t.up.finished() || t.down.finished() || t.up.from.Closed():
		t.end()
	case l.Now() >= deadline:
		r.Logf(logging.Error, "upstream timed out (%s) while proxying upgraded connection", conf.Cause(loop.ErrTimeout))
		t.end()
	default:
		t.timer.Set(deadline)
	}
}

func (t *tunnel) timeout() time.Duration {
	switch {
	case t.down.pending.Len() > 0:
		return t.x.R.Core().SendTimeout
	case t.up.pending.Len() > 0:
		return t.x.Relay.SendTimeout
	}
	return t.x.Relay.ReadTimeout
}

func (t *tunnel) end() {
	x, l := t.x, t.x.R.Loop
	t.over = true
	t.timer.Cancel()
	t.up.pending.Release(l)
	t.down.pending.Release(l)
	a := x.attempts.Current()
	a.Sent += t.up.moved
	a.Received += t.down.moved
	x.endAttempt(pool.ClosedUpgraded)
	x.R.EndTunnel(t.down.moved, t.up.moved)
}
