package front

import (
	"io"
	"slices"
	"strings"
	"time"

	"warmline/internal/conf"
	"warmline/internal/engine"
	"warmline/internal/h2conn"
	"warmline/internal/http/front/mux"
	"warmline/internal/http/httpd"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/wire/header"
	"warmline/internal/wire/http2"
)

// An http2Conn is what a conn has once it speaks HTTP/2. It takes over the
// socket's events and the timer. Each stream has a task; the connection has none.
type http2Conn struct {
	h2conn.Session
	c *conn
	// core is a copy, so that the connection does not keep a configuration alive.
	core   http2Core
	limits http2.Limits
	// accepted counts the streams begun, of which lastAccepted was the last.
	accepted     int
	lastAccepted uint32
	// timedHead is the stream whose partial header the timer was set for; expiredHead, ran out for.
	timedHead, expiredHead uint32
	// idleUntil is when a connection without streams is closed.
	idleUntil loop.Instant
	leaving   bool
}

// http2Core is the part of [httpd.Core] that applies to a whole connection.
type http2Core struct {
	HeaderTimeout, KeepaliveTimeout, KeepaliveTime, KeepaliveMinTimeout time.Duration
	KeepaliveRequests                                                   int
}

// uploadWindow is the most of client_body_buffer_size that becomes a stream's window.
const uploadWindow = 1 << 20

// storingWindow is the least for a body that is stored, which waits unread only for the disk.
const storingWindow = 128 << 10

// wantsHTTP2 looks at a connection's first bytes.
func (c *conn) wantsHTTP2() bool {
	if c.Secure() {
		return c.NegotiatedProtocol() == "h2"
	}
	data := loop.View(c.in.Bytes())
	return strings.HasPrefix(http2.Preface, data[:min(len(data), len(http2.Preface))]) &&
		c.service().offersHTTP2(c.service().Default) && !c.service().Listen.Has("ssl")
}

func (c *conn) startHTTP2(server *httpd.Server) {
	l, service := c.Loop, c.service()
	core, settings := server.Core, service.http2[server.Index]
	h := &http2Conn{c: c, idleUntil: l.After(core.HeaderTimeout)}
	h.core = http2Core{core.HeaderTimeout, core.KeepaliveTimeout, core.KeepaliveTime, core.KeepaliveMinTimeout, core.KeepaliveRequests}
	h.limits = mux.Limits(core, service.mostFields)
	c.http2 = h
	c.Handler = h
	c.Timer.Cancel()
	c.Timer.Init(l, (*http2Timeout)(h))
	streams := min(settings.streams, http2.MaxStreamID)
	h.Start(&c.Conn, h, h2conn.Options{
		Server: true, Streams: streams, StreamWindow: settings.preread, SendTimeout: core.SendTimeout,
		// Streams that nobody reads cannot use up the connection's window.
		Window: min(int64(streams)*settings.preread+16*uploadWindow, http2.MaxWindow),
		Block:  h.limits.Total + http2.DefaultFrameSize,
	}, &c.in)
	h.OnEvent()
}

// OnHead implements [h2conn.Owner].
func (h *http2Conn) OnHead(head h2conn.Head, block []byte) (err error) {
	l := h.c.Loop
	s := takeStream(h.c.Shard)
	s.fields, err = h.Decoder.Decode(s.fields, block, &s.arena, h.limits)
	if err != nil {
		s.recycle(h.c.Shard)
		return err
	}
	if !head.New {
		defer s.recycle(h.c.Shard)
		return h.takeTrailer(head, s.fields)
	}
	if !h.admit(head) {
		s.recycle(h.c.Shard)
		return nil
	}
	h.Add(&s.Stream, head.ID, s)
	s.conn = h
	s.headSize = len(block)
	s.began = l.Now()
	s.bodiless = head.End
	if head.End {
		s.EndReceiving()
	}
	h.c.Enter(engine.Serving)
	h.accepted = h.accepted + 1
	h.lastAccepted = head.ID
	if core := &h.core; core.KeepaliveTimeout == 0 || h.accepted >= core.KeepaliveRequests ||
		l.Now()-h.c.Opened > core.KeepaliveTime || h.c.ListenerClosed() {
		h.leave()
	}
	l.Go(s)
	return nil
}

func (h *http2Conn) admit(head h2conn.Head) bool {
	switch {
	case h.leaving || head.Abandoned:
		h.Ignore(head.ID)
	// A stream that was reset counts until its work has stopped, with room for honest cancellations.
	case h.Open() >= h.Streams || h.Len() >= 2*h.Streams:
		h.c.Logf(logging.Info, "concurrent streams exceeded %d", h.Streams)
		h.Refuse(head.ID, http2.RefusedStream)
	case !head.End && !h.Acknowledged && h.StreamWindow < http2.DefaultWindow:
		h.c.Logf(logging.Info, "client sent stream with data before settings were acknowledged")
		h.Refuse(head.ID, http2.RefusedStream)
	default:
		return true
	}
	return false
}

