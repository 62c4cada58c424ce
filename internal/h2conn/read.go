package h2conn

import (
	"warmline/internal/loop"
	"warmline/internal/wire/http2"
)

const (
	readSize = 64 << 10
	// readPerTurn is how much is read before other sockets get their turn.
	readPerTurn = 256 << 10
)

// A reader is a session's place in its input.
type reader struct {
	in    loop.Buffer
	frame http2.Frame
	// left and padding are what is still to come of the frame, once inFrame is set.
	left, padding int
	inFrame       bool
	// reading is the stream that takes the DATA frame, if any does.
	reading *Stream
	// block collects a header block that comes in parts. opening is its HEADERS frame.
	block   loop.Buffer
	opening http2.Frame
	inBlock bool

	awaitsPreface, paused bool
}

// PendingHead returns the stream whose header block has partly arrived, or 0.
func (s *Session) PendingHead() uint32 { return s.opening.Stream }

func (s *Session) read() {
	l := s.socket.Loop
	s.paused = false
	for total := 0; s.parse(); {
		if !s.socket.Readable() {
			break
		}
		if total >= readPerTurn {
			s.readLater()
			break
		}
		n, err := s.socket.TryRead(s.in.Room(l, readSize-s.in.Len()%(readSize/2)))
		s.in.Grew(n)
		if n > 0 {
			s.Heard = l.Now()
			total += n
		} else if err == loop.ErrAgain {
			break
		} else if err != nil {
			s.Fail(err)
		}
	}
	s.in.Shrink(l)
}

func (s *Session) readLater() {
	s.paused = s.idle
	if !s.idle {
		s.resume.Set(s.socket.Loop.After(1))
	}
}

// parse handles the input, and tells whether to read more.
func (s *Session) parse() bool {
	for s.err == nil {
		// Replies must not pile up for a peer that does not read.
		s.paused = s.out.Len() >= pausingOutput
		if s.paused {
			return false
		}
		n, err := s.step(s.in.Bytes())
		s.in.Consume(n)
		if err != nil {
			s.Fail(err)
		} else if n == 0 {
			return true
		}
	}
	return false
}

// step handles the start of data, and returns how much that was.
func (s *Session) step(data []byte) (int, error) {
	switch {
	case s.inFrame:
		return s.takePayload(data)
	case s.awaitsPreface:
		n := min(len(data), len(http2.Preface))
		if string(data[:n]) != http2.Preface[:n] {
			return 0, http2.Violatef(http2.ProtocolError, "invalid connection preface")
		}
		s.awaitsPreface = n < len(http2.Preface)
		if s.awaitsPreface {
			n = 0
		}
		return n, nil
	case len(data) < http2.HeaderSize:
		return 0, nil
	}
	f := http2.ParseFrame(data)
	fixed, err := s.check(f)
	if err != nil {
		return 0, err
	}
	if f.Type == http2.Headers {
		s.opening = f
	}
	data = data[http2.HeaderSize:]
	if len(data) < fixed {
		return 0, nil
	}
	s.frame = f
	s.left = f.Length - fixed
	s.padding = 0
	s.inFrame = true
	err = s.beginFrame(data[:fixed])
	if err != nil {
		return 0, err
	}
	n, err := s.takePayload(data[fixed:])
	return http2.HeaderSize + fixed + n, err
}

// check judges a frame by its header. It returns how much of the payload is needed in one piece.
func (s *Session) check(f http2.Frame) (fixed int, err error) {
	forStream, exact := f.Stream != 0, true
	switch f.Type {
	case http2.Data, http2.Headers:
		forStream = true
		exact = false
		if f.Has(http2.Padded) {
			fixed++
		}
		if f.Type == http2.Headers && f.Has(http2.HasPriority) {
			fixed += prioritySize
		}
	case http2.Continuation:
		forStream = true
		exact = false
	case http2.Priority:
		forStream = true
		fixed = prioritySize
	case http2.Reset:
		forStream = true
		fixed = 4
	case http2.WindowUpdate:
		fixed = 4
	case http2.Ping:
		forStream = false
		fixed = 8
	case http2.GoAway:
		forStream = false
		exact = false
		fixed = 8
	case http2.Settings:
		forStream = false
		if !f.Has(http2.Ack) {
			fixed = min(f.Length, http2.DefaultFrameSize) / http2.SettingSize * http2.SettingSize
		}
	case http2.PushPromise:
		return 0, http2.Violatef(http2.ProtocolError, "PUSH_PROMISE frame")
	default:
		exact = false
	}
	switch {
	case s.inBlock != (f.Type == http2.Continuation) || s.inBlock && f.Stream != s.opening.Stream:
		return 0, http2.Violatef(http2.ProtocolError, "unexpected %v frame", f.Type)
	case f.Length > LargestFrame || f.Length < fixed || exact && f.Length != fixed:
		return 0, http2.Violatef(http2.FrameSizeError, "%v frame with incorrect length %d", f.Type, f.Length)
	case forStream != (f.Stream != 0):
		return 0, http2.Violatef(http2.ProtocolError, "%v frame with incorrect identifier %d", f.Type, f.Stream)
	}
	return fixed, nil
}

