package size

import "time"

// An event is the start or the end of a request.
type event struct {
	duration time.Duration
	server   *server
	pool     *idleList
	// served is 0 for a start.
	served int32
}

// A replay runs requests in the order of time.
type replay struct{ events queue[event] }

func (r *replay) add(s *server, l *idleList, start, duration time.Duration) {
	r.events.push(start, event{duration: duration, server: s, pool: l})
}

// advance runs all that happens before a time. No request added later may start earlier.
func (r *replay) advance(until time.Duration) {
	for len(r.events) > 0 && r.events[0].at < until {
		now, e := r.events[0].at, r.events[0].item
		if e.served > 0 {
			e.server.end(e.pool, now, e.served)
			r.events.pop()
		} else {
			e.served = e.server.begin(e.pool, now, e.duration)
			r.events.replace(now+e.duration, e)
		}
	}
}

// A queue is a heap by time. container/heap would allocate for each of ten million requests.
type queue[T any] []timed[T]

type timed[T any] struct {
	at   time.Duration
	item T
}

func (q *queue[T]) push(at time.Duration, item T) {
	*q = append(*q, timed[T]{})
	h, i := *q, len(*q)-1
	for ; i > 0 && h[(i-1)/2].at > at; i = (i - 1) / 2 {
		h[i] = h[(i-1)/2]
	}
	h[i] = timed[T]{at, item}
}

func (q *queue[T]) pop() {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	if len(*q) > 0 {
		q.replace(last.at, last.item)
	}
}

// replace puts an item in place of the earliest.
func (q *queue[T]) replace(at time.Duration, item T) {
	h, i := *q, 0
	for child := 1; child < len(h); child = 2*i + 1 {
		if child+1 < len(h) && h[child+1].at < h[child].at {
			child++
		}
		if h[child].at >= at {
			break
		}
		h[i], i = h[child], child
	}
	h[i] = timed[T]{at, item}
}
