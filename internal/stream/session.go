package stream

import (
	"fmt"

	"warmline/internal/logging"
	"warmline/internal/session"
	"warmline/internal/shared/block"
)

// A Status is $status: how a session ended.
type Status int

// The statuses that nginx gives to sessions.
const (
	StatusOK            Status = 200
	StatusForbidden     Status = 403
	StatusInternalError Status = 500
)

// A Session is one client's connection, from its first check to its log line.
type Session struct {
	session.Session
	Server *Server
	// Sent counts the bytes that have gone to the client.
	Sent int64

	status Status
	common session.Common
}

// serve runs the checks, the handler and the logs, and ends the session. It returns the logs to wait for.
func (s *Session) serve() []logging.Sink {
	defer s.common.End()
	defer s.Close()
	s.status = s.check()
	if s.status == StatusOK {
		s.status = s.Server.handler(s)
	}
	return s.LogBeforeClose(s.log)
}

func (s *Session) check() Status {
	for _, phase := range s.Server.checks {
		if status := s.checkPhase(phase); status != StatusOK {
			return status
		}
	}
	return StatusOK
}

func (s *Session) checkPhase(checks []block.Check) Status {
	for _, check := range checks {
		switch verdict := check(&s.Session); {
		case s.Failed():
			return StatusInternalError
		case verdict == block.Allow:
			return StatusOK
		case verdict == block.Deny:
			s.Logf(logging.Error, "access forbidden by rule")
			return StatusForbidden
		case verdict != block.Undecided:
			return Status(verdict)
		}
	}
	return StatusOK
}

func (s *Session) log() {
	for _, log := range s.Server.loggers {
		log(&s.Session)
	}
}

// ServerName implements [session.Owner].
func (s *Session) ServerName() string { return s.Server.Name }

// ErrorLog implements [session.Owner].
func (s *Session) ErrorLog() logging.ErrorLog { return s.Server.ErrorLog }

// DescribeForLog implements [session.Owner].
func (s *Session) DescribeForLog(line []byte) []byte {
	return fmt.Appendf(line, ", server: %s", s.Client.Local())
}

// WarnsOfUninitialized implements [session.Owner].
func (s *Session) WarnsOfUninitialized() bool { return false }

// Cancelled implements [session.Owner]. A client that has only stopped sending may still be reading.
func (s *Session) Cancelled() error {
	if s.Client.Broken() {
		return session.ErrClientGone
	}
	return nil
}
