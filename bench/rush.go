package main

import (
	"bytes"
	"crypto/tls"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"
)

// clientTimeout is how long a client of a rush waits for its answer.
const clientTimeout = 3 * time.Second

// A rush is clients that come at random moments, whatever became of those before.
type rush struct {
	addr string
	// request returns the bytes of the nth request.
	request func(n int) []byte
	// reuse keeps a connection that was answered for a later client.
	reuse bool
	tls   *tls.Config

	mu     sync.Mutex
	idle   []net.Conn
	visits []visit
}

// A visit is one client's try. Its times count from the start of the rush.
type visit struct {
	began, ended time.Duration
	served       bool
}

// A phase offers so many clients a second.
type phase struct {
	rate   float64
	length time.Duration
}

// run offers the phases one after the other, and waits for the last client.
func (r *rush) run(phases ...phase) []visit {
	random, start := rand.New(rand.NewPCG(1, 2)), time.Now()
	var clients sync.WaitGroup
	var due, end time.Duration
	n := 0
	for _, p := range phases {
		for end += p.length; due < end; n++ {
			time.Sleep(due - time.Since(start))
			began, request := due, r.request(n)
			clients.Go(func() {
				served := r.ask(request, start.Add(began+clientTimeout))
				r.mu.Lock()
				defer r.mu.Unlock()
				r.visits = append(r.visits, visit{began, time.Since(start), served})
			})
			due += time.Duration(random.ExpFloat64() / p.rate * float64(time.Second))
		}
	}
	clients.Wait()
	visits := r.visits
	r.visits = nil
	r.closeIdle()
	return visits
}

// saturate returns how many a second are served to a few clients that ask again at once.
func (r *rush) saturate(clients int, length time.Duration) float64 {
	var all sync.WaitGroup
	served, start := 0, time.Now()
	for client := range clients {
		all.Go(func() {
			for n := client; time.Since(start) < length; n += clients {
				if r.ask(r.request(n), time.Now().Add(clientTimeout)) {
					r.mu.Lock()
					served++
					r.mu.Unlock()
				}
			}
		})
	}
	all.Wait()
	r.closeIdle()
	return float64(served) / time.Since(start).Seconds()
}

func (r *rush) closeIdle() {
	for _, conn := range r.idle {
		_ = conn.Close()
	}
	r.idle = nil
}

func (r *rush) takeIdle() net.Conn {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.idle) == 0 {
		return nil
	}
	conn := r.idle[len(r.idle)-1]
	r.idle = r.idle[:len(r.idle)-1]
	return conn
}

// ask tells whether a 200 came in time. Like a browser, it dials anew if a kept connection turns out to be closed.
func (r *rush) ask(request []byte, deadline time.Time) bool {
	if conn := r.takeIdle(); conn != nil {
		if served, err := r.exchange(conn, request, deadline); err == nil {
			return served
		}
	}
	conn, err := (&net.Dialer{Deadline: deadline, KeepAlive: -1}).Dial("tcp", r.addr)
	if err != nil {
		return false
	}
	if r.tls != nil {
		conn = tls.Client(conn, r.tls)
	}
	served, _ := r.exchange(conn, request, deadline)
	return served
}

// exchange expects the answer in one piece. It closes the connection, or keeps it.
func (r *rush) exchange(conn net.Conn, request []byte, deadline time.Time) (served bool, err error) {
	_ = conn.SetDeadline(deadline)
	answer, n := make([]byte, 512), 0
	_, err = conn.Write(request)
	if err == nil {
		n, err = io.ReadAtLeast(conn, answer, 1)
	}
	served = bytes.HasPrefix(answer[:n], []byte("HTTP/1.1 200")) && bytes.HasSuffix(answer[:n], page(16))
	if served && r.reuse && !bytes.Contains(answer, []byte("Connection: close")) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.idle = append(r.idle, conn)
	} else {
		_ = conn.Close()
	}
	return served, err
}

// servedRate counts the answers that came in a span.
func servedRate(visits []visit, from, to time.Duration) float64 {
	served := 0
	for _, v := range visits {
		if v.served && v.ended >= from && v.ended < to {
			served++
		}
	}
	return float64(served) / (to - from).Seconds()
}

// latency returns a quantile of the clients that came in a span. One that was not served counts as having waited in vain.
func latency(visits []visit, from, to time.Duration, quantile float64) time.Duration {
	var waits []time.Duration
	for _, v := range visits {
		switch {
		case v.began < from || v.began >= to:
		case v.served:
			waits = append(waits, v.ended-v.began)
		default:
			waits = append(waits, clientTimeout)
		}
	}
	if len(waits) == 0 {
		return 0
	}
	slices.Sort(waits)
	return waits[int(quantile*float64(len(waits)))]
}