// takeTrailer ends a request's body. The fields are dropped, as those of a chunked body are.
func (h *http2Conn) takeTrailer(head h2conn.Head, fields header.List) error {
	switch s := head.Stream; {
	case s != nil && s.GotEnd():
		return http2.Violatef(http2.StreamClosed, "HEADERS frame for half-closed stream %d", head.ID)
	case s != nil && s.Err() != nil && !head.Abandoned:
		h.Refuse(head.ID, http2.StreamClosed)
	case !head.End || slices.ContainsFunc(fields, func(f header.Field) bool { return http2.IsPseudo(&f) }):
		return http2.Violatef(http2.ProtocolError, "invalid trailer, or a second header, for stream %d", head.ID)
	case (s == nil || s.Err() != nil) && head.Abandoned:
		h.Ignore(head.ID)
	case s == nil:
		return http2.Violatef(http2.ProtocolError, "HEADERS frame with incorrect identifier %d, the last was %d", head.ID, h.LastID())
	default:
		s.EndReceiving()
		s.Handler().OnEvent()
	}
	return nil
}

// OnGoAway implements [h2conn.Owner]. It concerns only pushed streams, and there are none.
func (h *http2Conn) OnGoAway(uint32, http2.Code) {}

// leave lets the streams finish, and takes no more.
func (h *http2Conn) leave() {
	if !h.leaving {
		h.leaving = true
		h.GoAway(h.lastAccepted, http2.NoError)
	}
}

// OnTurnEnd implements [h2conn.Owner].
func (h *http2Conn) OnTurnEnd() {
	c, l := h.c, h.c.Loop
	if h.Len() == 0 && (h.Err() != nil || h.leaving) {
		if h.Flushed() {
			h.finish()
		}
		return
	}
	if h.Len() == 0 && h.Flushed() && c.State() == engine.Serving {
		c.Enter(engine.Idle)
		if h.accepted > 0 {
			h.idleUntil = l.After(h.core.KeepaliveTimeout)
			c.SparedUntil = l.After(h.core.KeepaliveMinTimeout)
		}
	}
	switch pending := h.PendingHead(); {
	case pending != 0 && pending == h.timedHead:
	case pending != 0:
		h.timedHead = pending
		c.Timer.Set(l.After(h.core.HeaderTimeout))
	case c.State() == engine.Idle:
		c.Timer.Set(h.idleUntil)
	default:
		c.Timer.Set(loop.Never)
	}
}

// http2Timeout is an http2Conn as the handler of the connection's timer.
type http2Timeout http2Conn

func (t *http2Timeout) OnEvent() {
	h := (*http2Conn)(t)
	switch pending := h.PendingHead(); {
	case pending == 0:
		h.leave()
	case pending > max(h.LastID(), h.expiredHead):
		// The rest may still come, and keep the other streams alive.
		h.c.Logf(logging.Info, "client timed out (%s) while reading client request headers", conf.Cause(loop.ErrTimeout))
		h.expiredHead = pending
		h.idleUntil = h.c.Loop.After(max(h.core.HeaderTimeout, h.core.KeepaliveTimeout))
		h.Refuse(pending, http2.ProtocolError)
		h.c.Timer.Set(h.idleUntil)
	default:
		h.leave()
		h.Fail(loop.ErrTimeout)
	}
}

// finish ends a connection that has no streams.
func (h *http2Conn) finish() {
	c := h.c
	v, violated := h.Err().(*http2.Violation)
	switch err := h.Err(); {
	case violated:
		c.Logf(logging.Info, "client sent %v while processing HTTP/2 connection", v)
	case err == loop.ErrTimeout:
		c.Logf(logging.Info, "client timed out (%s) while processing HTTP/2 connection", conf.Cause(err))
	}
	h.Release()
	c.http2 = nil
	c.Handler = c
	c.Timer.Cancel()
	c.Timer.Init(c.Loop, (*connTimeout)(c))
	if core := c.service().Default.Core; (violated || h.Err() == nil) && !c.Closed() && core.LingeringClose != httpd.LingerOff {
		c.linger(core)
	} else {
		c.end()
	}
}

// abort closes the socket now. The connection ends when its streams have noticed.
func (h *http2Conn) abort() {
	h.leave()
	h.Fail(io.ErrClosedPipe)
	if h.Len() == 0 {
		h.finish()
		return
	}
	h.Drop()
	h.c.Close()
}
