package session

import (
	"fmt"

	"warmline/internal/logging"
)

// logState is what a session remembers of its logging.
type logState struct {
	// lastError is the error log that the session last wrote to.
	lastError logging.ErrorLog
	// quiet are the logs to wait for before the connection closes, if collects is set.
	quiet    []logging.Sink
	collects bool
}

// Logf writes to the error log, with nginx's description of the session.
func (s *Session) Logf(level logging.Level, format string, args ...any) {
	log := s.Owner.ErrorLog()
	if !log.Wants(level) {
		return
	}
	line := fmt.Appendf(nil, "*%d ", s.Client.ID)
	line = fmt.Appendf(line, format, args...)
	line = s.Remote.AppendHost(append(line, ", client: "...))
	log.Write(s.Loop.ID, level, string(s.Owner.DescribeForLog(line)))
	s.logs.lastError = log
}

// WriteLog adds a line to an access log.
func (s *Session) WriteLog(sink logging.Sink, line []byte) {
	quiet := sink.AppendOn(s.Loop, line)
	if quiet && s.logs.collects {
		s.logs.quiet = append(s.logs.quiet, sink)
	}
}

// AwaitErrorLog holds a session that has ended while an error log that it wrote to is far behind.
func (s *Session) AwaitErrorLog() {
	for _, target := range s.logs.lastError {
		target.Sink.AwaitRoom(s.Task)
	}
}

// LogBeforeClose calls log, which writes the access logs, for a session whose
// connection closes next. It returns the logs for [engine.Shard.AwaitLogs].
func (s *Session) LogBeforeClose(log func()) []logging.Sink {
	s.logs.collects = s.Client.Shard.MayAwaitLogs()
	log()
	s.AwaitErrorLog()
	if s.logs.collects {
		for _, target := range s.logs.lastError {
			s.logs.quiet = append(s.logs.quiet, target.Sink)
		}
	}
	return s.logs.quiet
}
