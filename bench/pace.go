package main

import (
	"bytes"
	"cmp"
	"errors"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"warmline/internal/loop"
	"warmline/internal/netaddr"
)

// A pacer sends requests at random moments whatever the answers do, and times
// each from when it was due. wrk waits for answers, and so hides a stall.
type pacer struct {
	load
	request   []byte
	idle      []*loop.Conn
	latencies []time.Duration
	failure   error
	busy      int
	in        [64 << 10]byte
}

func (ld load) pace(addr string) (result, error) {
	l, err := loop.New(0)
	if err != nil {
		return result{}, err
	}
	p := &pacer{load: ld, request: []byte("GET " + ld.target + " HTTP/1.1\r\nHost: bench\r\n\r\n")}
	l.Post(func() {
		l.Go(loop.JobFunc(func(t *loop.Task) { p.run(t, netaddr.Addr{IP: netip.MustParseAddrPort(addr)}) }))
	})
	l.Run()
	if p.failure != nil {
		return result{}, p.failure
	}
	slices.Sort(p.latencies)
	n := len(p.latencies)
	at := func(share float64) float64 { return p.latencies[int(share*float64(n))].Seconds() * 1000 }
	return result{requests: float64(n), rate: float64(n) / float64(ld.duration()), p50: at(0.5), p99: at(0.99), p999: at(0.999)}, nil
}

func (p *pacer) run(t *loop.Task, addr netaddr.Addr) {
	l := t.Loop
	defer l.Stop()
	for range p.connections {
		c := new(loop.Conn)
		p.failure = c.Dial(t, addr, loop.DialOptions{}, l.After(time.Minute), nil)
		if p.failure != nil {
			return
		}
		defer c.Close()
		c.Handler = nil
		p.idle = append(p.idle, c)
	}
	random, due := rand.New(rand.NewPCG(1, 2)), l.After(50*time.Millisecond)
	for end := due + time.Duration(p.duration())*time.Second; due < end && p.failure == nil; {
		for t.Sleep(due); len(p.idle) == 0; {
			t.Sleep(l.After(50 * time.Microsecond))
		}
		c, since := p.idle[0], due
		p.idle = p.idle[1:]
		p.busy++
		c.Handler = l.Go(loop.JobFunc(func(t *loop.Task) {
			p.failure = cmp.Or(p.failure, p.exchange(t, c))
			c.Handler = nil
			p.busy--
			p.idle, p.latencies = append(p.idle, c), append(p.latencies, loop.Clock()-since)
		}))
		due += time.Duration(random.ExpFloat64() / p.rate * float64(time.Second))
	}
	for p.busy > 0 {
		t.Sleep(l.After(time.Millisecond))
	}
}

// exchange expects a header in one piece, and a body of the page's size.
func (p *pacer) exchange(t *loop.Task, c *loop.Conn) error {
	deadline := t.Loop.After(10 * time.Second)
	if err := c.Write(t, p.request, deadline); err != nil {
		return err
	}
	n, err := c.Read(t, p.in[:], deadline)
	_, body, whole := bytes.Cut(p.in[:n], []byte("\r\n\r\n"))
	if !whole || !bytes.HasPrefix(p.in[:n], []byte("HTTP/1.1 200")) {
		return cmp.Or(err, errors.New("a paced request got "+string(p.in[:min(n, 100)])))
	}
	for left := p.wantedSize() - len(body); left > 0 && err == nil; left -= n {
		n, err = c.Read(t, p.in[:], deadline)
	}
	return err
}
