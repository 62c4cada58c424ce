package diskcache

import (
	"warmline/internal/list"
	"warmline/internal/loop"
)

// A lock marks an entry that is being fetched.
type lock struct {
	holder *Claim
	// lapses is when another may take it, or Never.
	lapses  loop.Instant
	waiters list.List[Claim]
}

// A Claim is one request's part in fetching an entry: it holds the entry's lock, or waits for it.
type Claim struct {
	zone *Zone
	id   ID
	lock *lock
	task *loop.Task
	// called tells a waiter to look again. Only its loop touches it.
	called bool
	link   list.Link[Claim]
}

// Claim returns a claim that neither holds nor waits yet. It must be released.
func (z *Zone) Claim(id ID) *Claim {
	c := &Claim{zone: z, id: id}
	c.link.Item = c
	return c
}

// ID returns the entry that the claim is for.
func (c *Claim) ID() ID { return c.id }

// Take tries to take the lock until lapses. If another holds it, it returns
// when that one's hold lapses, and a waiter, unless nil, is woken when it ends.
func (c *Claim) Take(now, lapses loop.Instant, waiter *loop.Task) (taken bool, retry loop.Instant) {
	z := c.zone
	z.mu.Lock()
	defer z.mu.Unlock()
	l := z.locks[c.id]
	if l == nil {
		l = new(lock)
		z.locks[c.id] = l
	}
	c.lock = l
	if l.holder == nil || l.holder == c || l.lapses != loop.Never && l.lapses <= now {
		l.waiters.Remove(&c.link)
		l.holder = c
		l.lapses = lapses
		return true, loop.Never
	}
	if waiter != nil && !c.link.Linked() {
		c.task = waiter
		l.waiters.Push(&c.link)
	}
	return false, l.lapses
}

// Wait parks the waiter, unless it was called while it was busy with something else.
func (c *Claim) Wait(deadline loop.Instant) {
	if !c.called {
		c.task.Park(deadline)
	}
	c.called = false
}

func (c *Claim) call() {
	c.called = true
	c.task.Wake()
}

// Release gives up the lock or the wait. A nil claim has neither.
//
// If the entry was stored, all waiters wake. If not, only the first does, to take its turn.
func (c *Claim) Release(stored bool) {
	if c == nil || c.lock == nil {
		return
	}
	z, l := c.zone, c.lock
	z.mu.Lock()
	defer z.mu.Unlock()
	l.waiters.Remove(&c.link)
	c.lock = nil
	if l.holder == c {
		l.holder = nil
	}
	for waiter := range l.waiters.All {
		if stored || l.holder == nil {
			waiter.task.Loop.Post(waiter.call)
		}
		if !stored {
			break
		}
		l.waiters.Remove(&waiter.link)
	}
	if l.holder == nil && l.waiters.Len() == 0 && z.locks[c.id] == l {
		delete(z.locks, c.id)
	}
}
