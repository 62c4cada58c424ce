// Package h2conn runs HTTP/2 connections on a loop, for servers and clients alike:
// framing, flow control, the order of streams and the limits on floods. What
// header blocks mean, and when a connection ends, it leaves to an [Owner].
//
// A session has no task. It reads when its socket has an event, and writes once
// at the end of the loop's turn, so that many streams share a system call.
package h2conn

import (
	"time"

	"warmline/internal/loop"
	"warmline/internal/wire/http2"
)

// An Owner is one side's use of a session.
type Owner interface {
	// OnHead takes a whole header block, which it must pass to the session's
	// Decoder whatever becomes of it. An error ends the session.
	OnHead(h Head, block []byte) error
	// OnGoAway tells that streams above last were not processed.
	OnGoAway(last uint32, code http2.Code)
	// OnTurnEnd follows every turn of the loop in which the session did anything.
	OnTurnEnd()
}

// A Head says where a header block belongs.
type Head struct {
	ID uint32
	// Stream is nil unless the stream is in the session.
	Stream *Stream
	// New tells the first use of the ID. Abandoned tells that we may have reset it.
	New, Abandoned bool
	// End tells that the peer sends nothing more on the stream.
	End bool
}

// Options are what a session allows its peer.
type Options struct {
	// Server tells that the peer opens the streams, and is held to the limits on floods.
	Server bool
	// Streams is the most that the peer may open at once.
	Streams int
	// StreamWindow and Window are how much may wait unread, in a new stream and in all.
	StreamWindow, Window int64
	// Block is the longest header block.
	Block       int
	SendTimeout time.Duration
}

const (
	// LargestFrame is the longest frame accepted. DATA is never held to be whole.
	LargestFrame = 256 << 10
	// fullOutput is how much is queued before streams wait, and pausingOutput before reading does.
	fullOutput    = 64 << 10
	pausingOutput = 256 << 10
	firstOutput   = 16 << 10
)

// A Session is one HTTP/2 connection. It must not be copied once started.
type Session struct {
	Options
	Decoder http2.Decoder
	// PeerStreams is the most streams that the peer allows at once.
	PeerStreams int
	// Greeted tells that the peer's SETTINGS have come; Acknowledged, that it has ours.
	Greeted, Acknowledged bool
	// Ponged tells that the peer has answered a PING.
	Ponged bool
	// Heard is when something last arrived.
	Heard loop.Instant

	socket *loop.Conn
	owner  Owner
	reader
	out loop.Buffer
	err error

	streams []*Stream // by ID
	waiting []*Stream // for the connection's window, or for room
	open    int
	// lastID is the highest stream that was opened, and lastReset that we have reset.
	lastID, lastReset uint32
	priorities        priorities
	guard             guard

	sendWindow, receiveWindow int64
	owed                      int64 // read, but not yet returned to the peer's window
	borrowed                  int64 // by its streams, from a WindowFund
	peerWindow                int64
	peerFrame                 int
	lastData                  loop.Instant // when DATA was last queued
	mustEmptyTable            bool

	// stall runs while the peer takes nothing; resume, when reading gave way to other sockets.
	stall, resume   loop.Timer
	scheduled, idle bool
}

// Start sends our side of the preface. A server takes over early, what it has
// already read. A client's session begins asleep.
func (s *Session) Start(socket *loop.Conn, owner Owner, options Options, early *loop.Buffer) {
	s.socket = socket
	s.owner = owner
	s.Options = options
	s.sendWindow = http2.DefaultWindow
	s.peerWindow = http2.DefaultWindow
	s.peerFrame = http2.DefaultFrameSize
	s.receiveWindow = options.Window
	s.PeerStreams = http2.MaxStreamID
	s.Wake()
	s.idle = !s.Server
	socket.SetNoDelay()
	out, first := s.begin(128), http2.Setting{ID: http2.SettingEnablePush}
	if s.Server {
		s.in, *early = *early, loop.Buffer{}
		s.awaitsPreface = true
		first = http2.Setting{ID: http2.SettingMaxStreams, Value: uint32(s.Streams)}
	} else {
		out = append(out, http2.Preface...)
	}
	settings := []http2.Setting{
		first, {ID: http2.SettingInitialWindow, Value: uint32(s.StreamWindow)}, {ID: http2.SettingMaxFrameSize, Value: LargestFrame},
		{ID: http2.SettingConnectProtocol, Value: 1},
	}
	if !s.Server {
		settings = settings[:len(settings)-1]
	}
	out = http2.AppendSettings(out, settings...)
	s.queue(http2.AppendWords(out, http2.WindowUpdate, 0, uint32(s.Window-http2.DefaultWindow)))
}

