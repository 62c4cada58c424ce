package httpd

import (
	"warmline/internal/conf"
	"warmline/internal/logging"
	"warmline/internal/loop"
)

// A Sink takes the bytes of a response as far as it has room. When it has room
// again, its owner calls [Outbox.OnEvent].
type Sink interface {
	TryWrite(a, b []byte, more bool) (int, error)
	// Flush returns nil once nothing is left between the sink and the kernel.
	Flush() error
}

// A sharedSink takes turns with other responses on one connection.
type sharedSink interface {
	// AwaitsTurn tells that the connection has moved since then, though this response has not.
	AwaitsTurn(since loop.Instant) bool
}

// ReadAhead is how far a handler may run ahead of a slow client.
type ReadAhead struct {
	Memory int64
	// File is the most that waits in a temporary file in Dir.
	File int64
	Dir  TempDir
}

const (
	// CopyLimit is the size up to which copying is cheaper than a gathering write.
	CopyLimit = 8 << 10
	// holdLimit is how much is collected under the More mode before it is sent.
	holdLimit = 32 << 10
)

// An Outbox holds what the client has not taken yet: the oldest part in a
// temporary file, the rest in memory. It empties itself on the loop's events,
// so a handler can go on reading from a backend meanwhile. It also applies
// limit_rate and send_timeout.
type Outbox struct {
	// HeadBytes counts the bytes of the response's header, and of interim responses.
	HeadBytes int64

	r         *Request
	sink      Sink
	queue     loop.Buffer
	spill     spill
	spillWait spillWait
	ahead     ReadAhead
	timer     loop.Timer
	err       error
	sent      int64
	rate      rateOverride
	pace      pace
	stuck     loop.Instant // since when the sink has been full, or Never
	corked    bool
	prompt    bool
}

// Sent returns how many bytes have gone to the client.
func (o *Outbox) Sent() int64 { return o.sent }

// Err returns why nothing more can be sent, or nil.
func (o *Outbox) Err() error { return o.err }

// AllowReadAhead lets writes return while the client is still behind.
func (o *Outbox) AllowReadAhead(ahead ReadAhead) { o.ahead = ahead }

// Begin returns a slice to append framing to, for [Outbox.End].
func (o *Outbox) Begin(n int) []byte { return o.queue.Begin(o.r.Loop, n) }

// End queues what was appended since Begin. It is sent with the next Put.
func (o *Outbox) End(p []byte) { o.queue.End(o.r.Loop, p) }

// direct tells whether new bytes may go straight to the sink.
func (o *Outbox) direct() bool {
	return o.stuck == loop.Never && o.spill.pending() == 0 && o.pace.rate == 0 && o.err == nil
}

// Put sends or queues p, and parks while more is queued than allowed.
func (o *Outbox) Put(p []byte, mode Mode) error {
	if len(p) > CopyLimit && o.direct() {
		queued := o.queue.Len()
		n, _ := o.send(o.queue.Bytes(), p, false)
		o.queue.Consume(min(n, queued))
		p = p[max(n-queued, 0):]
	}
	if o.err != nil {
		return o.err
	}
	if !o.mayQueue(len(p), mode) {
		return o.overflow(p)
	}
	o.queue.Append(o.r.Loop, p)
	if mode != More || o.queue.Len() >= holdLimit {
		o.pump()
	}
	if o.queue.Len() == 0 {
		return o.err
	}
	return o.enforceLimit()
}

// Bypass sends what it can of p without copying it, if nothing is queued. It returns the rest.
func (o *Outbox) Bypass(p []byte) []byte {
	if o.queue.Len() > 0 || !o.direct() {
		return p
	}
	n, _ := o.send(p, nil, false) // a failure stays in o.err
	return p[n:]
}

// HoldForClose lets the next bytes wait for the close, to share a packet with it.
func (o *Outbox) HoldForClose(hold bool) { o.corked = hold }

func (o *Outbox) putSpliced(to *loop.Conn, n int) error {
	// Whatever was held must go first, and the pipe must be emptied before anything parks.
	if o.queue.Len() > 0 {
		sent, _ := o.send(o.queue.Bytes(), nil, true)
		o.queue.Consume(sent)
	}
	_, _ = o.Account(to.SpliceOut(n, o.queue.Len() == 0, &o.queue)) // a failure stays in o.err
	o.pump()
	return o.enforceLimit()
}

func (o *Outbox) send(a, b []byte, more bool) (int, error) {
	return o.Account(o.sink.TryWrite(a, b, more || o.corked && !o.prompt))
}

