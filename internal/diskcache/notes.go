package diskcache

import "warmline/internal/loop"

// A note is what is remembered about an ID beside its file. Notes have a limit
// of their own, so that a flood of new keys pushes no entry out.
type note struct {
	requests int
	status   int
	until    int64
	used     loop.Instant
}

// Count counts a request for an entry that is not stored, and returns how many there have been.
func (z *Zone) Count(id ID, now loop.Instant) int {
	z.mu.Lock()
	defer z.mu.Unlock()
	n := z.note(id, now)
	n.requests++
	return n.requests
}

// NoteFailure has a status stand for an entry up to a second since 1970, or until one is stored.
func (z *Zone) NoteFailure(id ID, now loop.Instant, status int, until int64) {
	z.mu.Lock()
	defer z.mu.Unlock()
	n := z.note(id, now)
	n.status = status
	n.until = until
	z.failuresUntil.Store(max(until, z.failuresUntil.Load()))
}

// Failure returns the status that stands for an entry in a second since 1970, or 0.
func (z *Zone) Failure(id ID, second int64) int {
	if second > z.failuresUntil.Load() {
		return 0
	}
	z.mu.Lock()
	defer z.mu.Unlock()
	if n := z.notes.Peek(id); n != nil && second <= n.until {
		return n.status
	}
	return 0
}

func (z *Zone) note(id ID, now loop.Instant) *note {
	limits, n := z.limits.Load(), z.notes.Use(id)
	if n == nil && z.notes.Len() >= limits.Entries {
		z.notes.RemoveOldest()
	}
	if n == nil || now-n.used > limits.Inactive {
		n = z.notes.Add(id, note{})
	}
	n.used = now
	return n
}
