package loop

// admitPerTurn is how many patient sockets are served before the loop looks for events again.
const admitPerTurn = 32

// A line holds the patient sockets that have events, oldest first.
//
// A busy loop that took events as they came would begin every waiting request
// before it read the first answer, and hold a task and a backend connection for
// each. Finishing first keeps those few, and in the processor's cache. Nothing
// is capped: every turn admits more, however many are still in flight.
type line struct {
	conns []*Conn
	next  int
}

func (q *line) empty() bool { return q.next == len(q.conns) }

func (q *line) join(c *Conn) {
	if !c.inLine {
		c.inLine = true
		q.conns = append(q.conns, c)
	}
}

func (q *line) leave() *Conn {
	c := q.conns[q.next]
	q.next++
	if 2*q.next >= len(q.conns) {
		left := copy(q.conns, q.conns[q.next:])
		clear(q.conns[left:])
		q.conns = q.conns[:left]
		q.next = 0
	}
	c.inLine = false
	return c
}

func (l *Loop) admit() {
	for n := 0; n < admitPerTurn && !l.line.empty(); n++ {
		if c := l.line.leave(); c.open {
			l.deliver(c)
		}
	}
	l.runReady()
}
