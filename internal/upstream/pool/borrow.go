package pool

import "warmline/internal/loop"

// borrow takes an idle connection from another loop.
func (l *local) borrow(t *loop.Task, want *Want) *Conn {
	d := l.dest
	for i := 1; i < len(d.locals) && want.Key.Owner == 0; i++ {
		id := (l.loop.ID + i) % len(d.locals)
		if d.idleOn(id) == 0 {
			continue
		}
		c := l.ask(t, d.locals[id].Load(), want)
		if c != nil && l.adopt(c) {
			l.counters.Borrowed++
			return c
		}
		c, _ = l.take(&want.Key, want.Replayable)
		if c != nil { // one came back meanwhile
			return c
		}
	}
	return nil
}

// A loan is a request to another loop. It is kept for the next, so that borrowing allocates nothing.
type loan struct {
	lender *local
	want   *Want
	conn   *Conn
	lend   func()
}

func (l *local) ask(t *loop.Task, lender *local, want *Want) *Conn {
	n := l.loans.Take()
	if n == nil {
		n = new(loan)
		n.lend = n.detach
	}
	n.lender = lender
	n.want = want
	t.Visit(lender.loop, n.lend)
	c := n.conn
	*n = loan{lend: n.lend}
	l.loans.Put(n)
	return c
}

func (n *loan) detach() {
	n.conn, _ = n.lender.take(&n.want.Key, n.want.Replayable)
	if n.conn != nil {
		n.conn.Detach()
	}
}