// Account counts what a write to the sink has taken, and times a sink that is full.
func (o *Outbox) Account(n int, err error) (int, error) {
	o.sent += int64(n)
	if n > 0 {
		o.stuck = loop.Never
	}
	switch {
	case err == nil:
	case err != loop.ErrAgain:
		o.fail(err)
	case o.stuck == loop.Never:
		o.stuck = o.r.Loop.Now()
		fallthrough
	default:
		o.timer.Set(o.stuck + o.r.Core().SendTimeout)
	}
	return n, err
}

func (o *Outbox) fail(err error) {
	if o.err == nil {
		o.err = err
		o.r.Logf(logging.Info, "send() failed (%s) while sending to client", conf.Cause(err))
	}
}

// pump sends what it can without waiting.
func (o *Outbox) pump() {
	for err := o.err; err == nil; {
		pending := o.spill.pending()
		if pending == 0 && !o.spill.writing {
			pending = int64(o.queue.Len())
		}
		n := 0
		if pending > 0 {
			n = o.allowance(pending)
		}
		switch {
		case n == 0:
			if o.queue.Len() == 0 {
				o.queue.Release(o.r.Loop)
			}
			return
		case o.spill.pending() > 0:
			err = o.sendSpilled(n)
		default:
			n, err = o.send(o.queue.Bytes()[:n], nil, false)
			o.queue.Consume(n)
		}
	}
}

// awaitClient parks until the client may have room. An HTTP/1 client may write its whole
// body before it reads, so a body that nobody wants is taken meanwhile, or both would wait.
func (o *Outbox) awaitClient() {
	r := o.r
	if r.Body.Discarded() && !r.Body.ended && r.soleStream() != nil {
		before := r.Received
		_, err := r.DropBody()
		r.Body.ended = err != loop.ErrAgain
		if r.Received != before {
			r.Task.WakeSoon() // reading may have given way, and used up the event that told of room
		}
	}
	r.Task.Park(loop.Never)
}

// Drain parks until the client has been sent everything.
func (o *Outbox) Drain() error {
	for o.pump(); o.err == nil; o.awaitClient() {
		if o.queue.Len() == 0 && o.spill.pending() == 0 {
			if _, err := o.Account(0, o.sink.Flush()); err != loop.ErrAgain {
				o.stuck = loop.Never
				break
			}
		}
	}
	return o.err
}

// OnEvent is called when the client may have room, or may have gone, and by the timer.
func (o *Outbox) OnEvent() {
	r := o.r
	if o.stuck != loop.Never || o.pace.rate > 0 {
		if s, shared := o.sink.(sharedSink); shared && o.stuck != loop.Never && s.AwaitsTurn(o.stuck) {
			o.stuck = r.Loop.Now() // the client is taking other streams
		}
		waited := r.Loop.Now() - o.stuck
		if o.stuck != loop.Never && waited >= r.Core().SendTimeout {
			o.TimeOut()
		}
		if o.pace.rate > 0 && o.err == nil {
			o.err = r.stream.Cancelled() // the next write, which would tell, may be far off
		}
		o.pump()
	}
	if r.Task != nil {
		r.Task.Wake()
	}
}

// TimeOut gives up on a client that is too slow, as send_timeout does.
func (o *Outbox) TimeOut() {
	r := o.r
	if o.err == nil {
		o.err = loop.ErrTimeout
		r.TimeOut()
		r.Logf(logging.Info, "client timed out (%s) while sending to client", conf.Cause(o.err))
	}
	if r.Task != nil {
		r.Task.Wake()
	}
}

func (o *Outbox) release(l *loop.Loop) {
	o.queue.Release(l)
	o.timer.Cancel()
	if o.spill.fetch != nil || o.spill.file.IsOpen() {
		o.spill.close(l)
	}
}

// SendPromptly keeps a response's last bytes from waiting for the close, which may be long in coming.
func (o *Outbox) SendPromptly() { o.prompt = true }

// AwaitSent parks until the client has taken all but a few kilobytes.
func (o *Outbox) AwaitSent() error {
	for o.err == nil && (o.spill.pending() > 0 || o.queue.Len() > holdLimit) {
		o.awaitClient()
	}
	return o.err
}

// Retract drops a response that has failed, if none of it has been sent.
func (o *Outbox) Retract() {
	if o.sent == 0 && o.spill.pending() == 0 && o.r.soleStream() != nil {
		o.queue.Release(o.r.Loop)
	}
}