// beginFrame handles the part of a frame that check asked for.
func (s *Session) beginFrame(fixed []byte) error {
	f := s.frame
	if f.Type != http2.Data && f.Type != http2.Headers {
		return s.control(fixed)
	}
	if f.Has(http2.Padded) {
		s.padding = int(fixed[0])
		fixed = fixed[1:]
		s.left -= s.padding
		if s.left < 0 {
			return http2.Violatef(http2.ProtocolError, "%v frame with more padding than length", f.Type)
		}
	}
	if f.Type == http2.Data {
		return s.beginData()
	}
	s.inBlock = true
	if f.Stream%2 == 0 || !s.Server && f.Stream > s.lastID {
		return http2.Violatef(http2.ProtocolError, "HEADERS frame with incorrect identifier %d", f.Stream)
	}
	if len(fixed) > 0 {
		return s.prioritize(f.Stream, fixed)
	}
	return nil
}

// unused tells a stream that has never been opened.
func (s *Session) unused(id uint32) bool { return id%2 == 0 || id > s.lastID }

func (s *Session) beginData() error {
	f := s.frame
	if s.unused(f.Stream) {
		return http2.Violatef(http2.ProtocolError, "DATA frame for idle stream %d", f.Stream)
	}
	s.receiveWindow -= int64(f.Length)
	if s.receiveWindow < 0 {
		return http2.Violatef(http2.FlowControlError, "DATA frame beyond the connection's window")
	}
	if s.left == 0 {
		s.charge(frameCost)
	} else {
		s.guard.earn()
	}
	switch st := s.find(f.Stream); {
	case (st == nil || st.closed) && f.Stream > s.lastReset:
		s.Refuse(f.Stream, http2.StreamClosed)
	case st == nil || st.closed:
	case st.gotEnd:
		st.Reject(http2.Violatef(http2.StreamClosed, "DATA frame for half-closed stream %d", f.Stream))
	case int64(f.Length) > st.receiveWindow:
		st.Reject(http2.Violatef(http2.FlowControlError, "DATA frame beyond the window of stream %d", f.Stream))
	default:
		// The rest is taken from the window as it arrives.
		s.reading = st
		st.receiveWindow -= int64(f.Length - s.left)
	}
	s.credit(f.Length - s.left)
	return nil
}

// takePayload handles as much of the current frame as data has.
func (s *Session) takePayload(data []byte) (int, error) {
	f, l := s.frame, s.socket.Loop
	part := data[:min(len(data), s.left)]
	skipped := min(len(data)-len(part), s.padding)
	s.left -= len(part)
	s.padding -= skipped
	s.inFrame = s.left+s.padding > 0
	var err error
	switch f.Type {
	case http2.Data:
		s.takeData(part)
	case http2.Headers, http2.Continuation:
		whole := !s.inFrame && f.Has(http2.EndHeaders)
		if s.block.Len()+len(part)+s.left > s.Block {
			return 0, http2.ErrLongBlock
		}
		if !whole || s.block.Len() > 0 {
			s.block.Append(l, part)
			if whole {
				err = s.endBlock(s.block.Bytes())
				s.block.Release(l)
			}
		} else {
			err = s.endBlock(part)
		}
	}
	return len(part) + skipped, err
}

func (s *Session) takeData(part []byte) {
	st := s.reading
	if !s.inFrame {
		s.reading = nil
	}
	if st == nil || st.closed {
		s.credit(len(part))
		return
	}
	st.in.Append(s.socket.Loop, part)
	st.Received += int64(len(part))
	st.receiveWindow -= int64(len(part))
	if !s.inFrame && s.frame.Has(http2.EndStream) {
		st.EndReceiving()
	} else if len(part) == 0 {
		st.reopen() // padding takes from the window too
		return
	}
	st.handler.OnEvent()
}

func (s *Session) endBlock(block []byte) error {
	id := s.opening.Stream
	h := Head{ID: id, New: id > s.lastID, Abandoned: id <= s.lastReset, End: s.opening.Has(http2.EndStream)}
	s.opening = http2.Frame{}
	s.inBlock = false
	if h.New {
		s.lastID = id
	} else {
		h.Stream = s.find(id)
	}
	return s.owner.OnHead(h, block)
}
