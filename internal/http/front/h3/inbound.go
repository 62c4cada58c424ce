package h3

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/quic-go/quic-go"

	"warmline/internal/loop"
)

const smallRead, largeRead = 2 << 10, 64 << 10

var (
	smallChunks = sync.Pool{New: func() any { return new(make([]byte, smallRead)) }}
	largeChunks = sync.Pool{New: func() any { return new(make([]byte, largeRead)) }}
)

// A source is the receiving side of a QUIC stream.
type source interface {
	io.Reader
	Peek([]byte) (int, error)
	SetReadDeadline(time.Time) error
}

// An inbound lets a loop read a stream without waiting. A goroutine reads
// the next chunk only when the loop has asked for more than it has.
type inbound struct {
	home    *loop.Loop
	source  source
	handler loop.Handler
	// While reading is set, the fields below it are the goroutine's.
	reading bool

	chunk  *[]byte
	unread []byte
	// err follows the unread bytes.
	err error
	// bulk tells that more has come than a request's header or a control frame would be.
	bulk bool
}

func (in *inbound) init(home *loop.Loop, from source, handler loop.Handler) {
	*in = inbound{home: home, source: from, handler: handler}
}

// readAtOnce is for the goroutine that has accepted the stream. Most requests
// come in one packet, and so need no goroutine of their own.
func (in *inbound) readAtOnce() {
	_ = in.source.SetReadDeadline(time.Now().Add(time.Millisecond)) // it never fails
	in.read()
	_ = in.source.SetReadDeadline(time.Time{})
	if in.err != nil && errors.Is(in.err, os.ErrDeadlineExceeded) {
		in.err = nil
	}
}

func (in *inbound) read() {
	if in.bulk {
		in.chunk = largeChunks.Get().(*[]byte)
	} else {
		in.chunk = smallChunks.Get().(*[]byte)
	}
	var n int
	n, in.err = in.source.Read(*in.chunk)
	in.bulk = n >= smallRead/2
	in.unread = (*in.chunk)[:n]
	in.consume(0)
}

// fetch runs on a goroutine. It holds no chunk while the client is silent.
func (in *inbound) fetch() {
	var first [1]byte
	_, _ = in.source.Peek(first[:]) // read gets the same error
	in.read()
	in.home.Post(in.onFetched)
}

func (in *inbound) onFetched() {
	in.reading = false
	in.handler.OnEvent()
}

// peek returns what has arrived, or else the stream's error, or loop.ErrAgain.
func (in *inbound) peek() ([]byte, error) {
	switch {
	case in.reading:
		return nil, loop.ErrAgain
	case len(in.unread) > 0:
		return in.unread, nil
	case in.err != nil:
		return nil, in.err
	}
	in.reading = true
	go in.fetch()
	return nil, loop.ErrAgain
}

// consume ends the use of the first n bytes that peek has returned.
func (in *inbound) consume(n int) {
	in.unread = in.unread[n:]
	if len(in.unread) > 0 {
		return
	}
	if len(*in.chunk) == largeRead {
		largeChunks.Put(in.chunk)
	} else {
		smallChunks.Put(in.chunk)
	}
	in.chunk = nil
	in.unread = nil
}

// ended tells that all of the stream has been consumed.
func (in *inbound) ended() bool { return !in.reading && len(in.unread) == 0 && in.err == io.EOF }

// failed tells that the stream is known not to end properly.
func (in *inbound) failed() bool { return !in.reading && in.err != nil && in.err != io.EOF }

// isStreamsOwn tells the end of one stream from that of its connection.
func isStreamsOwn(err error) bool { return err == io.EOF || errors.As(err, new(*quic.StreamError)) }
