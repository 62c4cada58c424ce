package stream

import (
	"fmt"

	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/metric"
	"warmline/internal/session"
	"warmline/internal/shared/upstreams"
	"warmline/internal/upstream/pool"
)

// A Status is $status: how a session ended.
type Status int

// The statuses that nginx gives to sessions.
const (
	StatusOK            Status = 200
	StatusBadRequest    Status = 400
	StatusForbidden     Status = 403
	StatusInternalError Status = 500
	StatusBadGateway    Status = 502
	StatusUnavailable   Status = 503
)

// What else a step may return.
const (
	// proceed goes on to the next step.
	proceed Status = -iota - 1
	// suspended gives the task up. The step runs again at the next event, unless a relay has taken over.
	suspended
	// passed tells that another service has the connection.
	passed
)

// A Session is one client's connection, or its run of datagrams, from its first check to its log line.
type Session struct {
	session.Session
	Server *Server

	conn    *conn
	service *service
	// peer is nil for TCP.
	peer *peer
	// step indexes steps, and deadline is when it stops waiting for the client.
	step     int
	deadline loop.Instant
	// checked is the server whose checks were run last.
	checked *Server
	// hello is nil unless ssl_preread has found one.
	hello *hello
	// early is what had to be taken from the client before the handler.
	early loop.Buffer

	attempts upstreams.Attempts
	backend  *pool.Conn
	// relay gets the events while bytes are being passed on.
	relay loop.Handler

	// received and sent count the client's bytes.
	received, sent int64
	// status is 0 until the session is over.
	status  Status
	outcome metric.Outcome
	aborted bool
	common  session.Common
}

func (s *Session) begin(c *conn, at *service) {
	s.conn = c
	s.service = at
	s.Server = at.defaultServer()
	s.common.Begin(at.variables, &c.Client, nil, c.Opened)
	s.Open(s, &s.common)
	s.countOpen(1)
	if s.logs(logging.Info) {
		s.Server.ErrorLog.Printf(logging.Info, "*%d %sclient %s connected to %s", c.ID, s.logPrefix(), c.Remote, c.Local())
	}
}

// advance runs the steps that are left, until one ends the session or has to wait.
func (s *Session) advance() Status {
	for s.status == 0 && !s.aborted {
		if status := steps[s.step](s); status != proceed {
			return status
		}
		s.step++
		s.deadline = loop.Never
	}
	return max(s.status, StatusOK)
}

// finish is how a relay ends the session. The logs are written on a task, since they may have to wait.
func (s *Session) finish(status Status) {
	s.status = status
	s.relay = nil
	s.disconnect()
	s.conn.resume()
}

// disconnect lets go of the backend, and of further datagrams.
func (s *Session) disconnect() {
	s.Client.Timer.Cancel()
	if s.backend != nil {
		s.backend.Discard(pool.ClosedUnpooled)
		s.backend = nil
	}
	s.attempts.End(s.status == StatusOK)
	if s.peer != nil {
		s.peer.detach()
	}
}

// end writes the logs, and returns those to wait for.
func (s *Session) end(status Status) []logging.Sink {
	defer s.release()
	s.status = status
	s.disconnect()
	s.countEnd()
	if s.logs(logging.Debug) {
		s.Logf(logging.Debug, "session ended with status %d", status)
	}
	return s.LogBeforeClose(s.writeLogs)
}

func (s *Session) writeLogs() {
	for _, log := range s.Server.loggers {
		log(&s.Session)
	}
}

func (s *Session) release() {
	s.countOpen(-1)
	s.early.Release(s.Loop)
	if s.peer != nil {
		s.peer.release()
		s.peer = nil
	}
	s.Close()
	s.common.End()
}

// logs tells whether a message would be written, which saves boxing its arguments.
func (s *Session) logs(level logging.Level) bool { return s.Server.ErrorLog.Wants(level) }

func (s *Session) logPrefix() string {
	if s.peer != nil {
		return "udp "
	}
	return ""
}

// ServerName implements [session.Owner].
func (s *Session) ServerName() string { return s.Server.Name }

// ErrorLog implements [session.Owner].
func (s *Session) ErrorLog() logging.ErrorLog { return s.Server.ErrorLog }

// DescribeForLog implements [session.Owner].
func (s *Session) DescribeForLog(line []byte) []byte {
	line = fmt.Appendf(line, ", server: %s", s.service.address.Addr)
	if len(s.attempts.Record) == 0 {
		return line
	}
	a := s.attempts.Current()
	return fmt.Appendf(line, `, upstream: "%s", bytes from/to client:%d/%d, bytes from/to upstream:%d/%d`,
		a.Address, s.received, s.sent, a.Received, a.Sent)
}

// WarnsOfUninitialized implements [session.Owner].
func (s *Session) WarnsOfUninitialized() bool { return false }

// Cancelled implements [session.Owner]. A client that has only stopped sending may still be
// reading, and what one has written to a Unix socket is meant to arrive even after its close.
func (s *Session) Cancelled() error {
	if s.aborted || s.Client.Broken() && !s.Client.Remote.IsUnix() {
		return session.ErrClientGone
	}
	return nil
}
