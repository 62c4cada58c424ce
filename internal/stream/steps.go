package stream

import (
	"time"

	"warmline/internal/engine"
	"warmline/internal/logging"
	"warmline/internal/loop"
	"warmline/internal/shared/block"
)

// steps are a session's way, in nginx's order. The checks are repeated for a server that a name has
// chosen: nginx knows only those of the default server, and would let anybody in to the others.
var steps = [...]func(*Session) Status{
	(*Session).readProxyHeader,
	(*Session).check,
	(*Session).shakeHands,
	(*Session).check,
	(*Session).preread,
	(*Session).check,
	(*Session).handle,
}

// mayWait tells whether the step, which may take so long in all, has time left. If so the timer is set for its end.
func (s *Session) mayWait(timeout time.Duration) bool {
	if s.deadline == loop.Never {
		s.deadline = s.Loop.After(timeout)
	}
	if s.Loop.Now() >= s.deadline {
		return false
	}
	s.Client.Timer.Set(s.deadline)
	return true
}

// greet runs one of the address's greeters, once the client has sent something. It returns proceed, suspended or failure.
func (s *Session) greet(step block.Steps, timeout time.Duration, failure Status) Status {
	if s.mayWait(timeout) && !s.Client.Readable() {
		return suspended
	}
	s.Client.Enter(engine.Reading)
	chosen := s.service.address.TakeStep(step, &s.Session, s.deadline)
	switch {
	case chosen != nil:
		s.Server = s.service.servers[chosen.Index]
		return proceed
	case s.aborted || s.Loop.Now() >= s.deadline:
		return StatusOK
	}
	return failure
}

func (s *Session) readProxyHeader() Status {
	if !s.service.address.Takes(block.ProxyHeader) {
		return proceed
	}
	status := s.greet(block.ProxyHeader, s.Server.core.proxyHeaderTimeout, StatusBadRequest)
	if status == StatusBadRequest {
		var first [1]byte
		if n, _ := s.Client.Peek(first[:]); n == 0 { // it has left without a word, as a balancer's probe does
			return StatusOK
		}
	}
	return status
}

func (s *Session) check() Status {
	if s.checked == s.Server {
		return proceed
	}
	s.checked = s.Server
	for _, phase := range s.Server.checks {
		if status := s.checkPhase(phase); status != proceed {
			return status
		}
	}
	return proceed
}

func (s *Session) checkPhase(checks []block.Check) Status {
	for _, check := range checks {
		switch verdict := check(&s.Session); {
		case s.Failed():
			return StatusInternalError
		case verdict == block.Allow:
			return proceed
		case verdict == block.Deny:
			s.Logf(logging.Error, "access forbidden by rule")
			return StatusForbidden
		case verdict != block.Undecided:
			return Status(verdict)
		}
	}
	return proceed
}

func (s *Session) handle() Status {
	s.Client.Timer.Set(loop.Never)
	if s.peer == nil && !s.Server.core.noDelay {
		s.Client.SetNagle(true)
	}
	return s.Server.handler(s)
}
