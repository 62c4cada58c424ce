package h2conn

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"warmline/internal/loop"
	"warmline/internal/wire/http2"
)

// A ResetError tells that the peer has reset a stream.
type ResetError http2.Code

func (e ResetError) Error() string { return fmt.Sprintf("stream reset with error %d", uint32(e)) }

// A Stream is one exchange in a session. It is meant to be embedded.
type Stream struct {
	ID uint32
	// Received counts the body's bytes that have arrived.
	Received int64

	session *Session
	handler loop.Handler
	in      loop.Buffer
	err     error
	opened  loop.Instant
	// waitingSince is when it joined the session's waiting streams, or Never.
	waitingSince              loop.Instant
	sendWindow, receiveWindow int64
	// window is how much may be unread or on its way.
	window          int64
	growth          growth
	sentEnd, gotEnd bool
	closed          bool
}

// Add begins a stream, whose ID must be the highest so far. handler is told of all that happens to it.
func (s *Session) Add(st *Stream, id uint32, handler loop.Handler) {
	*st = Stream{
		ID: id, session: s, handler: handler, opened: s.socket.Loop.Now(),
		sendWindow: s.peerWindow, receiveWindow: s.StreamWindow, window: s.StreamWindow,
	}
	s.streams = append(s.streams, st)
	s.lastID = id
	s.open++
	if s.err != nil {
		st.fail(s.err)
	}
}

func (s *Session) index(id uint32) (int, bool) {
	return slices.BinarySearchFunc(s.streams, id, func(st *Stream, id uint32) int { return cmp.Compare(st.ID, id) })
}

func (s *Session) find(id uint32) *Stream {
	if i, ok := s.index(id); ok {
		return s.streams[i]
	}
	return nil
}

// FailAbove ends the streams with higher IDs, without telling the peer.
func (s *Session) FailAbove(id uint32, err error) {
	for _, st := range s.streams {
		if st.ID > id {
			s.lastReset = max(s.lastReset, st.ID)
			st.fail(err)
		}
	}
}

// Handler returns what was passed to Add.
func (st *Stream) Handler() loop.Handler { return st.handler }

// Err returns why the stream has ended early, or nil.
func (st *Stream) Err() error { return st.err }

// SentEnd tells that our side has ended, and GotEnd that the peer's has.
func (st *Stream) SentEnd() bool { return st.sentEnd }

// GotEnd tells that all of the peer's side has arrived.
func (st *Stream) GotEnd() bool { return st.gotEnd }

// Unread returns how much TryRead has to give.
func (st *Stream) Unread() int { return st.in.Len() }

// EndReceiving is for an owner that has taken a head with End set.
func (st *Stream) EndReceiving() {
	st.gotEnd = true
	if st.sentEnd {
		st.markClosed()
	}
}

func (st *Stream) endSending() {
	st.sentEnd = true
	if st.gotEnd {
		st.markClosed()
	}
}

// markClosed notes that the peer no longer counts the stream as open.
func (st *Stream) markClosed() {
	if !st.closed {
		st.closed = true
		st.session.open--
	}
}

func (st *Stream) fail(err error) {
	if !st.closed {
		st.err = err
		st.markClosed()
		st.handler.OnEvent()
	}
}

// Reject resets a stream for what the peer has done on it.
func (st *Stream) Reject(v *http2.Violation) {
	if !st.closed {
		st.sendReset(v.Code)
		st.fail(v)
	}
	st.session.charge(resetCost)
}

// Cancel resets a stream that is no longer wanted.
func (st *Stream) Cancel() {
	if !st.closed {
		st.sendReset(http2.Cancel)
		st.fail(ResetError(http2.Cancel))
	}
}

func (st *Stream) sendReset(code http2.Code) {
	s := st.session
	s.lastReset = max(s.lastReset, st.ID)
	s.queueWords(http2.Reset, st.ID, uint32(code))
}

// Close takes the stream out of its session, and resets it with the code unless both sides have ended.
func (st *Stream) Close(code http2.Code) {
	s := st.session
	if !st.closed {
		st.sendReset(code)
		st.markClosed()
	}
	s.credit(st.in.Len())
	st.borrow(0)
	st.in.Release(s.socket.Loop)
	i, _ := s.index(st.ID)
	s.streams = slices.Delete(s.streams, i, i+1)
	if st.waitingSince != loop.Never {
		s.waiting = slices.DeleteFunc(s.waiting, func(other *Stream) bool { return other == st })
	}
	if s.reading == st {
		s.reading = nil
	}
	s.priorities.remove(st.ID)
	s.Schedule()
}

// TryRead returns what has arrived of the body, or loop.ErrAgain. It returns io.EOF with or after the last bytes.
func (st *Stream) TryRead(p []byte) (int, error) {
	n := copy(p, st.in.Bytes())
	st.in.Consume(n)
	if st.in.Len() == 0 {
		st.in.Release(st.session.socket.Loop)
	}
	st.session.credit(n)
	st.adaptWindow(n)
	st.reopen()
	switch {
	case st.gotEnd && st.in.Len() == 0:
		return n, io.EOF
	case n > 0:
		return n, nil
	case st.err == io.EOF:
		return 0, io.ErrUnexpectedEOF
	case st.err != nil:
		return 0, st.err
	}
	return 0, loop.ErrAgain
}
