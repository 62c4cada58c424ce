package session

import (
	"sync/atomic"

	"warmline/internal/loop"
)

// State is a module's data for one session.
type State interface {
	// Reset frees what the state holds and makes it ready for another session.
	// It may keep memory for reuse, but nothing of the configuration.
	Reset()
}

type slotValue struct {
	state State
	used  bool
}

// A Slot gives each session a T, allocated once and then reused. Declare it at package level.
type Slot[T any] struct {
	index  int
	create func() State
}

var slotCount atomic.Int32

// NewSlot returns a slot for a state type.
func NewSlot[T any, P interface {
	*T
	State
}]() Slot[T] {
	return Slot[T]{
		index:  int(slotCount.Add(1)) - 1,
		create: func() State { return P(new(T)) },
	}
}

// Get returns the session's state, which begins as Reset left it.
func (sl *Slot[T]) Get(s *Session) *T {
	if len(s.slots) <= sl.index {
		s.slots = append(s.slots, make([]slotValue, int(slotCount.Load())-len(s.slots))...)
	}
	slot := &s.slots[sl.index]
	if slot.state == nil {
		slot.state = sl.create()
	}
	state := any(slot.state).(*T)
	if !slot.used {
		slot.used = true
		s.usedSlots = append(s.usedSlots, sl.index)
		loop.Uses(s.Task, state)
	}
	return state
}

// Peek returns the session's state, or nil if Get was not called.
func (sl *Slot[T]) Peek(s *Session) *T {
	if sl.index < len(s.slots) && s.slots[sl.index].used {
		return any(s.slots[sl.index].state).(*T)
	}
	return nil
}

func (s *Session) releaseSlots() {
	for i := len(s.usedSlots) - 1; i >= 0; i-- {
		slot := &s.slots[s.usedSlots[i]]
		slot.used = false
		slot.state.Reset()
	}
}
