package engine

import "sync/atomic"

// LoopState is what a module keeps on one loop for the worker's whole life, such as a free list.
type LoopState interface {
	// Trim drops what has not been needed lately, as [loop.Spares.Trim] does.
	Trim() bool
}

// A Local gives each loop a T of its own. Declare it at package level.
type Local[T LoopState] struct {
	index  int
	create func() T
}

var localCount atomic.Int32

// NewLocal returns a Local whose values create makes, each at its first use.
func NewLocal[T LoopState](create func() T) Local[T] {
	return Local[T]{index: int(localCount.Add(1)) - 1, create: create}
}

// On returns a loop's value. Only that loop may call it.
func (l *Local[T]) On(s *Shard) T {
	if s.locals[l.index] == nil {
		state := l.create()
		s.locals[l.index] = state
		s.OnTidy(state.Trim)
	}
	return s.locals[l.index].(T)
}
