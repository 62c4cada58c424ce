package stream

import "warmline/internal/session"

// always makes a variable of a function of the session. In a health check it is not found.
func always(get func(*Session) string) session.Getter {
	return func(s *session.Session) (string, bool) {
		if owner, ok := s.Owner.(*Session); ok {
			return get(owner), true
		}
		return "", false
	}
}

func (b *Builder) declareVariables() {
	b.Variable("protocol", always(func(s *Session) string {
		if s.peer != nil {
			return "UDP"
		}
		return "TCP"
	}))
	b.Variable("bytes_received", always(func(s *Session) string { return s.Arena.Int(s.received) }))
	b.Variable("bytes_sent", always(func(s *Session) string { return s.Arena.Int(s.sent) }))
	b.Variable("session_time", always(func(s *Session) string { return s.Seconds(s.Loop.Now() - s.Started) }))
	b.Variable("status", always(func(s *Session) string {
		return s.Arena.End(session.AppendThreeDigits(s.Arena.Begin(3), int(s.status)))
	}))
}
