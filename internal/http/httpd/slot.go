package httpd

import "warmline/internal/session"

// A Slot is a [session.Slot] for a module that deals only in requests. Declare it at package level.
type Slot[T any] struct{ slot session.Slot[T] }

// NewSlot returns a slot for a state type.
func NewSlot[T any, P interface {
	*T
	session.State
}]() Slot[T] {
	return Slot[T]{session.NewSlot[T, P]()}
}

// Get returns the request's state, which begins as its Reset left it.
func (s *Slot[T]) Get(r *Request) *T { return s.slot.Get(&r.Session) }

// Peek returns the request's state, or nil if Get was not called.
func (s *Slot[T]) Peek(r *Request) *T { return s.slot.Peek(&r.Session) }
