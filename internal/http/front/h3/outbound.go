package h3

import (
	"io"
	"sync/atomic"

	"github.com/quic-go/quic-go"

	"warmline/internal/loop"
)

// directLimit is how much quic-go may hold of a stream without having sent it.
const directLimit = 16 << 10

// A sink is the sending side of a QUIC stream.
type sink interface {
	io.Closer
	TryWriteAll([]byte) error
	WriteWithLimit([]byte, func(int) int) (int, error)
}

// An outbound lets a loop write to a stream without waiting. Little is handed to quic-go
// directly. More goes to a goroutine, which returns when all of it has been sent once.
type outbound struct {
	home    *loop.Loop
	sink    sink
	handler loop.Handler

	queued loop.Buffer
	// writing is the goroutine's while it is not empty.
	writing loop.Buffer
	direct  int
	// moved is set by quic-go whenever it takes some of writing.
	moved atomic.Bool
	state outboundState
	err   error
}

type outboundState uint8

const (
	sending outboundState = iota
	// ending closes the stream after what is queued.
	ending
	ended
)

// init takes the handler that is told of progress, which may be nil.
func (o *outbound) init(home *loop.Loop, to sink, handler loop.Handler) {
	o.home = home
	o.sink = to
	o.handler = handler
}

func (o *outbound) queue(p []byte) {
	if o.err == nil {
		o.queued.Append(o.home, p)
	}
}

func (o *outbound) write(p []byte) {
	o.queue(p)
	_ = o.flush() // it stays in o.err
}

// flush returns nil once quic-go has everything, or else loop.ErrAgain or why it never will.
func (o *outbound) flush() error {
	switch n := o.queued.Len(); {
	case o.err != nil:
		return o.err
	case o.writing.Len() > 0:
		return loop.ErrAgain
	case n > 0:
		err := quic.ErrWouldBlock
		if o.direct+n <= directLimit {
			err = o.sink.TryWriteAll(o.queued.Bytes())
		}
		if err == quic.ErrWouldBlock {
			o.writing = o.queued
			o.queued = loop.Buffer{}
			go o.send(o.writing.Bytes())
			return loop.ErrAgain
		}
		o.direct += n
		o.err = err
		o.queued.Release(o.home)
	}
	if o.state == ending && o.err == nil {
		o.state = ended
		o.err = o.sink.Close()
	}
	return o.err
}

// send runs on a goroutine.
func (o *outbound) send(p []byte) {
	_, err := o.sink.WriteWithLimit(p, func(allowed int) int {
		if allowed > 0 {
			o.moved.Store(true)
		}
		return allowed
	})
	o.home.Post(func() { o.onSent(err) })
}

func (o *outbound) onSent(err error) {
	o.writing.Release(o.home)
	o.direct = 0
	if o.err == nil {
		o.err = err
	}
	_ = o.flush() // it stays in o.err
	if o.handler != nil {
		o.handler.OnEvent()
	}
}

// release drops what has not been handed on. The stream must have ended or been reset, so that a goroutine returns.
func (o *outbound) release() {
	o.queued.Release(o.home)
	o.err = io.ErrClosedPipe
}
