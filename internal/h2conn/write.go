package h2conn

import (
	"warmline/internal/loop"
	"warmline/internal/wire/http2"
)

// begin returns a slice with room for n bytes, to append frames to and pass to queue.
func (s *Session) begin(n int) []byte {
	if s.out.Len() == 0 {
		n = max(n, firstOutput)
	}
	return s.out.Begin(s.socket.Loop, n)
}

func (s *Session) queue(frames []byte) {
	if s.err == nil {
		s.out.End(s.socket.Loop, frames)
	}
	s.Schedule()
}

func (s *Session) queueWords(t http2.Type, stream uint32, words ...uint32) {
	s.queue(http2.AppendWords(s.begin(http2.HeaderSize+4*len(words)), t, stream, words...))
}

// write sends what the socket takes. It calls no handler, so a stream may use
// it in the middle of its own work; a failure is met again by flush.
func (s *Session) write() (err error) {
	l := s.socket.Loop
	moved := false
	for s.out.Len() > 0 && err == nil {
		var n int
		n, err = s.socket.TryWrite(s.out.Bytes(), nil, false)
		s.out.Consume(n)
		moved = moved || n > 0
	}
	if err == nil {
		err = s.socket.Flush()
	}
	if err == loop.ErrAgain && !s.idle && (moved || s.stall.Due() == loop.Never) {
		s.stall.Set(l.After(s.SendTimeout))
	}
	return err
}

// flush writes what the socket takes, and tells whether that was all.
func (s *Session) flush() bool {
	err := s.write()
	if err == loop.ErrAgain {
		return false
	}
	if err != nil {
		s.read() // the peer's last words may explain it
		s.Fail(err)
	}
	s.dropOutput()
	return err == nil
}

func (s *Session) dropOutput() {
	s.out.Release(s.socket.Loop)
	s.stall.Set(loop.Never)
}

// stalled is a Session as the handler of its timer for sending.
type stalled Session

func (t *stalled) OnEvent() {
	s := (*Session)(t)
	s.Fail(loop.ErrTimeout)
	s.dropOutput()
	s.socket.Reset()
	s.Schedule()
}

// hasRoom tells whether a stream may queue more.
func (s *Session) hasRoom() bool {
	if !s.socket.Writable() {
		return s.out.Len() < firstOutput/2
	}
	return s.out.Len() < fullOutput
}

// Refuse resets a stream that is not in the session.
func (s *Session) Refuse(id uint32, code http2.Code) {
	s.Ignore(id)
	s.queueWords(http2.Reset, id, uint32(code))
}

// Ignore drops whatever else comes for a stream that is not in the session.
func (s *Session) Ignore(id uint32) {
	s.lastReset = max(s.lastReset, id)
	s.priorities.remove(id)
	s.charge(frameCost)
}

// SendHead queues a header block, which flow control does not hold back.
func (st *Stream) SendHead(block []byte, end bool) error {
	s := st.session
	if st.err != nil {
		return st.err
	}
	f := http2.Frame{Type: http2.Headers, Stream: st.ID}
	if end {
		f.Flags = http2.EndStream
	}
	out := s.begin(len(block) + (len(block)/s.peerFrame+2)*(http2.HeaderSize+1))
	if s.mustEmptyTable {
		s.mustEmptyTable = false
		f.Length = 1
		out = append(f.Append(out), http2.EmptyTable)
		f.Type = http2.Continuation
		f.Flags = 0
	}
	for ; f.Flags&http2.EndHeaders == 0; f.Type, f.Flags = http2.Continuation, f.Flags&http2.EndHeaders {
		f.Length = min(len(block), s.peerFrame)
		if f.Length == len(block) {
			f.Flags |= http2.EndHeaders
		}
		out = append(f.Append(out), block[:f.Length]...)
		block = block[f.Length:]
	}
	s.queue(out)
	s.guard.earn()
	if end {
		st.endSending()
	}
	return nil
}

// Send queues a, then b, as far as the windows and the room allow, in frames of
// at most size bytes. With end set the last of them ends the stream. If it
// returns loop.ErrAgain, the stream's handler is told when to go on.
func (st *Stream) Send(a, b []byte, size int, end bool) (sent int, err error) {
	s := st.session
	size = min(size, s.peerFrame, fullOutput)
	for left := len(a) + len(b); st.err == nil && !st.sentEnd && (left > 0 || end); {
		n := int(max(min(int64(min(left, size)), st.sendWindow, s.sendWindow), 0))
		if left > 0 && (n == 0 || !s.hasRoom()) {
			if st.sendWindow > 0 {
				st.wait()
			}
			return sent, loop.ErrAgain
		}
		f := http2.Frame{Type: http2.Data, Stream: st.ID, Length: n}
		left -= n
		if left == 0 && end {
			f.Flags = http2.EndStream
		}
		fromA := min(n, len(a))
		s.queue(append(append(f.Append(s.begin(http2.HeaderSize+n)), a[:fromA]...), b[:n-fromA]...))
		a = a[fromA:]
		b = b[n-fromA:]
		sent += n
		st.sendWindow -= int64(n)
		s.sendWindow -= int64(n)
		s.lastData = s.socket.Loop.Now()
		s.guard.sent(n)
		if f.Flags != 0 {
			st.endSending()
		}
		if !s.hasRoom() {
			_ = s.write()
		}
	}
	if sent == 0 || len(a)+len(b) > 0 {
		err = st.err
	}
	return sent, err
}

// SendRoom returns about how much of n bytes Send would pass on to the kernel without waiting.
func (st *Stream) SendRoom(n int) int {
	s := st.session
	allowed := int(min(int64(n), st.sendWindow, s.sendWindow))
	if allowed <= 0 || !s.hasRoom() {
		return 0
	}
	return max(s.socket.SendRoom(allowed+s.out.Len())-s.out.Len(), 0)
}

// AwaitsTurn tells that the stream waits only behind others, which have moved since then.
func (st *Stream) AwaitsTurn(since loop.Instant) bool {
	return st.waitingSince != loop.Never && st.sendWindow > 0 && st.session.lastData > since
}

// Congested tells that the peer is not taking what was sent.
func (s *Session) Congested() bool { return s.out.Len() >= pausingOutput/2 && s.write() != nil }
