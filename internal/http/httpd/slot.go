package httpd

import (
	"sync/atomic"

	"warmline/internal/loop"
)

// State is a module's data for one request.
type State interface {
	// Reset frees what the state holds and makes it ready for another request.
	// It may keep memory for reuse, but nothing of the configuration.
	Reset()
}

type slotValue struct {
	state State
	used  bool
}

// A Slot gives each request a T, allocated once and then reused. Declare it at package level.
type Slot[T any] struct {
	index  int
	create func() State
	narrow func(State) *T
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
		narrow: func(s State) *T { return s.(P) },
	}
}

// Get returns the request's state, which begins as Reset left it.
func (s *Slot[T]) Get(r *Request) *T {
	if len(r.slots) <= s.index {
		r.slots = append(r.slots, make([]slotValue, int(slotCount.Load())-len(r.slots))...)
	}
	slot := &r.slots[s.index]
	if !slot.used {
		if slot.state == nil {
			slot.state = s.create()
		}
		slot.used, r.usedSlots = true, append(r.usedSlots, s.index)
		loop.Uses(r.Task, s.narrow(slot.state))
	}
	return s.narrow(slot.state)
}

// Peek returns the request's state, or nil if Get was not called.
func (s *Slot[T]) Peek(r *Request) *T {
	if s.index < len(r.slots) && r.slots[s.index].used {
		return s.narrow(r.slots[s.index].state)
	}
	return nil
}

func (r *Request) releaseSlots() {
	for i := len(r.usedSlots) - 1; i >= 0; i-- {
		slot := &r.slots[r.usedSlots[i]]
		slot.used = false
		slot.state.Reset()
	}
}