// Err returns why the session can carry nothing more: an [*http2.Violation], io.EOF or the socket's error.
func (s *Session) Err() error { return s.err }

// Len counts the streams that have not been closed with [Stream.Close].
func (s *Session) Len() int { return len(s.streams) }

// Open counts the streams that are open as the peer sees it.
func (s *Session) Open() int { return s.open }

// LastID returns the highest stream ID used.
func (s *Session) LastID() uint32 { return s.lastID }

// Flushed tells that all output has reached the kernel, or never will.
func (s *Session) Flushed() bool { return s.out.Len() == 0 && s.stall.Due() == loop.Never }

// OnEvent moves the session on when its socket is ready.
func (s *Session) OnEvent() {
	if s.stall.Due() != loop.Never {
		s.flush()
	}
	s.read()
	s.serveWaiting()
	s.Schedule()
}

// Schedule makes sure that the output is sent, and the owner called, at the end of this turn.
func (s *Session) Schedule() {
	if !s.scheduled && !s.idle {
		s.scheduled = true
		s.socket.Loop.AtTurnEnd((*turnEnd)(s))
	}
}

type turnEnd Session

func (t *turnEnd) OnEvent() {
	s := (*Session)(t)
	for s.flush(); s.serveWaiting(); {
		s.flush()
	}
	if s.paused && s.out.Len() < pausingOutput {
		s.readLater()
	}
	s.scheduled = false
	if !s.idle {
		s.owner.OnTurnEnd()
	}
}

// GoAway tells the peer that no stream above last will be processed.
func (s *Session) GoAway(last uint32, code http2.Code) {
	s.queueWords(http2.GoAway, 0, last, uint32(code))
}

// Ping asks the peer for a sign of life.
func (s *Session) Ping() { s.queueWords(http2.Ping, 0, 0, 0) }

// Fail ends every stream. A violation is reported to the peer.
func (s *Session) Fail(err error) {
	if s.err != nil {
		return
	}
	if v, ok := err.(*http2.Violation); ok && s.Server {
		s.GoAway(s.lastID, v.Code)
	} else if ok {
		s.GoAway(0, v.Code)
	}
	s.err = err
	for _, stream := range s.streams {
		stream.fail(err)
	}
	s.Schedule()
}

// Sleep cuts a session without streams loose from its loop, until Wake. Only
// OnTurnEnd may call it. [Session.Tend] looks after it meanwhile.
func (s *Session) Sleep() {
	s.idle = true
	s.stall.Cancel()
	s.resume.Cancel()
}

// Wake ties the session to the loop that its socket is on now.
func (s *Session) Wake() {
	s.idle = false
	s.stall.Init(s.socket.Loop, (*stalled)(s))
	s.resume.Init(s.socket.Loop, s)
}

// Tend answers what has arrived for a sleeping session, and tells whether it is still good.
func (s *Session) Tend() bool {
	s.read()
	return s.flush() && s.err == nil && !s.paused
}

// Drop sends what it can at once, and gives up on the rest.
func (s *Session) Drop() {
	s.flush()
	s.dropOutput()
	s.Schedule()
}

// Release sends what it can at once, and frees the session. The owner closes the socket.
func (s *Session) Release() {
	s.Sleep()
	if !s.socket.Closed() {
		s.flush()
	}
	l := s.socket.Loop
	s.in.Release(l)
	s.block.Release(l)
	s.out.Release(l)
}
