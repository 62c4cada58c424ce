package block

import (
	"warmline/internal/conf"
	"warmline/internal/session"
)

// A Phase is a stage that both HTTP requests and stream sessions go through.
type Phase uint8

// The phases, in order.
const (
	// Accepted comes first, and runs only on a server.
	Accepted Phase = iota
	PreAccess
	Access
	PhaseCount
)

// A Verdict is what a check decided: one of the values below, or the status that refuses the session.
type Verdict int

const (
	// Undecided leaves it to the next check.
	Undecided Verdict = iota
	// Allow is a yes in the Access phase.
	Allow
	// Deny is a no in the Access phase. The block logs it.
	Deny
)

// A Check takes part in a phase. It runs on the session's task.
type Check func(*session.Session) Verdict

// A Place is where sessions are handled: a server or location of the http block, or a server of the stream block.
type Place interface {
	// Block returns the place in the configuration, to look settings up with.
	Block() *conf.Scope
	AddCheck(Phase, Check)
	// AddLog adds a function for when a session is over.
	AddLog(func(*session.Session))
}

// EachPlace registers a function that adds a module's hooks to every place,
// outer ones first. They run in the order of the module list.
func (b *Builder) EachPlace(attach func(Place) error) { b.attachers = append(b.attachers, attach) }

// Attach lets every module add its hooks to a place. The block's owner calls it during [engine.Attaching].
func (b *Builder) Attach(p Place) {
	for _, attach := range b.attachers {
		b.Schema.Errors.Add(p.Block().Pos(), attach(p))
	}
}
