package h3

import (
	"context"

	"github.com/quic-go/quic-go"

	"warmline/internal/loop"
	"warmline/internal/wire/http3"
)

// mostFeedback limits what waits for a client that does not read our decoder stream.
const mostFeedback = 64 << 10

var (
	errSideStream     = &http3.Violation{Code: http3.StreamCreationError, What: "a push stream, or a second stream of one type"}
	errSideStreamEnd  = &http3.Violation{Code: http3.ClosedCriticalStream, What: "the end of a critical stream"}
	errUnreadFeedback = &http3.Violation{Code: http3.ExcessiveLoad, What: "field sections without reading their acknowledgements"}
)

// sideStreams are a connection's streams that go one way, and carry no requests.
type sideStreams struct {
	// control and feedback are ours. The latter is QPACK's decoder stream, which begins with its first use.
	control, feedback outbound
	feedbackBegun     bool
	scratch           [16]byte

	// opened tells, by type, which streams the client has opened.
	opened        [http3.DecoderStream + 1]bool
	clientControl http3.ControlReader
}

func (s *sideStreams) release() {
	s.control.release()
	s.feedback.release()
}

// openSideStreams sends SETTINGS along with the handshake, so that the client's first requests can rely on them.
func openSideStreams(transport *quic.Conn, streams int) (control, feedback *quic.SendStream, err error) {
	control, err = transport.OpenUniStream()
	if err != nil {
		return nil, nil, err
	}
	feedback, err = transport.OpenUniStream()
	if err != nil {
		return nil, nil, err
	}
	_, err = control.Write(http3.AppendFrame([]byte{http3.ControlStream}, http3.Settings,
		http3.SettingTableCapacity, http3.TableCapacity,
		http3.SettingBlockedStreams, uint64(streams),
		http3.SettingConnectProtocol, 1))
	return control, feedback, err
}

func (c *conn) sendFeedback(instruction []byte) {
	side := &c.side
	switch {
	case len(instruction) == 0 || c.failure != nil:
		return
	case side.feedback.queued.Len() > mostFeedback:
		c.reject(errUnreadFeedback)
		return
	case !side.feedbackBegun:
		side.feedbackBegun = true
		side.feedback.queue([]byte{http3.DecoderStream})
	}
	side.feedback.write(instruction)
}

// acceptSideStreams runs on a goroutine.
func (c *conn) acceptSideStreams(transport *quic.Conn) {
	for {
		accepted, err := transport.AcceptUniStream(context.Background())
		if err != nil {
			return
		}
		s := &sideStream{conn: c, quic: accepted}
		s.in.init(c.home, accepted, s)
		c.home.Post(s.OnEvent)
	}
}

// A sideStream is one that the client has opened.
type sideStream struct {
	conn *conn
	quic *quic.ReceiveStream
	in   inbound
	// prefix collects the number that begins the stream, until its kind is known.
	prefix []byte
	known  bool
	kind   uint64
}

// OnEvent takes what has arrived.
func (s *sideStream) OnEvent() {
	for c := s.conn; c.failure == nil && s.kind <= http3.DecoderStream; {
		p, err := s.in.peek()
		switch {
		case err == loop.ErrAgain, err != nil && !isStreamsOwn(err):
			return
		case err != nil && !s.known:
			s.drop()
			return
		case err != nil:
			err = errSideStreamEnd
		case !s.known:
			err = s.learnKind(p[0])
			s.in.consume(1)
		default:
			err = s.read(p)
			s.in.consume(len(p))
		}
		if err != nil {
			c.reject(err)
		}
	}
}

// learnKind takes the next byte of the prefix.
func (s *sideStream) learnKind(b byte) error {
	s.prefix = append(s.prefix, b)
	kind, size := http3.ParseNumber(s.prefix)
	s.kind = kind
	s.known = size > 0
	switch opened := &s.conn.side.opened; {
	case !s.known:
	case kind > http3.DecoderStream:
		s.drop()
	case kind == http3.PushStream || opened[kind]:
		return errSideStream
	default:
		opened[kind] = true
	}
	return nil
}

func (s *sideStream) drop() {
	s.quic.CancelRead(quic.StreamErrorCode(http3.StreamCreationError))
	s.quic.ReleaseStreamCredit()
}

// read drops the decoder stream's bytes, since we insert nothing in the client's table.
func (s *sideStream) read(p []byte) error {
	switch c := s.conn; s.kind {
	case http3.ControlStream:
		return c.side.clientControl.Read(p)
	case http3.EncoderStream:
		if err := c.decoder.Update(p, c.limits.Field); err != nil {
			return err
		}
		c.sendFeedback(c.decoder.AppendInserted(c.side.scratch[:0]))
		for _, request := range c.streams {
			if request.blocked {
				request.OnEvent()
			}
		}
	}
	return nil
}
