package balance

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"warmline/internal/list"
	"warmline/internal/loop"
)

// Errors of [Pick.Await].
var (
	ErrNoLiveServers = errors.New("no live upstreams")
	ErrQueueFull     = errors.New("upstream queue is full")
	ErrQueueTimeout  = errors.New("upstream queue timed out")
)

// queuePoll is how often the first in line looks for a server that time has brought back.
const queuePoll = 100 * time.Millisecond

// A queue holds the requests that wait for a server, under the queue directive.
type queue struct {
	length atomic.Int32
	mu     sync.Mutex
	line   list.List[queued]
}

type queued struct {
	link list.Link[queued]
	task *loop.Task
}

// Queued returns how many requests wait for a server.
func (g *Group) Queued() int { return int(g.State.queue.length.Load()) }

func (q *queue) wakeFirst() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if first := q.line.Oldest(); first != nil {
		first.task.Loop.Post(first.task.Wake)
	}
}

func (q *queue) join(t *loop.Task, limit int) *queued {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.line.Len() >= limit {
		return nil
	}
	entry := &queued{task: t}
	entry.link.Item = entry
	q.line.Push(&entry.link)
	q.length.Add(1)
	return entry
}

func (q *queue) isFirst(entry *queued) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.line.Oldest() == entry
}

func (q *queue) leave(entry *queued) {
	q.mu.Lock()
	q.line.Remove(&entry.link)
	q.length.Add(-1)
	q.mu.Unlock()
	q.wakeFirst()
}

// Await is Next for a request's first server, waiting in the group's queue if it has one.
func (p *Pick) Await(t *loop.Task, cancel loop.Canceller) (*Member, error) {
	g := p.group
	q := &g.State.queue
	if g.QueueLimit == 0 || q.length.Load() == 0 {
		if m := p.Next(t.Loop.Now()); m != nil {
			return m, nil
		} else if g.QueueLimit == 0 {
			return nil, ErrNoLiveServers
		}
	}
	entry := q.join(t, g.QueueLimit)
	if entry == nil {
		return nil, ErrQueueFull
	}
	defer q.leave(entry)
	for deadline := t.Loop.After(g.QueueTimeout); t.Loop.Now() < deadline; {
		if err := cancel.Cancelled(); err != nil {
			return nil, err
		}
		wake := deadline
		if q.isFirst(entry) {
			p.loadMembers()
			p.hash = 0
			p.rehashes = 0
			wake = min(deadline, t.Loop.After(queuePoll))
			if m := p.Next(t.Loop.Now()); m != nil {
				return m, nil
			}
		}
		t.Park(wake)
	}
	return nil, ErrQueueTimeout
}
