package loop

// admitPerTurn is how many sockets with new work are served before the loop looks for events again.
const admitPerTurn = 32

// A newWorkQueue holds the sockets whose events would begin new work, oldest first.
//
// A busy loop that took events as they came would begin every waiting request
// before it read the first answer, and hold a task and a backend connection for
// each. Finishing first keeps those few, and in the processor's cache. Nothing
// is capped: every turn admits more, however many are still in flight.
type newWorkQueue struct {
	conns []*Conn
	next  int
}

func (q *newWorkQueue) empty() bool { return q.next == len(q.conns) }

func (q *newWorkQueue) push(c *Conn) {
	if !c.deferred {
		c.deferred = true
		q.conns = append(q.conns, c)
	}
}

func (q *newWorkQueue) pop() *Conn {
	c := q.conns[q.next]
	q.conns[q.next] = nil
	q.next++
	if q.empty() {
		q.conns = q.conns[:0]
		q.next = 0
	} else if q.next >= max(batchSize, len(q.conns)/2) {
		left := copy(q.conns, q.conns[q.next:])
		clear(q.conns[left:])
		q.conns = q.conns[:left]
		q.next = 0
	}
	c.deferred = false
	return c
}

func (l *Loop) admit() {
	for n := 0; n < admitPerTurn && !l.newWork.empty(); n++ {
		if c := l.newWork.pop(); c.open {
			l.deliver(c)
		}
	}
	l.runReady()
}
