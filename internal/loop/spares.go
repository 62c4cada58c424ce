package loop

import (
	"slices"
	"time"
)

// Spares is a free list for one loop. It hands out the item used last, which
// is the one most likely to be in the processor's cache.
type Spares[T any] struct {
	items  []*T
	unused int // how many were not needed since the last Trim
}

// Take returns an item, or nil if there is none.
func (s *Spares[T]) Take() *T {
	last := len(s.items) - 1
	if last < 0 {
		return nil
	}
	item := s.items[last]
	s.items[last] = nil
	s.items = s.items[:last]
	s.unused = min(s.unused, last)
	return item
}

// Put keeps an item for reuse.
func (s *Spares[T]) Put(item *T) { s.items = append(s.items, item) }

// keptSpares is how many items of each kind outlast any quiet.
const keptSpares = 4

// Trim drops the items that were not needed since the last call, passing each
// to release unless that is nil. It tells whether a later call may drop more.
func (s *Spares[T]) Trim(release func(*T)) bool {
	surplus := max(0, min(s.unused, len(s.items)-keptSpares))
	for _, item := range s.items[:surplus] {
		if release != nil {
			release(item)
		}
	}
	s.items = slices.Delete(s.items, 0, surplus)
	s.unused = len(s.items)
	return len(s.items) > keptSpares
}

const tidyInterval = 3 * time.Second

// OnTidy registers a function that trims a module's spares, as [Spares.Trim] does.
func (l *Loop) OnTidy(trim func() bool) { l.tidiers = append(l.tidiers, trim) }

// ExpectSurplus tells the loop that a free list has grown, and should be trimmed later.
func (l *Loop) ExpectSurplus() {
	if l.tidy.Due() == Never {
		l.tidy.Set(l.After(tidyInterval))
	}
}

// weight estimates the bytes that a burst leaves behind.
func (l *Loop) weight() int {
	const perSocket, perTask = 512, 16 << 10
	bytes := l.Sockets()*perSocket + len(l.tasks.idle.items)*perTask
	for i := range l.buffers {
		bytes += len(l.buffers[i].items) << (smallestClass + i)
	}
	return bytes
}

func (l *Loop) releaseSurplus() {
	l.heaviest = max(l.heaviest, l.weight())
	more := l.tasks.idle.Trim((*Task).end)
	for i := range l.buffers {
		more = l.buffers[i].Trim(nil) || more
	}
	for _, trim := range l.tidiers {
		more = trim() || more
	}
	if left := l.weight(); l.heaviest-left > max(1<<20, left/4) && l.OnShrink != nil {
		l.heaviest = left
		l.OnShrink()
	}
	// Items in use now become spares later, without anything being allocated.
	if more || l.Sockets() > keptSpares*4 {
		l.ExpectSurplus()
	}
}
