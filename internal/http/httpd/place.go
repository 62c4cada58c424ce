package httpd

import (
	"warmline/internal/conf"
	"warmline/internal/logging"
	"warmline/internal/session"
	"warmline/internal/shared/block"
)

// The methods here make a Location a [block.Place], for the modules that also serve the stream block.

var sharedPhases = [block.PhaseCount]Phase{block.Accepted: PostRead, block.PreAccess: PreAccess, block.Access: Access}

// Block implements [block.Place].
func (loc *Location) Block() *conf.Scope { return loc.Scope }

// AddCheck implements [block.Place].
func (loc *Location) AddCheck(phase block.Phase, check block.Check) {
	if phase == block.Accepted && loc.Kind != ServerLevel {
		return
	}
	loc.On(sharedPhases[phase], func(r *Request) Result { return r.resultOf(check(&r.Session)) })
}

func (r *Request) resultOf(verdict block.Verdict) Result {
	switch verdict {
	case block.Undecided:
		return Next
	case block.Allow:
		return Allow
	case block.Deny:
		if !r.Core().SatisfyAny { // or else another check may yet let it in
			r.Logf(logging.Error, "access forbidden by rule")
		}
		return StatusForbidden
	}
	return Result(verdict)
}

// MainSession returns the session of the main request that a request's session belongs to.
func MainSession(s *session.Session) *session.Session { return &s.Owner.(*Request).Main.Session }

// AddLog implements [block.Place].
func (loc *Location) AddLog(log func(*session.Session)) {
	loc.OnLog(func(r *Request) { log(&r.Session) })
}
