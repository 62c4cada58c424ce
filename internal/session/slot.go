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
	state  State
	extent loop.Extent
	used   bool
}

// A Slot gives each session a T, allocated once and then reused. Declare it at package level.
type Slot[T any] struct{ untypedSlot }

// An untypedSlot has the code that all slots share, which the processor then has to fetch only once.
type untypedSlot struct {
	index  int
	create func() slotValue
}

var slotCount atomic.Int32

// NewSlot returns a slot for a state type.
func NewSlot[T any, P interface {
	*T
	State
}]() Slot[T] {
	create := func() slotValue {
		state := new(T)
		return slotValue{state: P(state), extent: loop.ExtentOf(state)}
	}
	return Slot[T]{untypedSlot{index: int(slotCount.Add(1)) - 1, create: create}}
}

// Get returns the session's state, which begins as Reset left it.
func (sl *Slot[T]) Get(s *Session) *T { return any(sl.get(s)).(*T) }

func (sl *untypedSlot) get(s *Session) State {
	if len(s.slots) <= sl.index || s.slots[sl.index].state == nil {
		sl.fill(s)
	}
	slot := &s.slots[sl.index]
	if !slot.used {
		slot.used = true
		s.usedSlots = append(s.usedSlots, sl.index)
		s.Task.UsesExtent(slot.extent)
	}
	return slot.state
}

func (sl *untypedSlot) fill(s *Session) {
	s.slots = append(s.slots, make([]slotValue, int(slotCount.Load())-len(s.slots))...)
	s.slots[sl.index] = sl.create()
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
